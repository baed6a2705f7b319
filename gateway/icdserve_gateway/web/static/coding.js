// Hold one coded text: the model's result, and the coder's decisions and evidence, in one row per code.

import { countLeading, createOffsetConverter, createSpanMapper, overlaps } from "./spans.js";

export const GROUPS = ["codes", "added", "candidates", "excluded"];
/** The assertion statuses of a span, from the strongest support for a code to none. */
const STATUSES = ["affirmed", "uncertain", "family", "hypothetical", "negated", "deleted"];
const STATUS_BY_REASON = { negated: "negated", "ruled out": "negated", hypothetical: "hypothetical" };

export const listEvidence = (row) => row.spans.filter((span) => !span.isRemoved);
export const isExportable = ({ status }) => status !== "negated" && status !== "hypothetical";
export const isUndecided = (row) => !row.decision && (row.group === "codes" || Boolean(row.reopened));
/** Return whether `row` is on the claim as it stands: accepted, or suggested and still undecided. */
export const isClaimed = (row) => (row.decision ? row.decision === "accepted" : row.group === "codes");
/** Return the present-on-admission indicator of `row`: the coder's, else the model's. */
export const getIndicator = (row) => row.presentOnAdmission ?? row.present_on_admission;
/** Return `code` and the codes that its flags name, among them those that a rule derived it from. */
export const listSourceCodes = ({ code, flags }) => [code, ...flags.flatMap((flag) => flag.codes)];

export class Coding {
  /** The text that every span refers to: `{note, name, text}` for each section of each note. */
  sections = [];
  /** A row with `isEdited` holds input of the coder, and outlives every later result. */
  rows = [];
  /** The coder's choice of principal diagnosis, which overrides the model's. */
  principalCode = null;
  #scopes = [];

  /** Replace the text and the model's `result`, and carry the coder's input over. See `codeNotes`. */
  update(sections, { result, scopes, mentions }) {
    const isTextChanged = !haveSameText(this.sections, sections);
    const hasSameOptions = result.setting === this.result?.setting && result.model.name === this.result.model.name;
    const mapSpan = createSpanMapper(this.sections, sections);
    const editedRows = this.rows.filter((row) => row.isEdited);
    Object.assign(this, { sections, result });
    this.#scopes = scopes;

    const rows = new Map();
    const mentionsByCode = Map.groupBy(mentions, ({ code }) => code);
    for (const group of GROUPS) {
      for (const code of (result[group] ?? []).toSorted((a, b) => a.sequence - b.sequence || b.principal - a.principal)) {
        if (!rows.has(code.code)) rows.set(code.code, this.#createRow(code, group, mentionsByCode));
      }
    }
    for (const previous of editedRows) {
      const row = rows.get(previous.code) ?? createAddedRow(previous);
      const { decision, reopened, presentOnAdmission } = previous;
      const spans = this.#mergeSpans(previous.spans.map(mapSpan).filter(Boolean), row.spans, isTextChanged);
      Object.assign(row, { decision, reopened, presentOnAdmission, spans, isEdited: true });
      const cause = isTextChanged && findReopenCause(previous, row, hasSameOptions);
      if (cause) Object.assign(row, { decision: null, reopened: { decision, cause } });
      rows.set(row.code, row);
    }
    this.#setRows([...rows.values()]);
  }

  findRow(code) {
    return this.rows.find((row) => row.code === code);
  }

  /** Set the decision of `code` to "accepted", "rejected" or null. */
  setDecision(code, decision) {
    Object.assign(this.findRow(code), { decision, reopened: null, isEdited: true });
  }

  /** Accept every undecided suggestion. A reopened decision needs a decision of its own. */
  acceptRemaining() {
    for (const row of this.rows) {
      if (isUndecided(row) && !row.reopened) this.setDecision(row.code, "accepted");
    }
  }

  addCode({ code, name }, span) {
    if (!this.findRow(code)) this.#setRows([...this.rows, createAddedRow({ code, name })]);
    if (span) this.addEvidence(code, span);
    this.setDecision(code, "accepted");
  }

  addEvidence(code, span) {
    // The span may have been selected before the latest result replaced the text.
    if (this.sections[span.section]?.text.slice(span.start, span.end) !== span.text) return;
    const row = this.findRow(code);
    const others = row.spans.filter((each) => !overlaps(each, span));
    row.spans = [{ ...span, ...this.#findAssertion(span), isManual: true }, ...others];
    row.isEdited = true;
  }

  /** Keep `span` as removed, so that a later result does not restore it. */
  removeEvidence(code, span) {
    span.isRemoved = true;
    this.findRow(code).isEdited = true;
  }

  setPresentOnAdmission(code, presentOnAdmission) {
    Object.assign(this.findRow(code), { presentOnAdmission, isEdited: true });
  }

  setPrincipal(code) {
    this.principalCode = code;
    this.setDecision(code, "accepted");
  }

  /** Return the rows on the claim in sequence, the principal diagnosis first. */
  listClaim() {
    const isChosen = (row) => row.code === this.principalCode;
    return this.rows.filter(isClaimed).sort((a, b) => isChosen(b) - isChosen(a));
  }

  /** Return the row of the principal diagnosis, if the claim has one. */
  findPrincipal() {
    const [first] = this.listClaim();
    return first?.principal || first?.code === this.principalCode ? first : undefined;
  }

  /** Return the accepted and rejected codes, and the accepted codes' spans in code points. */
  exportLabels() {
    const { toCodePoints } = createOffsetConverter(this.sections);
    const accepted = this.listClaim().filter((row) => row.decision);
    return {
      codes: accepted.map((row) => row.code),
      spans: accepted.flatMap((row) =>
        listEvidence(row)
          .filter(isExportable)
          .map((span) => ({ code: row.code, ...toCodePoints(span) })),
      ),
      rejected: this.rows.filter((row) => row.decision === "rejected").map((row) => row.code),
      ...(this.result.setting === "inpatient" && {
        present_on_admission: Object.fromEntries(accepted.filter(getIndicator).map((row) => [row.code, getIndicator(row)])),
      }),
    };
  }

  #setRows(rows) {
    this.rows = rows.sort((a, b) => GROUPS.indexOf(a.group) - GROUPS.indexOf(b.group));
  }

  #createRow({ evidence, ...code }, group, mentionsByCode) {
    const addAssertion = (span) => ({ ...span, ...this.#findAssertion(span) });
    const { NGRAM = [], ATTENTION: attention = [] } = Object.groupBy(evidence, ({ kind }) => kind);
    const quoted = NGRAM.map(addAssertion);
    const repeats = listSourceCodes(code)
      .map((each) => mentionsByCode.get(each) ?? [])
      .filter((mentions) => mentions.some((mention) => quoted.some((span) => overlaps(span, mention))))
      .flat()
      .map(addAssertion)
      .filter((span) => quoted.some(({ status }) => status === span.status));
    const spans = appendDisjoint(quoted, repeats);
    for (const span of spans) span.status = STATUS_BY_REASON[code.reason] ?? span.status;
    return { ...code, group, spans, attention };
  }

  /** Return the coder's spans among `previous`, then the model's `current` spans, then its earlier ones. */
  #mergeSpans(previous, current, isTextChanged) {
    const updated = previous.map((span) => {
      if (!isTextChanged) return span;
      const { status, cue } = current.find((each) => overlaps(each, span)) ?? this.#findAssertion(span);
      return { ...span, status, cue };
    });
    const manual = updated.filter((span) => span.isManual || span.isRemoved);
    return appendDisjoint(manual, isTextChanged && current.length ? current : [...current, ...updated]);
  }

  #findAssertion({ section, start }) {
    const precedes = (each) => each.section < section || (each.section === section && each.start <= start);
    const scope = this.#scopes[countLeading(this.#scopes, precedes) - 1];
    const isInScope = scope?.section === section && start < scope.end;
    return isInScope ? { status: scope.status, cue: scope.cue } : { status: "affirmed", cue: null };
  }
}

export const haveSameText = (a, b) => a.length === b.length && a.every(({ text }, index) => text === b[index].text);

function createAddedRow({ code, name }) {
  return { code, name, group: "added", flags: [], spans: [], attention: [], admissionEvidence: [] };
}

function appendDisjoint(spans, candidates) {
  const merged = [...spans];
  for (const span of candidates) if (!merged.some((each) => overlaps(each, span))) merged.push(span);
  return merged;
}

/** Return why an edit of the text invalidates the decision on `previous`, or null if it stands. */
function findReopenCause(previous, row, hasSameOptions) {
  const [before, after] = [previous, row].map((each) =>
    Math.min(STATUSES.length - 1, ...listEvidence(each).map(({ status }) => STATUSES.indexOf(status))),
  );
  if (previous.decision === "rejected") return after === 0 && before > 0 ? "affirmed" : null;
  if (previous.decision !== "accepted") return null;
  if (after > before) return STATUSES[after];
  const isWithdrawn = previous.group === "codes" && ["added", "excluded"].includes(row.group);
  return hasSameOptions && isWithdrawn ? "withdrawn" : null;
}
