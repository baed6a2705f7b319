// Show the coded text with its evidence. It is laid out once; selecting a code only changes attributes.

import { createCodeLabel } from "./codes.js";
import { isClaimed, isExportable, listEvidence } from "./coding.js";
import { $, createElement, createIcon } from "./dom.js";
import { t } from "./language.js";

const ATTENTION_LEVELS = 5;
/** Where rows share a mark, the first of these styles that any of them has applies. */
const MARK_STYLES = ["selected", "coded", "excluded", "near"];
const MAX_SELECTION_LENGTH = 200;
const reader = $("reader");
const popup = $("words-codes");

let paragraphs = [];
/** The `{row, span}` entries that each <mark> shows. */
let entriesByMark = new Map();
/** The elements that show each span. */
let nodesBySpan = new Map();
/** The elements that show the selected row's attention weights and cues. */
let decoratedNodes = [];
let selectedRow = null;

export function renderText({ rows, sections, notes, result, language }) {
  entriesByMark = new Map();
  nodesBySpan = new Map();
  const entries = rows.flatMap((row) => [
    ...listEvidence(row).map((span) => ({ row, span, isMatch: true })),
    ...[...row.attention, ...row.admissionEvidence, ...listCues(row)].map((span) => ({ span })),
  ]);
  entries.push(...result.questions.flatMap(({ evidence }) => evidence.map((span) => ({ span }))));
  const bySection = Map.groupBy(entries, ({ span }) => span.section);
  paragraphs = sections.map(({ text }, index) => createParagraph(text, bySection.get(index) ?? []));
  $("text").lang = language;
  $("text").replaceChildren(
    ...sections.flatMap(({ note, name }, index) => {
      const startsNote = notes.length > 1 && note !== sections[index - 1]?.note;
      const title = startsNote && createElement("h3", { class: "note-title" }, formatNoteTitle(notes, note));
      return [title, name && createElement("h3", {}, name), paragraphs[index]].filter(Boolean);
    }),
  );
  hidePopup();
}

function formatNoteTitle(notes, index) {
  const { id, context } = notes[index];
  return [t("noteNumber", index + 1), context.note_type ?? id, context.written_at?.slice(0, 10)].filter(Boolean).join(" · ");
}

const listCues = (row) => listEvidence(row).flatMap(({ cue }) => cue ?? []);

/** Split `text` at every span boundary of `entries`, so that overlapping spans all show. */
function createParagraph(text, entries) {
  const paragraph = createElement("p");
  const byStart = Map.groupBy(entries, ({ span }) => span.start);
  const boundaries = [...new Set([0, text.length, ...entries.flatMap(({ span }) => [span.start, span.end])])];
  boundaries.sort((a, b) => a - b);
  let active = [];
  let mark = null;
  boundaries.slice(0, -1).forEach((start, index) => {
    active = [...active, ...(byStart.get(start) ?? [])].filter(({ span }) => span.end > start);
    const matches = active.filter(({ isMatch }) => isMatch);
    if (!matches.length) mark = null;
    else if (entriesByMark.get(mark)?.length !== matches.length || matches.some(({ span }) => span.start === start)) {
      mark = paragraph.appendChild(createElement("mark", { tabindex: 0, role: "button" }));
      entriesByMark.set(mark, matches);
    }
    const segment = text.slice(start, boundaries[index + 1]);
    const word = active.length > matches.length && createElement("span", {}, segment);
    (mark ?? paragraph).append(word || segment);
    for (const { span, isMatch } of active) {
      if (!nodesBySpan.has(span)) nodesBySpan.set(span, new Set());
      nodesBySpan.get(span).add(isMatch ? mark : word);
    }
  });
  return paragraph;
}

function getMarkStyle({ row, span }) {
  if (row === selectedRow) return "selected";
  if (isClaimed(row) && isExportable(span)) return "coded";
  return row.group === "candidates" && !row.decision ? "near" : "excluded";
}

/** Style the text for the selected `row` and the evidence `kind`, "NGRAM" or "ATTENTION". */
export function highlightEvidence(row, kind) {
  selectedRow = row;
  reader.dataset.kind = kind;
  for (const [mark, entries] of entriesByMark) {
    const styles = entries.map(getMarkStyle);
    const style = MARK_STYLES.find((each) => styles.includes(each));
    if (mark.dataset.style !== style) mark.dataset.style = style;
  }
  for (const node of decoratedNodes) {
    for (const name of ["data-level", "data-cue", "data-target", "title"]) node.removeAttribute(name);
  }
  const spans = !row ? [] : kind === "NGRAM" ? listCues(row) : row.attention;
  const maxWeight = Math.max(...spans.map((span) => span.weight));
  decoratedNodes = spans.flatMap((span) => {
    const nodes = [...nodesBySpan.get(span)];
    for (const node of nodes) {
      if (kind === "NGRAM") node.dataset.cue = "";
      else node.dataset.level = Math.ceil((ATTENTION_LEVELS * span.weight) / maxWeight);
      node.title = kind === "NGRAM" ? t("cue") : `${t("attention")} ${span.weight.toFixed(2)}`;
    }
    return nodes;
  });
  $("legend-ngrams").hidden = kind !== "NGRAM";
  $("legend-attention").hidden = kind === "NGRAM" || !spans.length;
  $("no-attention").hidden = kind === "NGRAM" || spans.length > 0;
}

/** Scroll the text, and never the page, until `span` is in view. */
export function scrollToSpan(span) {
  const [node] = nodesBySpan.get(span) ?? [];
  if (!node) return;
  const [box, frame] = [node.getBoundingClientRect(), reader.getBoundingClientRect()];
  if (box.top < frame.top + 20 || box.bottom > frame.bottom - 20) {
    reader.scrollTop += box.top - frame.top - frame.height / 3;
  }
}

/** Scroll to `span`, and emphasize it until the selection changes. */
export function revealSpan(span) {
  for (const node of reader.querySelectorAll("[data-target]")) delete node.dataset.target;
  for (const node of nodesBySpan.get(span)) node.dataset.target = "";
  decoratedNodes.push(...nodesBySpan.get(span));
  scrollToSpan(span);
}

/** Return the text that is selected within one section as a span, or null. */
export function getSelectedSpan() {
  const selection = getSelection();
  if (selection.isCollapsed) return null;
  const range = selection.getRangeAt(0);
  const section = paragraphs.findIndex((paragraph) => paragraph.contains(range.commonAncestorContainer));
  const selected = range.toString();
  const text = selected.trim();
  if (section < 0 || !text || text.length > MAX_SELECTION_LENGTH) return null;
  const before = new Range();
  before.setStart(paragraphs[section], 0);
  before.setEnd(range.startContainer, range.startOffset);
  const start = before.toString().length + selected.indexOf(text);
  return { section, start, end: start + text.length, text };
}

export function hidePopup() {
  popup.hidden = true;
}

export function initializeReader({ onSelect, onSearch, onAddEvidence, onRemoveEvidence }) {
  /** Show the codes of `entries` below `anchor`, and the actions on them or on the selected `span`. */
  function showPopup(entries, anchor, span) {
    const rows = [...new Set(entries.map(({ row }) => row))];
    if (!span && rows.length && !rows.includes(selectedRow)) onSelect(rows[0], { isFromText: true });
    const row = selectedRow;
    const evidence = entries.find((entry) => entry.row === row)?.span;
    const createButton = (action, ...label) =>
      createElement("button", { onclick: () => (hidePopup(), action()) }, ...label);
    const buttons = [
      ...rows.map((each) => createButton(() => onSelect(each), createCodeLabel(each))),
      span && createButton(() => onSearch(span), createIcon("search"), t("findCode")),
      span && row && createButton(() => onAddEvidence(row, span), createIcon("plus"), t("useAsEvidence", row.code)),
      !span && evidence && createButton(() => onRemoveEvidence(row, evidence), createIcon("cross"), t("removeFromEvidence", row.code)),
    ];
    popup.replaceChildren(...buttons.filter(Boolean));
    popup.hidden = !popup.children.length;
    const [box, frame] = [anchor.getBoundingClientRect(), reader.getBoundingClientRect()];
    const left = Math.min(box.left - frame.left, reader.clientWidth - popup.offsetWidth - 12);
    popup.style.left = `${Math.max(left, 12)}px`;
    popup.style.top = `${box.bottom - frame.top + reader.scrollTop + 6}px`;
    popup.scrollIntoView({ block: "nearest" });
  }

  $("text").addEventListener("click", ({ target }) => {
    const selection = getSelection();
    const range = selection.isCollapsed ? null : selection.getRangeAt(0);
    const isTouched = (node) => (range ? range.intersectsNode(node) : node.contains(target));
    const entries = [...entriesByMark].flatMap(([mark, each]) => (isTouched(mark) ? each : []));
    if (decoratedNodes.some(isTouched)) entries.unshift({ row: selectedRow });
    showPopup(entries, range ?? target, getSelectedSpan());
  });
  $("text").addEventListener("keydown", (event) => {
    if (!entriesByMark.has(event.target) || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    showPopup(entriesByMark.get(event.target), event.target);
    popup.firstChild.focus();
  });
  addEventListener("pointerdown", ({ target }) => popup.contains(target) || hidePopup());
}
