// The live page: it asks the API, and again every few seconds.

import { mount } from "app";
import { card, empty, h } from "dom";
import { moment, sentence } from "format";

const EVERY = 2000;
const PATIENCE = 60000;
const TOKEN = "foreshock token";

class Unauthorized extends Error {}
class Refused extends Error {}

let [serving, graph] = [null, null];

async function request(path, options = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`api/${path}`, {
    ...options,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE),
  }).catch(() => Promise.reject(new Error("the server does not answer")));
  if (response.status === 401) throw new Unauthorized("a valid token is required");
  const answer = await response.json().catch(() => ({ error: `the server answered with status ${response.status}` }));
  if (response.status === 404 && answer.error.startsWith("nothing is known")) return null;
  if (answer.error) throw new (response.status === 400 ? Refused : Error)(answer.error);
  return answer;
}

const post = (route, body) => request(route, { method: "POST", body: JSON.stringify(body) });

async function get(route, query) {
  // A model's graph never changes, and is the largest answer.
  if (route === "graph" && graph?.model === serving) return graph;
  const answer = await request(`${route}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined))}`);
  if (route === "models") serving = answer.serving;
  if (route === "graph") graph = answer;
  return answer;
}

const light = (className, text) => [h("i.light", { class: className }), text];

function caption({ state, now, dated, open }) {
  document.title = open && state !== "finished" ? `(${open}) Foreshock` : "Foreshock";
  const states = { finished: ["quiet", "Finished"], stopped: ["bad", "Stopped"], empty: ["warn", "Waiting"] };
  const [className, text] = states[state] ?? ["good", "Live"];
  return light(className, now === null ? text : `${text} · ${moment(now, dated)}${dated ? " UTC" : ""}`);
}

function signIn(refresh) {
  const input = h("input", {
    type: "password",
    autocomplete: "current-password",
    "aria-label": "Token",
    required: "",
    pattern: "\\s*[!-~]+\\s*",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN, input.value.trim());
    refresh();
  };
  return card(
    "This page needs a token",
    null,
    h("form", { onsubmit }, input, h("button", {}, "Open")),
    h("p.note", {}, "It is the value of FORESHOCK_SERVE_TOKEN on the server, and is kept until this tab closes."),
  );
}

function failed(error, frame) {
  if (error instanceof Refused)
    return frame.content.replaceChildren(card("This cannot be shown", null, empty(`${sentence(error.message)}. Go back to choose again.`)));
  const locked = error instanceof Unauthorized;
  const wrong = locked && sessionStorage.getItem(TOKEN) !== null;
  frame.caption.replaceChildren(...(locked ? [] : light("bad", "Not updating")));
  if (!locked) frame.notices.replaceChildren(h("p", {}, `Not updating: ${error.message}. Trying again.`));
  if (!locked && !frame.same) frame.content.replaceChildren(card("This view could not be loaded", null, empty("Trying again.")));
  if (locked) frame.content.classList.remove("outdated");
  if (wrong) frame.notices.replaceChildren(h("p", {}, "That token was not accepted."));
  if (wrong) sessionStorage.removeItem(TOKEN);
  if (locked && !frame.content.querySelector("[type=password]")) frame.content.replaceChildren(signIn(frame.refresh));
}

export async function start({ actions }) {
  const refresh = mount({ live: true, canAct: actions, hasStory: () => true, has: () => true, get, post, caption, failed });
  for (;;) {
    await refresh().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, EVERY));
  }
}
