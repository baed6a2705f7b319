// Show the state of the connection: the error banner, the API key dialog and the list of models.

import { PageError, listModels, saveKey } from "./api.js";
import { $, showDialog } from "./dom.js";
import { t } from "./language.js";

const RECONNECT_INTERVAL_MS = 3_000;
/** Errors whose cause has ended once the server lists its models. */
const CONNECTION_ERRORS = ["unreachable", "needsKey"];

export let servedModels = [];
let shownError = null;
let reconnectTimer;
let onModelsChanged;

export const findModel = (name) => servedModels.find(({ model }) => model.name === name);

export async function refreshModels() {
  const models = await listModels();
  if (CONNECTION_ERRORS.includes(shownError?.messageKey)) clearError();
  if (JSON.stringify(models) === JSON.stringify(servedModels)) return;
  servedModels = models;
  onModelsChanged();
}

/** Show `error`, with a button that calls `retry` if given. No dialog opens, since it would capture typing. */
export function showError(error, retry) {
  if (error.name === "AbortError") return;
  if (!(error instanceof PageError)) reportError(error);
  const { messageKey = "failed", message, subject = "" } = error;
  shownError = { messageKey, retry };
  $("error-subject").textContent = subject;
  $("error-title").dataset.t = messageKey;
  $("error-title").textContent = t(messageKey);
  $("error-detail").textContent = message;
  $("error-details").hidden = !message;
  $("error-details").open = document.documentElement.lang === "en";
  $("enter-key").hidden = messageKey !== "needsKey";
  $("retry").hidden = !retry || messageKey === "needsKey";
  $("error").hidden = false;
  if (messageKey === "unreachable") scheduleReconnect();
}

export function clearError() {
  shownError = null;
  clearTimeout(reconnectTimer);
  $("error").hidden = true;
}

/** Clear an error of the last action, which the coder's next action makes obsolete. */
export function clearActionError() {
  if (!CONNECTION_ERRORS.includes(shownError?.messageKey)) clearError();
}

function scheduleReconnect() {
  clearTimeout(reconnectTimer);
  reconnectTimer = setTimeout(() => refreshModels().catch(() => shownError && scheduleReconnect()), RECONNECT_INTERVAL_MS);
}

async function promptForKey() {
  $("key-error").hidden = true;
  const isSaved = (await showDialog($("key-dialog"))) === "saved";
  $("key").value = "";
  if (!isSaved) return;
  const retry = shownError?.messageKey === "needsKey" && shownError.retry;
  await connect();
  if (retry && retry !== connect) retry();
}

async function submitKey(event) {
  if (event.submitter?.value !== "save") return;
  event.preventDefault();
  try {
    await saveKey($("key").value.trim());
    $("key-dialog").close("saved");
  } catch ({ messageKey }) {
    $("key-error").textContent = t(messageKey === "needsKey" ? "keyWrong" : messageKey);
    $("key-error").hidden = false;
    $("key").select();
  }
}

const connect = () => refreshModels().catch((error) => showError(error, connect));

/** Load the models, and keep them current. `isIdle` returns whether the coder has not yet typed. */
export async function initializeConnection(handlers) {
  ({ onModelsChanged } = handlers);
  $("retry").addEventListener("click", () => shownError.retry());
  $("dismiss").addEventListener("click", clearError);
  $("key-dialog").addEventListener("submit", submitKey);
  for (const id of ["open-key", "enter-key"]) $(id).addEventListener("click", promptForKey);
  // A failure is reported by the next request that the coder makes.
  for (const target of [window, $("model")]) target.addEventListener("focus", () => refreshModels().catch(() => {}));
  await connect();
  if (shownError?.messageKey === "needsKey" && handlers.isIdle()) promptForKey();
}
