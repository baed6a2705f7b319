// Search in one combobox: the code set for a code to add, or the note for words to use as evidence.

import { searchCodes } from "./api.js";
import { createCodeLabel } from "./codes.js";
import { clearError, showError } from "./connection.js";
import { $, createElement } from "./dom.js";
import { t } from "./language.js";
import { getSelectedSpan } from "./reader.js";
import { findOccurrences } from "./spans.js";

const DEBOUNCE_MS = 60;
const MAX_OCCURRENCES = 50;
const CONTEXT_LENGTH = 30;
const query = $("query");

let handlers;
/** The listed options, each `{label, choose}`. */
let options = [];
let activeIndex = 0;
/** The words selected in the note, which become the added code's evidence. */
let selectedSpan = null;
/** The row for which evidence is being chosen; null while searching the code set. */
let evidenceRow = null;
let controller = new AbortController();
let pendingSearch = Promise.resolve();

export function openCodeSearch(span) {
  selectedSpan = span;
  query.focus();
  if (!span) return;
  query.value = span.text;
  query.select();
  startSearch();
}

export function openEvidenceSearch(row) {
  query.focus();
  evidenceRow = row;
  query.placeholder = query.ariaLabel = t("findEvidence", row.code);
}

async function listCodeOptions(text, signal) {
  const span = selectedSpan;
  await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
  const codes = await searchCodes({ query: text, model: handlers.getCoding().result.model.name }, signal);
  clearError();
  return codes.map((code) => ({ label: createCodeLabel(code), choose: () => handlers.onAddCode(code, span) }));
}

function listEvidenceOptions(text, row) {
  const { sections } = handlers.getCoding();
  return findOccurrences(sections, text, "i")
    .slice(0, MAX_OCCURRENCES)
    .map((span) => {
      const sliceText = (start, end) => sections[span.section].text.substring(start, end).toWellFormed();
      const before = sliceText(span.start - CONTEXT_LENGTH, span.start);
      const after = sliceText(span.end, span.end + CONTEXT_LENGTH);
      const label = createElement("span", { translate: "no" }, before, createElement("b", {}, span.text), after);
      return { label, choose: () => handlers.onAddEvidence(row, span) };
    });
}

async function runSearch() {
  controller.abort();
  controller = new AbortController();
  const text = query.value.trim().toWellFormed();
  options = [];
  if (!text) return setExpanded(false);
  options = evidenceRow ? listEvidenceOptions(text, evidenceRow) : await listCodeOptions(text, controller.signal);
  $("found").replaceChildren(
    ...options.map((option, index) =>
      createElement("li", { id: `found-${index}`, role: "option", onclick: () => chooseOption(option) }, option.label),
    ),
  );
  $("found-hint").textContent = options.length
    ? selectedSpan && t("evidenceWillBe", selectedSpan.text)
    : t(evidenceRow ? "noOccurrence" : "noneFound");
  setExpanded(true);
  activateOption(0);
}

function startSearch(event) {
  if (!event?.isComposing) pendingSearch = runSearch().catch(showError);
}

function chooseOption(option) {
  closeSearch();
  option.choose();
}

function activateOption(index) {
  activeIndex = index;
  const items = [...$("found").children];
  for (const item of items) item.ariaSelected = item === items[index];
  items[index]?.scrollIntoView({ block: "nearest" });
  query.setAttribute("aria-activedescendant", items[index]?.id ?? "");
}

function setExpanded(isExpanded) {
  $("found-box").hidden = !isExpanded;
  query.ariaExpanded = isExpanded;
}

function closeSearch() {
  controller.abort();
  [options, selectedSpan, evidenceRow, query.value] = [[], null, null, ""];
  query.placeholder = query.ariaLabel = t("addCode");
  setExpanded(false);
}

async function handleKeydown(event) {
  // While an input method composes, these keys are its own.
  if (event.isComposing) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && options.length) {
    event.preventDefault();
    activateOption((activeIndex + step + options.length) % options.length);
  } else if (event.key === "Escape") {
    query.blur();
    handlers.onLeave();
  } else if (event.key === "Enter") {
    event.preventDefault();
    await pendingSearch; // Otherwise fast typing would choose from the options of an earlier query.
    if (options[activeIndex]) chooseOption(options[activeIndex]);
  }
}

export function initializeSearch(searchHandlers) {
  handlers = searchHandlers;
  query.addEventListener("input", startSearch);
  query.addEventListener("compositionend", startSearch);
  query.addEventListener("keydown", handleKeydown);
  query.addEventListener("blur", () => document.hasFocus() && closeSearch());
  // The selection ends when the input takes the focus, which follows this event.
  query.addEventListener("pointerdown", () => (selectedSpan = getSelectedSpan() ?? selectedSpan));
  $("found-box").addEventListener("mousedown", (event) => event.preventDefault());
}
