// Acknowledging, dismissing and muting, and undoing each. They are offered only where the server has a token.

import { dialog, h, tell } from "dom";
import { moment } from "format";

const LENGTHS = [["1h", "an hour"], ["8h", "8 hours"], ["1d", "a day"], ["7d", "a week"]];
const DONE = { ack: "Acknowledged.", dismiss: "Dismissed.", mute: "Muted.", undo: "Undone." };

async function carryOut(page, route, ...bodies) {
  try {
    let answer;
    for (const body of bodies) answer = await page.post(route, body);
    tell("status", DONE[route], route !== "undo" && undoButton(page, [answer.action]));
  } catch (error) {
    tell("alert", `Not done: ${error.message}.`);
  }
  await page.refresh();
}

function button(page, text, id, act) {
  const onclick = async ({ currentTarget: pressed }) => {
    if (pressed.ariaBusy) return;
    pressed.ariaBusy = "true";
    await act().finally(() => (pressed.ariaBusy = null));
  };
  return page.canAct && h("button.plain", { "data-id": id, onclick }, text);
}

export const undoButton = (page, ids, text = "Undo") =>
  button(page, text, ids.join(), () => carryOut(page, "undo", ...ids.map((id) => ({ id }))));

/** Nothing is done until the dialog is confirmed. Its fields go into the body. */
async function ask(page, route, body, verb, title, explanation, ...fields) {
  const reason = h("label", {}, "Why", h("input", { name: "reason", maxlength: 1000, placeholder: "for whoever takes over" }));
  const given = await dialog(title, verb, h("p", {}, explanation), fields, reason);
  if (given) await carryOut(page, route, { ...body, ...given });
}

/** For an incident or a situation. An incident that is part of a situation is acknowledged with the whole of it. */
export function verdictControls(page, subject, open) {
  const { incident, situation, message, acknowledged_by: acknowledged, dismissed_by: dismissed } = subject;
  const id = incident ?? situation;
  const withPage = incident && situation;
  if (dismissed.length) return h("span.controls", {}, h("span.badge.quiet", {}, "dismissed"), undoButton(page, dismissed));
  const note = () => ask(page, "ack", { id }, "Save", "Say what is being done", message);
  const dismiss = () =>
    ask(page, "dismiss", { id }, "Dismiss", `Was this ${incident ? "incident" : "whole situation"} a false alarm?`,
      `${message} It ends, and its like will need more evidence from now on.`);
  return h("span.controls", {},
    acknowledged.length
      ? [h("span.badge.good", {}, withPage ? "acknowledged with its situation" : "acknowledged"), undoButton(page, acknowledged), !withPage && button(page, "Add a note…", id, note)]
      : open && button(page, withPage ? "Acknowledge its situation" : "Acknowledge", id, () => carryOut(page, "ack", { id })),
    button(page, "Dismiss…", id, dismiss));
}

const isWhole = (mute) => mute.stops_alerts && mute.label === "*" && mute.kind === "*";

/** Only a mute of all alerts reads plainly "muted". */
export function muteBadge(mute, { dated }) {
  const part = [mute.kind, mute.label].filter((name) => name !== "*").join(" of ");
  const title = `${mute.subject}, until ${moment(mute.until, dated)}${mute.reason && `: ${mute.reason}`}`;
  return h("span.badge.quiet", { title }, !mute.stops_alerts ? "not learned from" : part ? `only ${part} muted` : "muted");
}

/** For a key or a group, with the mutes that hold for it. `what` says in a sentence what a new one is of. */
export function muteControls(page, key, mutes, what) {
  const lasting = () => h("label", {}, "For", h("select", { name: "lasting" }, LENGTHS.map(([value, text]) => h("option", { value }, text))));
  const explanation = "Open incidents stay open. No new one fires meanwhile, and nothing is learned from that time.";
  return h("span.controls", {},
    mutes.map((mute) => {
      const wider = mute.key !== key && mute.key !== key.replace(/[*?[]/g, "[$&]");
      return [
        muteBadge(mute, page.status),
        h("small", {}, wider && `as part of ${mute.key}, `, `until ${moment(mute.until, page.status.dated)}`),
        undoButton(page, [mute.id], wider ? `Unmute all of ${mute.key}` : "Unmute"),
      ];
    }),
    !mutes.some(isWhole) && button(page, "Mute…", key, () => ask(page, "mute", { key }, "Mute", `Mute ${what}`, explanation, lasting())));
}
