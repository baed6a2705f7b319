// Open files as reviews. The server extracts their text, so the page takes every format that it reads.

import { PageError, checkLength, readDocuments } from "./api.js";
import { $, showDialog } from "./dom.js";
import { t } from "./language.js";

const MAX_FILE_BYTES = 16 * 2 ** 20;
/** The control that supplies the missing option, by the cause of the error. */
const CONTROL_BY_CAUSE = { needsEncoding: "encoding", needsColumn: "text-column" };

/** Return `{reviews, errors}`: the fields of a review for each note or encounter, and an error for each failure. */
export async function openFiles(files) {
  const [notes, errors] = [[], []];
  for (const file of files) {
    try {
      for (const { error, cause, warnings, ...document } of await readFile(file)) {
        try {
          if (error) throw new PageError(cause ?? "unreadable", error);
          notes.push(convertDocument(document));
          if (warnings.length) throw new PageError("partlyRead", warnings.join(" "));
        } catch (failure) {
          errors.push(Object.assign(failure, { subject: document.id || file.name }));
        }
      }
    } catch (failure) {
      errors.push(Object.assign(failure, { subject: file.name }));
    }
  }
  return { reviews: await groupNotes(notes), errors };
}

/** Return the documents in `file`, after prompting for any option that its reader needs. */
async function readFile(file, options = {}) {
  if (file.size > MAX_FILE_BYTES) throw new PageError("fileTooLarge");
  const documents = await readDocuments(file, options);
  const cause = documents.find((each) => each.cause)?.cause;
  if (!cause) return documents;
  const control = $(CONTROL_BY_CAUSE[cause]);
  $("file-title").textContent = file.name;
  $("file-help").textContent = t(cause);
  for (const id of Object.values(CONTROL_BY_CAUSE)) $(id).parentElement.hidden = id !== control.id;
  return (await showDialog($("file-dialog"))) ? readFile(file, { ...options, [control.name]: control.value }) : documents;
}

function convertDocument({ sections, ...document }) {
  checkLength(sections);
  // A textarea reports every line break as LF.
  return { ...document, sections: sections.map(({ name, text }) => ({ name, text: text.replace(/\r\n?/g, "\n") })) };
}

/** Group `notes` by the encounter that they name. The coder decides about those that name none. */
async function groupNotes(notes) {
  const ungroupedCount = notes.filter((note) => !note.encounter).length;
  $("grouping-title").textContent = t("groupingTitle", ungroupedCount);
  const isOneEncounter = ungroupedCount > 1 && (await showDialog($("grouping-dialog"))) === "encounter";
  // Visit numbers may repeat across patients.
  const groups = Map.groupBy(notes, (note) => (note.encounter ? JSON.stringify(note.encounter) : isOneEncounter || note));
  return Array.from(groups.values(), (group) => ({
    id: group.length > 1 ? group[0].encounter?.id : group[0].id,
    notes: group,
    setting: group.find((note) => note.setting)?.setting,
  }));
}

export function initializeFiles(onFiles) {
  $("open-file").addEventListener("click", () => $("file").click());
  $("file").addEventListener("change", ({ target }) => {
    if (target.files.length) onFiles([...target.files]);
    target.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") onFiles([...event.dataTransfer.files]);
    });
  }
}
