// Hold all of the coder's work, in this tab's memory. The store uses neither the DOM nor the network.
//
// A Review is one note, or the notes of one encounter. Its `notes` are the draft that the editor
// changes. For each code set, a Coding has the text as it was last coded, and the decisions on it.

import { Coding, haveSameText, isUndecided } from "./coding.js";
import { MESSAGES } from "./messages.js";

export const SECTION_KEYS = ["admissionSituation", "admissionDiagnosis", "dischargeSituation", "dischargeDiagnosis"];
/** A replacement that retains less of the old text than this is another note. */
const MIN_RETAINED_FRACTION = 0.8;
const SHINGLE_LENGTH = 8;

const generateId = () => `note-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
export const createNote = (sections = [{ text: "" }]) => ({ sections, context: {} });
/** Return the name of `section`. The four standard ones are in the model's `language`, which its rules read. */
const getSectionName = ({ key, name = "" }, language) => (MESSAGES[language] ?? MESSAGES.en)[key] ?? name;
/** Return the key that models of the same code set share, and with it their decisions. */
const getCodeSetKey = ({ model, language }) => (model.system ? `${model.system} ${language}` : model.name);

export class Review {
  /** "outpatient", "inpatient", or "" for the server to infer it. */
  setting;
  codings = new Map();
  /** The Coding of the last result. */
  coding = null;
  isEditing = true;
  /** Whether the coder's input has changed since the last download. */
  isDirty = false;
  /** Whether the whole text was overwritten since the last result. */
  isOverwritten = false;

  constructor({ notes = [createNote()], id, modelName, setting }) {
    Object.assign(this, { id: id || generateId(), hasGeneratedId: !id, notes, modelName, setting });
  }

  setId(id) {
    Object.assign(this, { id: id || generateId(), hasGeneratedId: !id, isDirty: true });
  }

  get isEncounter() {
    return this.notes.length > 1;
  }

  get isEmpty() {
    return !this.coding && !this.listSections().length;
  }

  get hasUncodedEdits() {
    const serializeContexts = ({ notes }, sections) => JSON.stringify(sections.map(({ note }) => notes[note].context));
    const [draft, coded] = [this.listSections(), this.coding?.sections ?? []];
    return !haveSameText(draft, coded) || serializeContexts(this, draft) !== serializeContexts(this.coding ?? this, coded);
  }

  get hasUnsavedWork() {
    return this.isDirty && !this.isEmpty;
  }

  /** Return the draft's non-blank sections as `{note, name, text}`; `note` is an index into `notes`. */
  listSections(language) {
    return this.notes.flatMap(({ sections }, note) =>
      sections
        .filter(({ text }) => text.trim())
        .map((section) => ({ note, name: getSectionName(section, language), text: section.text })),
    );
  }

  /** Apply `change` to the draft's notes. */
  editNotes(change) {
    change(this.notes);
    this.isDirty = true;
  }

  /** Apply `change` to the current Coding. */
  editCoding(change) {
    change(this.coding);
    this.isDirty = true;
  }

  /** Convert the only note to `layout`, "whole" or "sections". Section names become headings, and back. */
  setLayout(layout, language) {
    const [note] = this.notes;
    const parts = this.listSections(language).map(({ name, text }) => (name ? `${name}:\n${text}` : text));
    const text = parts.join("\n\n");
    note.sections = layout === "whole" ? [{ text }] : splitSections(text);
  }
}

export class Store {
  reviews = [];
  current = null;

  /** Add a review with `fields`; its model and setting default to the current review's. */
  addReview(fields = {}) {
    const { modelName = "", setting = "" } = this.current ?? {};
    const review = new Review({ ...fields, modelName: fields.modelName ?? modelName, setting: fields.setting ?? setting });
    this.reviews.push(review);
    return review;
  }

  openReview(review) {
    this.reviews = this.reviews.filter((each) => each === review || !each.isEmpty);
    this.current = review;
  }

  /** Return the first imported review that has not been coded, if any. */
  findNextReview() {
    return this.reviews.find((review) => review !== this.current && !review.coding && !review.isDirty);
  }

  discardReview() {
    this.reviews = this.reviews.filter((each) => each !== this.current);
    this.openReview(this.addReview());
  }

  /** Return a snapshot of the current draft, to be coded by `servedModel` in `setting`. */
  createRequest(servedModel, setting) {
    const { current } = this;
    const sections = current.listSections(servedModel.language);
    return { notes: structuredClone(current.notes), sections, servedModel, setting };
  }

  /** Apply the `reply` to `request`. Return whether the text was another note, and so started a new review. */
  applyReply({ notes, sections, servedModel, setting }, reply) {
    const previous = this.current;
    const isAnotherNote =
      previous.isOverwritten &&
      previous.coding?.notes.length === 1 &&
      notes.length === 1 &&
      computeRetainedFraction(previous.coding.sections, sections) < MIN_RETAINED_FRACTION;
    if (isAnotherNote) {
      this.current = Object.assign(this.addReview({ notes: [createNote(previous.notes[0].sections)] }), { isDirty: true });
      Object.assign(previous, { notes: structuredClone(previous.coding.notes), isEditing: false });
    }
    previous.isOverwritten = false;

    const review = this.current;
    const key = getCodeSetKey(servedModel);
    const coding = review.codings.get(key) ?? new Coding();
    coding.update(sections, reply);
    Object.assign(coding, { notes, language: servedModel.language });
    review.codings.set(key, coding);
    Object.assign(review, { coding, setting, modelName: servedModel.model.name });
    return Boolean(isAnotherNote);
  }

  /** Return `{review, coding}` for each Coding that has a decision, needs none, or is on display. */
  listDownloads() {
    return this.reviews.flatMap((review) => {
      const isDisplayed = review === this.current && !review.isEditing;
      const isIncluded = (coding) =>
        coding.rows.some((row) => row.decision || row.reopened) ||
        (coding === review.coding && (isDisplayed || !coding.rows.some(isUndecided)));
      return [...review.codings.values()].filter(isIncluded).map((coding) => ({ review, coding }));
    });
  }

  /** Return the download's records by model name. Reviews whose draft they include become clean. */
  exportRecords() {
    const records = new Map();
    for (const { review, coding } of this.listDownloads()) {
      const { name } = coding.result.model;
      const byId = records.get(name) ?? records.set(name, new Map()).get(name);
      let { id } = review;
      for (let copy = 2; byId.has(id); copy++) id = `${review.id}-${copy}`;
      byId.set(id, { id, ...exportText(coding), setting: coding.result.setting, ...coding.exportLabels() });
      review.isDirty &&= review.hasUncodedEdits;
    }
    return new Map(Array.from(records, ([name, byId]) => [name, [...byId.values()]]));
  }
}

/** Return the coded text as one note, since an encounter's codes label all of its notes together. */
function exportText({ sections, notes }) {
  if (sections.length === 1 && !sections[0].name) return { text: sections[0].text };
  return { sections: sections.map(({ note, name, text }) => ({ name, text, ...(notes.length > 1 && { note: notes[note].id ?? `${note + 1}` }) })) };
}

/** Split `text` at the four standard headings. Text before any heading goes into the first section. */
function splitSections(text) {
  const keys = new Map(Object.values(MESSAGES).flatMap((names) => SECTION_KEYS.map((key) => [names[key], key])));
  const [leading, ...rest] = text.split(new RegExp(`(?:^|\n\n)(${[...keys.keys()].join("|")}):\n`));
  const parts = [[SECTION_KEYS[0], leading]];
  for (let index = 0; index < rest.length; index += 2) parts.push([keys.get(rest[index]), rest[index + 1]]);
  return SECTION_KEYS.map((key) => ({
    key,
    text: parts.flatMap(([each, part]) => (each === key && part ? [part] : [])).join("\n\n"),
  }));
}

/** Return the fraction of the fixed-length substrings of `oldSections` that `newSections` contain. */
function computeRetainedFraction(oldSections, newSections) {
  const [oldText, newText] = [oldSections, newSections].map((each) => each.map(({ text }) => text).join("\n"));
  const length = Math.min(SHINGLE_LENGTH, oldText.length);
  const [oldShingles, newShingles] = [oldText, newText].map(
    (text) => new Set(Array.from({ length: text.length - length + 1 }, (_, start) => text.slice(start, start + length))),
  );
  return oldShingles.intersection(newShingles).size / oldShingles.size;
}
