// Edit the draft of a review: one textarea for each section. Every keystroke goes to the store.

import { $, createElement, createIcon, setRadioValue } from "./dom.js";
import { t } from "./language.js";

/** Build the textareas of `review`. This discards their undo history, so typing never calls it. */
export function renderEditor(review, { onInput, onRemoveNote }) {
  function createTextarea(section, attributes) {
    const textarea = createElement("textarea", {
      ...attributes,
      autocomplete: "off",
      spellcheck: "false",
      onbeforeinput() {
        const isAllSelected = textarea.selectionEnd - textarea.selectionStart === textarea.textLength;
        if (isAllSelected && textarea.textLength) review.isOverwritten = true;
      },
      oninput() {
        review.editNotes(() => (section.text = textarea.value.toWellFormed()));
        onInput();
      },
    });
    textarea.value = section.text;
    return textarea;
  }

  function createField(section) {
    const label = createElement("span", { "data-t": section.key }, section.key ? t(section.key) : section.name);
    return createElement("label", {}, label, createTextarea(section, { name: section.key, "data-t-label": !label.textContent && "note" }));
  }

  function createContextInput({ context }, name, attributes) {
    const oninput = ({ target }) => {
      review.editNotes(() => (context[name] = target.value.toWellFormed() || undefined));
      onInput();
    };
    return createElement("input", { ...attributes, name, autocomplete: "off", spellcheck: "false", oninput });
  }

  function createNoteFields(note, index) {
    const { note_type: type, written_at: time } = note.context;
    const header = createElement(
      "header",
      {},
      createElement("b", {}, `${index + 1}`),
      createContextInput(note, "note_type", { value: type, list: "note-types", "data-t-label": "noteType", "data-t-placeholder": "noteType" }),
      createContextInput(note, "written_at", { value: time?.slice(0, 10), type: "date", "data-t-label": "noteDate" }),
      createElement("button", { class: "quiet square", "data-t-label": "removeNote", onclick: () => onRemoveNote(index) }, createIcon("bin")),
    );
    return createElement("article", {}, header, note.sections.map(createField));
  }

  const [{ sections }] = review.notes;
  const isWhole = sections.length === 1 && !sections[0].name;
  setRadioValue("layout", isWhole ? "whole" : "sections");
  $("layout").hidden = review.isEncounter;
  $("editor").replaceChildren(
    isWhole && !review.isEncounter
      ? createTextarea(sections[0], { id: "whole", "data-t-label": "note", "data-t-placeholder": "paste" })
      : createElement("div", { class: "sections" }, review.isEncounter ? review.notes.map(createNoteFields) : sections.map(createField)),
  );
}

export const focusEditor = () => $("editor").querySelector("textarea").focus();
