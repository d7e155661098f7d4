// The one connection to dsh: requests with replies, and updates that arrive unasked.

const [WRONG_TOKEN, SERVER_STOPPED] = [4401, 1012];
const RETRY_MS = 1000;

const handlers = new Map();
const waiting = new Map();
let socket;
let lastId = 0;
let wasAdmitted = false;
let ending = null; // Why the last connection that dsh answered ended.

export function on(type, handler) {
  handlers.set(type, [...(handlers.get(type) ?? []), handler]);
}

export function request(method, params = {}) {
  return new Promise((resolve, reject) => {
    if (!isConnected()) throw new Error("dsh is not connected, so nothing was sent.");
    waiting.set(++lastId, { resolve, reject });
    socket.send(JSON.stringify({ id: lastId, method, params }));
  });
}

export const isConnected = () => socket?.readyState === WebSocket.OPEN;

export function connect() {
  // Not a cookie, which the browser would also send to every other port of this machine.
  if (location.hash) sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  socket = new WebSocket(`ws://${location.host}/socket`);
  socket.onopen = () => {
    socket.send(sessionStorage.token ?? "");
    dispatch({ type: "connected" });
  };
  socket.onmessage = ({ data }) => {
    [wasAdmitted, ending] = [true, null];
    JSON.parse(data).forEach(dispatch);
  };
  socket.onclose = ({ code }) => {
    const refused = code === WRONG_TOKEN;
    ending ??= code === SERVER_STOPPED ? "dsh was stopped." : "The connection to dsh was lost.";
    const anew = wasAdmitted ? "dsh has started again. Open the new link that it printed." : "Open the link that dsh web printed.";
    const back = `Run dsh web again, and its link returns here. Add --port ${location.port} to keep what you type from now on.`;
    const why = refused ? anew : `${ending} ${back}`;
    for (const { reject } of waiting.values()) reject(new Error(refused ? why : ending));
    waiting.clear();
    dispatch({ type: "disconnected", why });
    if (refused) addEventListener("hashchange", connect, { once: true });
    else setTimeout(connect, RETRY_MS);
  };
}

function dispatch(update) {
  for (const handler of handlers.get(update.type) ?? []) handler(update);
}

on("reply", ({ id, result, error }) => {
  const { resolve, reject } = waiting.get(id);
  waiting.delete(id);
  if (error) reject(new Error(error));
  else resolve(result);
});
