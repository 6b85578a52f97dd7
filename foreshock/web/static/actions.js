// Acknowledging, dismissing and muting. They are offered only where the server has a token.

import { h } from "dom";

const MUTES = [["1h", "an hour"], ["8h", "8 hours"], ["1d", "a day"], ["7d", "a week"]];

async function carryOut(page, control, route, body) {
  control.disabled = true;
  try {
    await page.post(route, body);
    await page.refresh();
  } catch (error) {
    control.disabled = false;
    control.parentElement.querySelector(".missed")?.remove();
    control.after(h("b.missed", { role: "alert" }, `Not done: ${error.message}`));
  }
}

/** For an incident or a situation. A situation is dismissed through its `incidents`. */
export function verdictControls(page, id, open, incidents = [id]) {
  const said = (ids, dismissal) => page.mutes.mutes.some((mute) => ids.includes(mute.about) && (mute.below !== null) === dismissal);
  const button = (text, route, question) =>
    page.actions &&
    h("button.plain", { "data-id": id, onclick: ({ target }) => (!question || confirm(question)) && carryOut(page, target, route, { id }) }, text);
  if (said(incidents, true)) return h("span.badge.quiet", {}, "dismissed");
  return h("span.controls", {},
    said([id], false) ? h("span.badge.good", {}, "acknowledged") : open && button("Acknowledge", "ack"),
    button("Dismiss", "dismiss", "Was it a false alarm? Its like will need more evidence from now on."));
}

/** For a key or a group. */
export function muteControl(page, key) {
  const { now } = page.status;
  const literal = key.replace(/[*?[]/g, "[$&]");
  if (page.mutes.mutes.some((mute) => mute.key === literal && !mute.about && now < mute.start + mute.length))
    return h("span.badge.quiet", {}, "muted");
  const onchange = ({ target }) => carryOut(page, target, "mute", { key, lasting: target.value });
  return (
    page.actions &&
    h("span.controls", {},
      h("select", { "aria-label": "Mute", onchange },
        h("option", { value: "", disabled: "", selected: "" }, "Mute for…"),
        MUTES.map(([value, text]) => h("option", { value }, text))))
  );
}
