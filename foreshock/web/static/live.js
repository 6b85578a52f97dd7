// The live page: it asks the API, and again every few seconds.

import { mount } from "app";
import { card, h } from "dom";
import { moment } from "format";

const EVERY = 2000;
const PATIENCE = 60000;
const TOKEN = "foreshock token";

class Unauthorized extends Error {}

let [serving, graph] = [null, null];

async function get(route, query) {
  // A model's graph never changes, and is the largest answer.
  if (route === "graph" && graph?.model === serving) return graph;
  const token = sessionStorage.getItem(TOKEN);
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
  const response = await fetch(`api/${route}?${parameters}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE),
  }).catch(() => Promise.reject(new Error("the server does not answer")));
  if (response.status === 401) throw new Unauthorized();
  if (response.status === 404 && route === "key") return null;
  const answer = await response.json().catch(() => ({ error: `the server answered with status ${response.status}` }));
  if (answer.error) throw new Error(answer.error);
  if (route === "models") serving = answer.serving;
  if (route === "graph") graph = answer;
  return answer;
}

const light = (className, text) => [h("i.light", { class: className }), text];

function caption({ state, now, dated, shards, open }) {
  document.title = open && state !== "finished" ? `(${open}) Foreshock` : "Foreshock";
  const [className, text] =
    state === "finished"
      ? ["quiet", "Finished"]
      : shards.some((shard) => !shard.stale)
        ? ["good", "Live"]
        : ["warn", "Waiting"];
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
  const locked = error instanceof Unauthorized;
  const wrong = locked && sessionStorage.getItem(TOKEN) !== null;
  frame.caption.replaceChildren(...(locked ? [] : light("bad", "Not updating")));
  if (!locked) frame.notices.replaceChildren(h("p", {}, `Not updating: ${error.message}. Trying again.`));
  if (wrong) frame.notices.replaceChildren(h("p", {}, "That token was not accepted."));
  if (wrong) sessionStorage.removeItem(TOKEN);
  if (locked && !frame.content.querySelector("form")) frame.content.replaceChildren(signIn(frame.refresh));
}

export async function start() {
  const refresh = mount({ live: true, hasStory: () => true, get, caption, failed });
  for (;;) {
    await refresh().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, EVERY));
  }
}
