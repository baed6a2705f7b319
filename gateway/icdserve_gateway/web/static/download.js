// Download the reviewed notes as JSON Lines, which the browser writes.

import { isUndecided } from "./coding.js";
import { $, createElement, showDialog } from "./dom.js";
import { t } from "./language.js";

const PREVIEW_LENGTH = 40;
const URL_LIFETIME_MS = 60_000;

/** Return the first words of `review`, after its id unless the page generated that. */
export function formatReviewTitle(review) {
  const [first] = [...review.listSections(), ...(review.coding?.sections ?? [])];
  const characters = [...(first?.text ?? "").trimStart().slice(0, 4 * PREVIEW_LENGTH).replace(/\s+/g, " ")];
  const preview = characters.slice(0, PREVIEW_LENGTH).join("") + (characters.length > PREVIEW_LENGTH ? "…" : "");
  return review.hasGeneratedId ? preview : `${review.id}: ${preview}`;
}

/** Download one file for each model, after asking about undecided codes and uncoded edits. */
export async function downloadReviews(store) {
  const downloads = store.listDownloads();
  const undecided = downloads.filter(({ coding }) => coding.rows.some(isUndecided));
  const uncoded = new Set(downloads.map(({ review }) => review).filter((review) => review.hasUncodedEdits));
  if (undecided.length || uncoded.size) {
    const createItem = (review, text) => createElement("li", {}, createElement("b", {}, formatReviewTitle(review)), text);
    const listCodes = (coding) => coding.rows.filter(isUndecided).map((row) => row.code);
    $("unfinished").replaceChildren(
      ...undecided.map(({ review, coding }) => createItem(review, t("undecidedCodes", listCodes(coding)))),
      ...[...uncoded].map((review) => createItem(review, t("uncodedInDownload"))),
    );
    $("accept-undecided").hidden = undecided.every(({ coding }) => coding.rows.every((row) => !isUndecided(row) || row.reopened));
    $("omit-undecided").textContent = t(undecided.length ? "omitThem" : "download");
    const answer = await showDialog($("unfinished-dialog"));
    if (!answer) return;
    if (answer === "accept") for (const { coding } of undecided) coding.acceptRemaining();
  }
  for (const [modelName, records] of store.exportRecords()) {
    const lines = records.map((record) => `${JSON.stringify(record)}\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    createElement("a", { href, download: `reviewed-${modelName}.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
  }
}
