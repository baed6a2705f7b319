// Call the gateway. Paths are relative, so the page works below a proxy's prefix.

import { listSourceCodes } from "./coding.js";
import { createOffsetConverter } from "./spans.js";

export const MAX_CHARACTERS = 1_000_000;
const TIMEOUT_MS = 30_000;
/** A result quotes at most this many mentions of a code. */
const MAX_QUOTED_MENTIONS = 5;
const KEY_STORAGE_NAME = "icdserve.key";
const CAUSE_BY_STATUS = { 400: "refused", 401: "needsKey", 404: "unknownModel", 413: "overLimit", 429: "busy", 503: "unavailable", 504: "timeout" };

/** An error to show: `messageKey` names its translation, and `detail` is the server's English explanation. */
export class PageError extends Error {
  constructor(messageKey, detail = "") {
    super(detail);
    this.messageKey = messageKey;
  }
}

export const listModels = async () => (await sendRequest("v1/models")).models;
export const searchCodes = async (json, signal) => (await sendRequest("v1/codes/search", { json, signal })).codes;

/** Return the documents in `file`. Its name travels in a header, since proxies log URLs. */
export async function readDocuments(file, options) {
  const headers = { "x-file-options": encodeURIComponent(JSON.stringify({ name: file.name, ...options })) };
  if (/\.gz$/i.test(file.name)) headers["content-encoding"] = "gzip";
  const body = await file.arrayBuffer().catch(() => {
    throw new PageError("unreadable");
  });
  return (await sendRequest("page/documents", { body, headers })).documents;
}

/** Store `key` until the tab closes, if the server accepts it. */
export async function saveKey(key) {
  await sendRequest("v1/models", { key });
  sessionStorage.setItem(KEY_STORAGE_NAME, key);
}

export function checkLength(sections) {
  const text = sections.map((section) => section.text).join("");
  if (!text.trim()) throw new PageError("empty");
  if (text.length > MAX_CHARACTERS && [...text].length > MAX_CHARACTERS) throw new PageError("tooLong");
}

/** Return the name of the model that the gateway selects for the language of `sections`. */
export async function selectModel(sections, signal) {
  const text = sections.map((section) => section.text).join("\n").slice(0, MAX_CHARACTERS).toWellFormed();
  return (await sendRequest("v1/code", { json: { text }, signal })).model.name;
}

/**
 * Code a request of `Store.createRequest`, and return `{result, scopes, mentions}`.
 *
 * `scopes` are the ranges that a cue negates or qualifies, and `mentions` those that the result may
 * have omitted. All spans index the request's `sections`, in UTF-16 units.
 */
export async function codeNotes({ notes, sections, servedModel, setting }, signal) {
  checkLength(sections);
  const model = servedModel.model.name;
  // A note's id in a request is its index in `notes`.
  const bodies = Array.from(Map.groupBy(sections, ({ note }) => note), ([index, each]) => ({
    id: `${index}`,
    sections: each.map(({ name, text }) => ({ name, text })),
    ...notes[index].context,
  }));
  const options = { model, setting: setting || null, service_date: notes.map((note) => note.serviceDate).filter(Boolean).sort().at(-1) };
  const result = await (notes.length > 1
    ? sendRequest("v1/code/encounter", { json: { notes: bodies, ...options }, signal })
    : sendRequest("v1/code", { json: { ...bodies[0], ...options }, signal }));

  const { fromCodePoints } = createOffsetConverter(sections);
  const convertSpan = (span, noteId = span.note ?? 0) =>
    fromCodePoints({ ...span, section: span.section + sections.findIndex(({ note }) => note === Number(noteId)) });
  const resultCodes = [...result.codes, ...result.candidates, ...result.excluded];
  for (const each of [...resultCodes, ...result.questions]) {
    each.evidence = each.evidence.map((span) => convertSpan(span));
    each.admissionEvidence = each.present_on_admission_evidence?.map((span) => convertSpan(span)) ?? [];
  }
  const codes = resultCodes
    .filter(({ evidence }) => evidence.filter(({ kind }) => kind === "NGRAM").length >= MAX_QUOTED_MENTIONS)
    .flatMap(listSourceCodes);

  const reply = { result, scopes: [], mentions: [] };
  for (const { id, sections } of bodies) {
    const { scopes, mentions } = await sendRequest("page/annotations", { json: { sections, model, codes }, signal });
    for (const scope of scopes) reply.scopes.push({ ...convertSpan(scope, id), cue: scope.cue && convertSpan(scope.cue, id) });
    for (const mention of mentions) reply.mentions.push(convertSpan(mention, id));
  }
  return reply;
}

async function sendRequest(path, { json, body = JSON.stringify(json), headers, signal, key } = {}) {
  key ??= sessionStorage.getItem(KEY_STORAGE_NAME);
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), TIMEOUT_MS);
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { ...(json && { "content-type": "application/json" }), ...(key && { authorization: `Bearer ${key}` }), ...headers },
    body,
    signal: AbortSignal.any([timeout.signal, signal].filter(Boolean)),
  }).catch(() => null);
  // A proxy may answer with something other than JSON.
  const reply = await response?.json().catch(() => null);
  clearTimeout(timer);
  signal?.throwIfAborted();
  if (timeout.signal.aborted) throw new PageError("timeout");
  if (!response) throw new PageError("unreachable");
  if (response.ok && reply) return reply;
  if (reply?.error?.includes("model's language")) throw new PageError("wrongLanguage", reply.error);
  throw new PageError(CAUSE_BY_STATUS[response.status] ?? "failed", reply?.error);
}
