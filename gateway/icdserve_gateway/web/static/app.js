// Connect the store to the views: each action changes the store, and then renders it.

import { PageError, codeNotes, selectModel } from "./api.js";
import { initializeCodes, renderCodes, scrollToRow, updateCodes } from "./codes.js";
import { isUndecided, listEvidence } from "./coding.js";
import { clearActionError, clearError, findModel, initializeConnection, refreshModels, servedModels, showError } from "./connection.js";
import { $, createElement, getRadioValue, setRadioValue, showDialog } from "./dom.js";
import { downloadReviews, formatReviewTitle } from "./download.js";
import { focusEditor, renderEditor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { initializeFiles, openFiles } from "./files.js";
import { language, switchLanguage, t, translatePage } from "./language.js";
import { getSelectedSpan, hidePopup, highlightEvidence, initializeReader, renderText, revealSpan, scrollToSpan } from "./reader.js";
import { initializeSearch, openCodeSearch, openEvidenceSearch } from "./search.js";
import { Store, createNote } from "./store.js";

const store = new Store();
let selectedCode = null;
let requestController = new AbortController();

const getSelectedRow = () => store.current.coding?.findRow(selectedCode);
const findModelName = (modelLanguage) =>
  [findModel(store.current.modelName), ...servedModels].find((each) => each?.language === modelLanguage)?.model.name;
const getDefaultModelName = () => (language === "zh" && findModelName("zh")) || servedModels[0]?.model.name;

// Rendering

/** Rebuild both views, after the current review or its structure changed. */
function renderReview() {
  renderEditor(store.current, { onInput: () => (clearActionError(), updateControls()), onRemoveNote: removeNote });
  $("note-title").dataset.t = store.current.isEncounter ? "encounter" : "note";
  translatePage();
  renderCoding();
}

/** Rebuild the coded text and the list of codes, after the rows or their evidence changed. */
function renderCoding() {
  const { coding } = store.current;
  if (coding) {
    const { backbone } = coding.result.model;
    Object.assign($("by-attention"), { disabled: !backbone, title: backbone ? "" : t("noBackbone") });
    if (!backbone) setRadioValue("evidence-kind", "NGRAM");
    renderText(coding);
    renderCodes(coding);
  }
  updateControls();
}

function updateControls() {
  const review = store.current;
  document.body.dataset.view = review.isEditing ? "edit" : "review";
  if (!review.isEditing) {
    highlightEvidence(getSelectedRow(), getRadioValue("evidence-kind"));
    updateCodes(review.coding, getSelectedRow(), getRadioValue("evidence-kind"));
  }
  // The review view shows the options of the result on display.
  const { modelName, setting } = review.isEditing ? review : { modelName: review.coding.result.model.name, setting: review.coding.result.setting };
  $("model").value = findModel(modelName) ? modelName : review.isEditing ? getDefaultModelName() : "";
  setRadioValue("setting", setting);
  if (document.activeElement !== $("note-id")) $("note-id").value = review.id;
  $("uncoded").hidden = !review.hasUncodedEdits;
  $("close-editor").hidden = !review.coding;
  $("discard").hidden = review.isEmpty;
  const length = review.listSections().reduce((sum, { text }) => sum + text.length, 0);
  $("count").textContent = length ? t("characters", length.toLocaleString()) : "";

  const downloadCount = store.listDownloads().length;
  $("totals").hidden = !downloadCount && review.isEditing;
  $("download").disabled = !downloadCount;
  $("download-label").textContent = downloadCount > 1 ? t("downloadNotes", downloadCount) : t("download");
  const others = store.reviews.filter((each) => each !== review);
  $("notes").hidden = !others.length;
  $("notes").replaceChildren(
    new Option(`${t("otherNotes")} (${others.length})`, ""),
    ...others.map((each) => new Option(`${formatReviewTitle(each)} · ${formatProgress(each)}`, store.reviews.indexOf(each))),
  );
}

function formatProgress({ coding, hasUncodedEdits }) {
  if (hasUncodedEdits) return t("draft");
  const decidedCount = coding.rows.filter((row) => row.decision).length;
  return t("progress", decidedCount, decidedCount + coding.rows.filter(isUndecided).length);
}

function renderModels() {
  const names = new Intl.DisplayNames(language, { type: "language" });
  const formatLanguage = (code) => (/^[a-z]{2,3}$/.test(code) ? names.of(code) : code);
  $("model").replaceChildren(...servedModels.map((each) => new Option(`${each.model.name} · ${formatLanguage(each.language)}`, each.model.name)));
  const examples = EXAMPLES.filter((example) => findModelName(example.language));
  $("examples-title").hidden = !examples.length;
  $("examples").replaceChildren(
    ...examples.map((example) =>
      createElement(
        "button",
        { lang: example.language, onclick: () => openExample(example) },
        createElement("b", {}, example.title),
        createElement("span", { class: "tag" }, t(example.setting)),
        createElement("span", { class: "hint" }, example.summary),
      ),
    ),
  );
  updateControls();
}

// Notes

/** Code the current draft. On failure nothing changes, and the controls return to the options on display. */
async function codeDraft({ modelName = $("model").value, setting = store.current.setting } = {}) {
  requestController.abort();
  const { signal } = (requestController = new AbortController());
  clearError();
  document.body.ariaBusy = true;
  try {
    await refreshModels();
    signal.throwIfAborted();
    const servedModel = findModel(modelName || getDefaultModelName());
    if (!servedModel) throw new PageError("unknownModel");
    let request = store.createRequest(servedModel, setting);
    const reply = await codeNotes(request, signal).catch(async (error) => {
      if (error.messageKey !== "wrongLanguage" || servedModels.length === 1) throw error;
      const selected = findModel(await selectModel(request.sections, signal));
      if (!selected || selected.language === servedModel.language) throw error;
      request = store.createRequest(selected, setting);
      return codeNotes(request, signal);
    });
    const isAnotherNote = store.applyReply(request, reply);
    if (isAnotherNote) renderReview();
    // Typing that continued during the request keeps the editor open.
    setEditing(store.current.hasUncodedEdits);
  } catch (error) {
    if (signal.aborted) return;
    updateControls();
    showError(error, () => codeDraft({ setting, ...(findModel(modelName) && { modelName }) }));
  } finally {
    if (requestController.signal === signal) document.body.ariaBusy = false;
  }
}

function setEditing(isEditing) {
  const review = store.current;
  review.isEditing = isEditing;
  renderCoding();
  if (isEditing) return $("editor").contains(document.activeElement) || focusEditor();
  const { rows } = review.coding;
  $("reader").scrollTop = $("codes").scrollTop = 0;
  if (rows.length) selectRow(rows.find((row) => row.reopened) ?? rows.find(isUndecided) ?? rows[0]);
  else $("reader").focus();
}

function openReview(review) {
  requestController.abort();
  clearActionError();
  store.openReview(review);
  $("note-id").value = review.id;
  renderReview();
  setEditing(review.isEditing);
  // An imported note is coded when it is first opened.
  if (!review.coding && !review.isEmpty && !review.isDirty) return codeDraft();
}

function openExample({ id, language: exampleLanguage, setting, sections }) {
  const notes = [createNote(structuredClone(sections))];
  openReview(store.addReview({ id, notes, setting, modelName: findModelName(exampleLanguage) }));
}

async function importFiles(files) {
  clearError();
  const { reviews, errors } = await openFiles(files);
  const [first] = reviews.map((fields) => store.addReview(fields));
  if (first) await openReview(first);
  if (errors.length) showError(Object.assign(errors[0], { subject: errors.map(({ subject }) => subject).join(", ") }));
}

function removeNote(index) {
  const hasText = store.current.listSections().some(({ note }) => note === index);
  if (hasText && !confirm(t("confirmRemoveNote"))) return;
  store.current.editNotes((notes) => notes.splice(index, 1));
  renderReview();
}

function changeOptions(options) {
  if (store.current.isEditing) {
    requestController.abort();
    Object.assign(store.current, options);
  } else codeDraft(options);
}

// Codes

/** Select `row`. With `isFromText`, the text keeps its scroll position and the focus. */
function selectRow(row, { isFromText = false } = {}) {
  selectedCode = row?.code;
  updateControls();
  scrollToRow(row, { takesFocus: !isFromText });
  if (isFromText || !row) return;
  hidePopup();
  scrollToSpan((getRadioValue("evidence-kind") === "NGRAM" ? listEvidence(row) : row.attention)[0]);
}

function moveSelection(step) {
  const { rows } = store.current.coding;
  selectRow(rows[rows.indexOf(getSelectedRow()) + step] ?? getSelectedRow());
}

/** Set `decision` on `row`, or clear it if it is already set. */
function toggleDecision(row, decision) {
  store.current.editCoding((coding) => coding.setDecision(row.code, row.decision === decision ? null : decision));
  clearActionError();
  updateControls();
}

function decideAndAdvance(decision) {
  const [row, { rows }] = [getSelectedRow(), store.current.coding];
  if (!row) return;
  toggleDecision(row, decision);
  // Stop at the end of a group, or one extra keystroke would accept a near miss.
  moveSelection(row.decision && rows[rows.indexOf(row) + 1]?.group === row.group ? 1 : 0);
}

/** Apply `change` to the current Coding, and select the row of `code`. */
function editRow(code, change) {
  store.current.editCoding(change);
  renderCoding();
  selectRow(store.current.coding.findRow(code));
}

const addEvidence = ({ code }, span) => editRow(code, (coding) => coding.addEvidence(code, span));
const removeEvidence = ({ code }, span) => editRow(code, (coding) => coding.removeEvidence(code, span));

function findEvidence(row) {
  const span = getSelectedSpan();
  if (span) addEvidence(row, span);
  else openEvidenceSearch(row);
}

function searchForCode(span) {
  hidePopup();
  openCodeSearch(span);
}

// Events

const REVIEW_KEYS = {
  ArrowDown: () => moveSelection(1),
  ArrowUp: () => moveSelection(-1),
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  a: () => decideAndAdvance("accepted"),
  r: () => decideAndAdvance("rejected"),
  f: () => getSelectedRow() && findEvidence(getSelectedRow()),
  v: () => $("evidence-kind").querySelector("input:not(:checked)").click(),
  "/": () => searchForCode(getSelectedSpan()),
  Escape: () => selectRow(getSelectedRow()),
};

function handleKeydown(event) {
  if (event.isComposing || event.altKey || document.querySelector("dialog[open]")) return;
  // With Caps Lock on, A must not become Shift+A.
  const letter = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const key = event.key.length === 1 ? letter : event.key;
  let action;
  if (event.ctrlKey || event.metaKey) action = key === "Enter" && codeDraft;
  else if (event.target.matches("textarea, select, input:not([type=radio])")) return;
  else if (key.startsWith("Arrow") && event.target.matches("input, #reader")) return;
  else {
    const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
    action = button?.checkVisibility() ? () => button.click() : !store.current.isEditing && REVIEW_KEYS[key];
  }
  if (!action) return;
  event.preventDefault();
  action();
}

const CLICK_HANDLERS = {
  run: () => codeDraft(),
  edit: () => setEditing(true),
  "add-note"() {
    store.current.editNotes((notes) => notes.push(createNote()));
    renderReview();
    $("editor").querySelector("article:last-child textarea").focus();
  },
  "close-editor": () => setEditing(false),
  next: () => openReview(store.findNextReview() ?? store.addReview()),
  discard() {
    if (store.current.hasUnsavedWork && !confirm(t("confirmDiscard"))) return;
    store.discardReview();
    openReview(store.current);
  },
  download: () => downloadReviews(store).then(updateControls),
  "open-help": () => showDialog($("help-dialog")),
  "accept-rest"() {
    store.current.editCoding((coding) => coding.acceptRemaining());
    selectRow(getSelectedRow());
  },
  language() {
    switchLanguage();
    translatePage();
    renderModels();
    renderCoding();
  },
};
const CHANGE_HANDLERS = {
  model: () => changeOptions({ modelName: $("model").value }),
  setting: () => changeOptions({ setting: getRadioValue("setting") }),
  notes: () => openReview(store.reviews[$("notes").value]),
  "evidence-kind": () => selectRow(getSelectedRow()),
  layout() {
    store.current.setLayout(getRadioValue("layout"), findModel($("model").value)?.language);
    renderReview();
  },
  "note-id"() {
    store.current.setId($("note-id").value.trim());
    $("note-id").value = store.current.id;
  },
};
for (const [id, handler] of Object.entries(CLICK_HANDLERS)) $(id).addEventListener("click", handler);
for (const [id, handler] of Object.entries(CHANGE_HANDLERS)) $(id).addEventListener("change", handler);
addEventListener("keydown", handleKeydown);
addEventListener("beforeunload", (event) => {
  if (store.reviews.some((review) => review.hasUnsavedWork)) event.preventDefault();
});

initializeFiles(importFiles);
initializeReader({ onSelect: selectRow, onSearch: searchForCode, onAddEvidence: addEvidence, onRemoveEvidence: removeEvidence });
initializeCodes({
  onSelect: selectRow,
  onDecide: toggleDecision,
  onQuote: revealSpan,
  onFindEvidence: findEvidence,
  onRemoveEvidence: removeEvidence,
  onIndicator({ code }, indicator) {
    store.current.editCoding((coding) => coding.setPresentOnAdmission(code, indicator));
    updateControls();
    $("codes").querySelector("select").focus();
  },
  onPrincipal: ({ code }) => editRow(code, (coding) => coding.setPrincipal(code)),
});
initializeSearch({
  getCoding: () => store.current.coding,
  onLeave: () => selectRow(getSelectedRow()),
  onAddCode: (entry, span) => editRow(entry.code, (coding) => coding.addCode(entry, span)),
  onAddEvidence: addEvidence,
});
openReview(store.addReview());
initializeConnection({ onModelsChanged: renderModels, isIdle: () => store.current.isEmpty });
