// Translate the page. Its language is independent of the note's.

import { MESSAGES } from "./messages.js";

const STORAGE_NAME = "icdserve.language";
const preferred = localStorage.getItem(STORAGE_NAME) ?? navigator.language;
export let language = preferred.startsWith("zh") ? "zh" : "en";

/** Return the message `key`, formatted with `values`. */
export function t(key, ...values) {
  const message = MESSAGES[language][key];
  return typeof message === "function" ? message(...values) : message;
}

export function switchLanguage() {
  language = language === "en" ? "zh" : "en";
  localStorage.setItem(STORAGE_NAME, language);
}

export function translatePage() {
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  for (const node of document.querySelectorAll("[data-t]")) node.textContent = t(node.dataset.t);
  for (const node of document.querySelectorAll("[data-t-label]")) {
    node.ariaLabel = t(node.dataset.tLabel);
    if (node.matches("button, select, input")) node.title = node.ariaLabel;
  }
  for (const node of document.querySelectorAll("[data-t-placeholder]")) {
    node.placeholder = t(node.dataset.tPlaceholder);
  }
}
