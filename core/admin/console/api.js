// Calls of the admin API, and the token that they need. Paths are relative, so that a proxy may
// serve the console under a prefix.

const TOKEN_KEY = "moongate-token";
const PATIENCE = 8;

/** A refusal by the gateway, or with status 0 no answer at all. */
export class ApiError extends Error {
  /** @param {number} status @param {{code?: string, message: string, sent?: boolean}} body */
  constructor(status, body) {
    super(body.message);
    this.status = status;
    this.code = body.code;
    this.sent = body.sent;
  }
}

/** The token lasts as long as the tab. */
export const session = {
  token: () => sessionStorage.getItem(TOKEN_KEY),
  begin: (/** @type {string} */ token) => sessionStorage.setItem(TOKEN_KEY, token),
  end: () => sessionStorage.removeItem(TOKEN_KEY),
};

/**
 * An integer that a double would round stays as its digits, which `JSON.stringify` writes out.
 * Looking at each value is many times slower, so it is done only if there may be one.
 * @param {string} text
 */
export function parse(text) {
  if (!/(?:^|[:,[])\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value);
}

/** @param {string} id @param {string[]} rest */
export function devicePath(id, ...rest) {
  return "v1/devices/" + [id, ...rest].map(encodeURIComponent).join("/");
}

/** @param {string} path @param {Record<string, string | number | undefined>} query */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {number} seconds @returns {AbortSignal} */
function deadline(seconds) {
  return /** @type {any} */ (AbortSignal).timeout(Math.ceil(seconds * 1000));
}

/** @returns {never} */
function unanswered() {
  throw new ApiError(0, { message: "the gateway does not answer" });
}

/** @param {string} path @param {RequestInit} options */
async function open(path, options) {
  const headers = { Authorization: `Bearer ${session.token()}` };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(unanswered);
  if (response.ok) return response;
  // A proxy's own error page is no JSON.
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status,
    body?.code ? body : { message: `HTTP ${response.status} came in place of its answer` });
}

/** @param {string} path */
export async function getText(path) {
  const response = await open(path, { signal: deadline(PATIENCE) });
  return response.text().catch(unanswered);
}

/** @param {string} path */
export async function get(path) {
  return parse(await getText(path));
}

/**
 * @param {string} path
 * @param {string} body JSON as it was typed, so that no number in it is rounded.
 * @param {number} timeout The seconds that the gateway may take.
 */
export async function post(path, body, timeout) {
  const response = await open(path, { method: "POST", body, signal: deadline(timeout + PATIENCE) });
  return { status: response.status, value: parse(await response.text().catch(unanswered)) };
}

/**
 * Reads server-sent events until they end. `EventSource` cannot send the token.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(data: string[]) => void} receive Is called as each piece arrives, the first included.
 */
export async function stream(path, signal, receive) {
  const body = /** @type {ReadableStream} */ ((await open(path, { signal })).body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read().catch(unanswered)).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    receive(lines.filter((line) => line.startsWith("data: ")).map((line) => line.slice(6)));
  }
}
