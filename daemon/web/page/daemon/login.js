// Logs the page in with a one-time link, keeps its token, and opens WebSockets with that token.
//
// The token is kept in localStorage, which belongs to one port. A cookie would be sent to every
// port of this host.

/** @typedef {{ loginId: string, token: string }} Login */
/** @typedef {{ loginId: string, kind: "browser" | "device", methods?: string[] }} Rights */

/** The code with which the daemon closes the socket of a login that has ended. */
export const REVOKED = 4001;

const STORAGE_KEY = "agentd.login";
const LINK_PREFIX = "#login=";
const TIMEOUT_MS = 10_000;
const ADVICE = "Run `agentctl web` for a new link, or `agentctl web pair` for another device.";

/** The page needs a new link. The message tells the user how to get one. */
export class LoggedOut extends Error {}

/** The login of a browser that refuses to store anything. It lasts until the page is closed. */
let unstored = /** @type {Login | undefined} */ (undefined);

/** Trades the secret in the address for a token, if the address has one. */
export async function logIn() {
  if (!location.hash.startsWith(LINK_PREFIX)) return;
  const secret = location.hash.slice(LINK_PREFIX.length);
  history.replaceState(null, "", `${location.pathname}#/`);

  // A browser that is logged in keeps its login, so that its other tabs stay connected.
  const current = await provenLogin().catch(() => undefined);
  const response = await post("login", { secret, token: current?.login.token });
  if (response.ok) {
    const { loginId, token } = await response.json();
    store({ loginId, token });
  } else if (response.status !== 401) {
    throw new Error(await response.text());
  } else if (!current) {
    throw new LoggedOut(`This link was used already, or has expired. ${ADVICE}`);
  }
}

/**
 * Opens a WebSocket to the daemon. Any error but `LoggedOut` is worth another try.
 * @returns {Promise<{ socket: WebSocket, rights: Rights }>}
 */
export async function openSocket() {
  const { login, rights } = await provenLogin();
  const address = new URL("rpc", document.baseURI);
  address.protocol = address.protocol.replace("http", "ws");
  const socket = new WebSocket(address, ["agentd", `bearer.${login.token}`]);

  const timer = setTimeout(() => socket.close(), TIMEOUT_MS);
  await new Promise((resolve, reject) => {
    socket.addEventListener("open", resolve);
    socket.addEventListener("close", () => reject(new Error("The daemon does not answer.")));
  }).finally(() => clearTimeout(timer));
  return { socket, rights };
}

/** Revokes this browser's login, and forgets its token. */
export async function logOut() {
  const { loginId, token } = (await provenLogin()).login;
  const request = { jsonrpc: "2.0", id: 1, method: "web/revoke", params: { loginId } };
  await post("rpc", request, { authorization: `Bearer ${token}` });
  store(undefined);
}

/**
 * Whether a login may call a method.
 * @param {Rights} rights
 * @param {string} method
 */
export function may(rights, method) {
  return rights.methods?.includes(method) ?? true;
}

/**
 * Returns the stored login, once the server has proved that it knows the token's hash. While the
 * daemon is down, another user's program can listen on its port, and must not be sent the token.
 * @returns {Promise<{ login: Login, rights: Rights }>}
 */
async function provenLogin() {
  const login = stored();
  if (!login) throw new LoggedOut(`This browser is not logged in. ${ADVICE}`);

  const nonce = hex(crypto.getRandomValues(new Uint8Array(16)));
  const response = await post("login/check", { loginId: login.loginId, nonce });
  // Anybody can send this refusal, so it does not make the page forget its token.
  if (response.status === 401) throw new LoggedOut(`This browser was logged out. ${ADVICE}`);
  if (!response.ok) throw new Error(`The daemon does not answer (status ${response.status}).`);

  const { proof, kind, methods } = await response.json();
  if (proof !== (await expectedProof(login.token, nonce))) {
    throw new Error("Another program answers at the daemon's address.");
  }
  return { login, rights: { loginId: login.loginId, kind, methods } };
}

/**
 * @param {string} token
 * @param {string} nonce
 */
async function expectedProof(token, nonce) {
  const utf8 = new TextEncoder();
  const digest = hex(new Uint8Array(await crypto.subtle.digest("SHA-256", utf8.encode(token))));
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", utf8.encode(digest), algorithm, false, ["sign"]);
  return hex(new Uint8Array(await crypto.subtle.sign("HMAC", key, utf8.encode(nonce))));
}

/**
 * @param {string} path
 * @param {unknown} body
 * @param {Record<string, string>} [headers]
 */
function post(path, body, headers) {
  return fetch(path, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
}

/** @returns {Login | undefined} */
function stored() {
  try {
    return unstored ?? JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

/** @param {Login | undefined} login */
function store(login) {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(login ?? null));
    unstored = undefined;
  } catch {
    unstored = login;
  }
}

/** @param {Uint8Array} bytes */
function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
