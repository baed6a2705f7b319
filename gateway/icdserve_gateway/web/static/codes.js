// Show the list of codes. The selected row expands to show its evidence and its rules.

import { GROUPS, getIndicator, isExportable, isUndecided, listEvidence } from "./coding.js";
import { $, createElement, createIcon } from "./dom.js";
import { t } from "./language.js";

const DECISION_BUTTONS = { accepted: ["accept", "check"], rejected: ["reject", "cross"] };
const INDICATORS = ["Y", "N", "U", "W", "exempt"];
const MAX_QUOTES = 100;
let itemsByRow = new Map();
let currentCoding;
let handlers;

export function initializeCodes(codeHandlers) {
  handlers = codeHandlers;
}

export function createCodeLabel({ code, name, reason, probability }) {
  return [
    createElement("b", { class: "code" }, code),
    createElement("span", { class: "name" }, name),
    reason
      ? createElement("span", { class: "tag reason" }, t("reason", reason))
      : probability != null && createProbabilityBar(probability),
  ];
}

function createProbabilityBar(probability) {
  const percent = Math.round(100 * probability);
  const text = percent > 99 ? ">99%" : percent < 1 ? "<1%" : `${percent}%`;
  const bar = createElement("i");
  bar.style.setProperty("--fraction", `${percent}%`);
  return createElement("span", { class: "probability", title: t("probability") }, text, bar);
}

export function renderCodes(coding) {
  currentCoding = coding;
  const { flags, model, questions, claim } = coding.result;
  const groups = Object.groupBy(coding.rows, (row) => row.group);
  itemsByRow = new Map(coding.rows.map((row) => [row, createItem(row)]));
  const notices = flags.map((flag) => createElement("div", { class: "notice" }, createExplanation(t("explain", flag))));
  const createTitle = (group) => [t("groups")[group], createElement("span", {}, `${groups[group]?.length ?? 0}`)];
  const links = GROUPS.filter((group) => groups[group] && group !== "codes").map((group) =>
    createElement("button", { onclick: () => handlers.onSelect(groups[group][0]) }, createTitle(group)),
  );
  const lists = GROUPS.filter((group) => groups[group] || group === "codes").map((group) =>
    createElement(
      "section",
      { "data-group": group },
      createElement("header", {}, createElement("h3", {}, createTitle(group)), group === "codes" && links),
      groups[group]
        ? createElement("ul", {}, groups[group].map((row) => itemsByRow.get(row)))
        : createElement("p", { class: "hint" }, t("noCodes")),
    ),
  );
  if (claim?.drg || claim?.hccs.length) lists.splice(1, 0, createClaimSummary(claim));
  if (questions.length) lists.splice(1, 0, createQuestions(questions));
  const about = [t("modelVersion", model.name, model.version), !model.calibrated && t("uncalibrated")];
  const footnote = createElement("p", { class: "hint about" }, about.filter(Boolean).join(" "));
  $("codes").replaceChildren(...notices, ...lists, footnote);
}

function createQuestions(questions) {
  const createQuestion = (question) =>
    createElement(
      "div",
      { class: "question" },
      createElement("p", {}, t("question", question)),
      createElement(
        "div",
        { class: "quotes" },
        createElement("b", { class: "code" }, question.options.length ? `${question.code} → ${question.options.join(", ")}` : question.code),
        question.evidence.map((span) => createQuote(span)),
      ),
    );
  const title = createElement("h3", {}, t("questions"), createElement("span", {}, `${questions.length}`));
  return createElement("section", { id: "questions" }, createElement("header", {}, title), questions.map(createQuestion));
}

function createClaimSummary({ drg, hccs }) {
  const lines = [drg && `MS-DRG ${drg.code}: ${drg.name}`, ...hccs.map(({ category, name }) => `HCC ${category}: ${name}`)];
  return createElement(
    "section",
    { id: "claim" },
    createElement("header", {}, createElement("h3", {}, t("claim"))),
    lines.filter(Boolean).map((line) => createElement("p", { class: "hint", lang: "en" }, line)),
  );
}

function createItem(row) {
  const summary = createElement(
    "button",
    { class: "summary", onclick: () => handlers.onSelect(row) },
    createCodeLabel(row),
    createElement("span", { class: "tags" }),
  );
  const buttons = Object.entries(DECISION_BUTTONS).map(([value, [verb, iconName]]) =>
    createElement(
      "button",
      {
        class: "decide square",
        value,
        title: `${t(verb)} (${verb[0].toUpperCase()})`,
        "aria-label": `${t(verb)} ${row.code}`,
        onclick: () => handlers.onDecide(row, value),
      },
      createIcon(iconName),
    ),
  );
  return createElement("li", { "data-code": row.code }, summary, buttons, createElement("div", { class: "detail" }));
}

/** Update the rows whose decision or selection changed, and the totals. */
export function updateCodes(coding, selectedRow, kind) {
  const positions = new Map(coding.listClaim().map((row, index) => [row, index + 1]));
  const principal = coding.findPrincipal();
  for (const [row, item] of itemsByRow) {
    const isSelected = row === selectedRow;
    item.dataset.position = (coding.notes.length > 1 && positions.get(row)) || "";
    const state = `${isSelected && kind} ${row.decision} ${Boolean(row.reopened)} ${row === principal} ${getIndicator(row)}`;
    if (item.dataset.state === state) continue;
    Object.assign(item.dataset, { state, decision: row.decision ?? "" });
    const [summary, accept, reject, detail] = item.children;
    item.classList.toggle("selected", isSelected);
    summary.ariaExpanded = isSelected;
    summary.lastChild.replaceChildren(...createTags(row, row === principal));
    // One row at a time is in the tab order; the arrow keys reach the others.
    for (const button of [summary, accept, reject]) button.tabIndex = isSelected ? 0 : -1;
    for (const button of [accept, reject]) button.ariaPressed = row.decision === button.value;
    detail.replaceChildren(...(isSelected ? createDetails(row, kind, row === principal) : []));
  }
  const countRows = (decision) => coding.rows.filter((row) => row.decision === decision).length;
  const [accepted, rejected] = [countRows("accepted"), countRows("rejected")];
  const undecided = coding.rows.filter(isUndecided);
  const reopened = undecided.filter((row) => row.reopened).map((row) => row.code);
  $("tally").textContent = t("tally", accepted, rejected, undecided.length);
  $("progress").value = undecided.length ? (accepted + rejected) / (accepted + rejected + undecided.length) : 1;
  $("accept-rest").disabled = undecided.length === reopened.length;
  $("reopened").textContent = reopened.length ? t("reopenedCodes", reopened) : "";
}

function createTags(row, isPrincipal) {
  // The principal diagnosis and an excluded finding have tags that say the same.
  const rules = new Set(row.reason ? [] : row.flags.map(({ rule }) => rule));
  rules.delete("principal");
  const createTag = (style, iconName, text) => createElement("span", { class: `tag ${style}` }, createIcon(iconName), text);
  return [
    row.reopened && createTag("reopened", "alert", t("reopened")),
    isPrincipal && createTag("principal", "star", t("principal")),
    getIndicator(row) && createElement("span", { class: "tag indicator" }, t("indicatorTag", getIndicator(row))),
    row.severity && createElement("span", { class: "tag" }, row.severity),
    ...[...rules].map((rule) => createTag("flag", "flag", t("rule", rule))),
  ].filter(Boolean);
}

function createDetails(row, kind, isPrincipal) {
  const spans = kind === "NGRAM" ? listEvidence(row) : row.attention;
  const quotes = spans.slice(0, MAX_QUOTES).map((span) => createQuote(span, kind === "NGRAM" && row));
  const hint = spans.length ? `+${spans.length - MAX_QUOTES}` : t(kind === "NGRAM" ? "noNgrams" : "noAttention");
  if (!spans.length || spans.length > MAX_QUOTES) quotes.push(createElement("span", { class: "hint" }, hint));
  if (kind === "NGRAM") {
    const attributes = { class: "add-evidence quiet", title: `${t("addEvidence")} (F)`, onclick: () => handlers.onFindEvidence(row) };
    quotes.push(createElement("button", attributes, createIcon("plus"), t("addEvidence")));
  }
  const explanations = [
    row.reopened && t("reopenCause", row.reopened),
    ...row.flags.filter(({ rule }) => isPrincipal || rule !== "principal").map((flag) => t("explain", flag)),
    row.reason === "uncertain" && t("uncertainOutpatient"),
  ];
  return [
    createElement("div", { class: "quotes" }, quotes),
    ...explanations.filter(Boolean).map(createExplanation),
    createClaimControls(row, isPrincipal),
  ].filter(Boolean);
}

/** Create the controls for the indicator and the principal diagnosis, which only a stay or an encounter has. */
function createClaimControls(row, isPrincipal) {
  const isInpatient = currentCoding.result.setting === "inpatient";
  if (!isInpatient && currentCoding.notes.length === 1) return null;
  const select = createElement(
    "select",
    { onchange: () => handlers.onIndicator(row, select.value) },
    INDICATORS.map((value) => new Option(t("indicators")[value], value)),
  );
  select.value = getIndicator(row) ?? "";
  return createElement(
    "div",
    { class: "quotes claim-controls" },
    isInpatient && createElement("label", { class: "hint" }, t("presentOnAdmission"), select),
    row.admissionEvidence.map((span) => createQuote(span)),
    !isPrincipal && createElement("button", { class: "quiet", onclick: () => handlers.onPrincipal(row) }, createIcon("star"), t("makePrincipal")),
  );
}

/** Create a quotation of `span`; with `row`, it has a button that removes it from that row's evidence. */
function createQuote(span, row) {
  const noteNumber = currentCoding.notes.length > 1 && currentCoding.sections[span.section].note + 1;
  const isOmitted = !isExportable(span);
  const removeLabel = t("removeEvidence", span.text);
  return createElement(
    "span",
    { class: "quote", "data-omitted": isOmitted && "", title: isOmitted && t("notExported") },
    createElement(
      "button",
      { translate: "no", onclick: () => handlers.onQuote(span) },
      createElement("q", {}, span.text),
      span.kind === "ATTENTION" && createElement("small", {}, span.weight.toFixed(2)),
      span.cue && createElement("small", {}, span.cue.text),
      noteNumber && createElement("small", {}, t("noteNumber", noteNumber)),
    ),
    row &&
      createElement(
        "button",
        { class: "remove", title: removeLabel, "aria-label": removeLabel, onclick: () => handlers.onRemoveEvidence(row, span) },
        createIcon("cross"),
      ),
  );
}

function createExplanation(text) {
  return createElement("p", { class: "why" }, createIcon("flag"), createElement("span", {}, text));
}

export function scrollToRow(row, { takesFocus }) {
  const item = itemsByRow.get(row);
  if (takesFocus) item?.firstChild.focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
}
