// Keeps a connection to the daemon, and makes calls and subscriptions outlast its breaks.

import { batch, effect, signal } from "../vendor/vendor.js";
import { rights } from "./access.js";
import { hasCode, Link, NO_CONNECTION, RpcError } from "./link.js";
import { LoggedOut, logIn, openSocket } from "./login.js";

/** The waits before the tries to connect. The last one repeats. */
const RETRY_MS = [0, 250, 500, 1000, 2000, 4000];
/** How long a try to connect may take, and how long a call waits for a connection. */
const CONNECT_MS = 15_000;
/** How often a connection is tested, and how long it then has to answer. */
const HEARTBEAT_MS = 12_000;
/** After a sleep the connection is probably dead, so it gets less time. */
const WAKE_MS = 3000;
/** Events that arrive within this time are handed on together. */
const BATCH_MS = 25;

export const status = signal(/** @type {"connecting" | "open" | "lost" | "refused"} */ ("connecting"));
/** Why the status is `refused`. */
export const refusal = signal("");
/** Rises with each new connection. */
export const epoch = signal(0);

const link = signal(/** @type {Link | undefined} */ (undefined));
let failures = 0;
let isConnecting = false;
let retryTimer = 0;
/** The version of the daemon that served this page. @type {string | undefined} */
let version;

export function start() {
  connect();
  setInterval(() => test(HEARTBEAT_MS), HEARTBEAT_MS);
  const wake = () => document.hidden || (link.value ? test(WAKE_MS) : connect());
  document.addEventListener("visibilitychange", wake);
  for (const name of ["online", "pageshow", "focus"]) addEventListener(name, wake);
  // A one-time link that is opened in this tab changes only the fragment, and loads no new page.
  addEventListener("hashchange", () => location.hash.startsWith("#login=") && location.reload());
}

/** Connects now, unless there is a connection or a try under way. */
export async function connect() {
  if (link.value || isConnecting) return;
  clearTimeout(retryTimer);
  isConnecting = true;
  try {
    await logIn();
    adopt(await openInTime());
  } catch (error) {
    if (error instanceof LoggedOut) {
      refusal.value ||= error.message;
      status.value = "refused";
    } else {
      retry();
    }
  } finally {
    isConnecting = false;
  }
}

/**
 * Calls a method. A call with an `idempotencyKey` is sent again if the connection breaks.
 * @template {keyof Api.Params} Method
 * @param {Method} method
 * @param {Api.Params[Method]} params
 * @returns {Promise<Api.Results[Method]>}
 */
export async function call(method, params) {
  const first = await nextLink();
  try {
    return await first.request(method, params);
  } catch (error) {
    if (!hasCode(error, NO_CONNECTION) || !("idempotencyKey" in params)) throw error;
    return (await nextLink()).request(method, params);
  }
}

/**
 * Reads every page of a list.
 * @template {keyof Api.Params} Method
 * @template {keyof Api.Results[Method]} Key
 * @param {Method} method
 * @param {Api.Params[Method]} params
 * @param {Key} key The field of the result that holds the items.
 * @returns {Promise<Api.Results[Method][Key]>}
 */
export async function listAll(method, params, key) {
  /** @type {any} */
  const items = [];
  let cursor;
  do {
    /** @type {any} */
    const page = await call(method, { ...params, cursor });
    items.push(...page[key]);
    cursor = page.nextCursor;
  } while (cursor);
  return items;
}

/**
 * Follows a stream on every connection, each time from the last stored event that has arrived.
 * `onEvents` also gets a batch, which may be empty, whenever the subscription has been made.
 * @template {"session/subscribe" | "task/subscribe" | "daemon/subscribe"} Method
 * @param {Method} method
 * @param {Api.Params[Method]} params
 * @param {(events: Api.Event[]) => void} onEvents
 * @param {(error: Error) => void} [onError]
 * @returns {() => void} Stops following.
 */
export function follow(method, params, onEvents, onError) {
  /** The params of the next subscription. The daemon's own stream has no cursor. @type {object} */
  let next = params;
  /** @type {Api.Event[]} */
  const arrived = [];
  let timer = 0;
  const deliver = () => {
    timer ||= setTimeout(() => {
      timer = 0;
      onEvents(arrived.splice(0));
    }, BATCH_MS);
  };

  /** @param {Link} current */
  const subscribe = (current) => {
    const subscribed = current.request(method, next).then((/** @type {string} */ id) => {
      if (isStopped) return id;
      current.listeners.set(id, ({ result: event }) => {
        // The daemon has ended the subscription. A new connection renews it, or learns the reason.
        if (!event) return current.close();
        if (event.seq && method !== "daemon/subscribe") next = { ...params, after: event.seq };
        arrived.push(event);
        if (!isStopped) deliver();
      });
      deliver();
      return id;
    });
    subscribed.catch((error) => isStopped || hasCode(error, NO_CONNECTION) || onError?.(error));
    const unsubscribe = (/** @type {string} */ id) => {
      current.listeners.delete(id);
      return current.request(method.replace("/", "/un"), [id]);
    };
    // A subscription that was refused, or whose link has closed, is over already.
    return () => void subscribed.then(unsubscribe).catch(() => {});
  };

  let isStopped = false;
  const stop = effect(() => link.value && subscribe(link.value));
  return () => {
    isStopped = true;
    clearTimeout(timer);
    stop();
  };
}

/** A new idempotency key. */
export function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** @returns {ReturnType<typeof openSocket>} */
function openInTime() {
  const opening = openSocket();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new Error("The daemon did not answer in time."));
      opening.then((late) => late.socket.close(), reject);
    }, CONNECT_MS);
    opening.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** @param {Awaited<ReturnType<typeof openSocket>>} opened */
function adopt(opened) {
  const since = Date.now();
  const current = new Link(opened.socket, () => {
    link.value = undefined;
    // A connection that breaks at once counts as a failure, so that the tries slow down.
    if (Date.now() - since > CONNECT_MS) failures = 0;
    retry();
  });
  batch(() => {
    rights.value = opened.rights;
    refusal.value = "";
    link.value = current;
    status.value = "open";
    epoch.value += 1;
  });
  test(HEARTBEAT_MS);
}

function retry() {
  if (status.value !== "refused") status.value = "lost";
  retryTimer = setTimeout(connect, RETRY_MS[Math.min(failures++, RETRY_MS.length - 1)]);
}

/**
 * Closes the link if nothing arrives on it in time. Loads the page anew if the daemon was upgraded.
 * @param {number} patienceMs
 */
function test(patienceMs) {
  const current = link.value;
  if (!current) return;
  const before = current.received;
  setTimeout(() => current.received === before && current.close(), patienceMs);
  current.request("daemon/info", {}).then(
    (/** @type {Api.Info} */ info) => {
      version ??= info.version;
      if (version !== info.version) location.reload();
    },
    // Even an error shows that the link is alive, and a closed link is being replaced.
    () => {},
  );
}

/** @returns {Promise<Link>} */
function nextLink() {
  const current = link.peek();
  if (current) return Promise.resolve(current);
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      stop();
      reject(new RpcError(NO_CONNECTION, "The daemon cannot be reached."));
    }, CONNECT_MS);
    const stop = link.subscribe((opened) => {
      if (!opened) return;
      clearTimeout(timer);
      stop();
      resolve(opened);
    });
  });
}
