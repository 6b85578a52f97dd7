// Keys ranked by risk.

import { muteBadge } from "actions";
import { card, empty, h, table } from "dom";
import { asOf, count, duration, percent } from "format";
import { causes, keyLink, kindBadges } from "incidents";

export const chance = (p, className = p >= 0.5 ? "burst" : "risk") =>
  h(
    "span.chance",
    {},
    h("span.track", {}, h("i", { class: className, style: { width: `${100 * p}%` } })),
    h("b", {}, percent(p)),
  );

export const riskName = (risk) => `${risk.target} within ${duration(risk.horizon)}`;

/** Keys that have ended, or that stayed silent for good, are no longer counted. */
export const liveKeys = ({ state }) => (state === "finished" ? "live at the end" : "live");

export const keysView = {
  needs: ({ q }) => ({ keys: { q } }),
  search: "Find a key, or a kind of incident",
  draw(page, { q = "" }) {
    const { keys, matching, searched = Infinity } = page.keys;
    const when = ({ t }) => h("small.when", {}, asOf(t, page.status));
    const atRisk = keys.some((row) => row.risks?.length);
    const lacking = (text) => h("span.muted", {}, text);
    const riskCells = (risk) =>
      risk ? [chance(risk.p), [lacking(riskName(risk)), h("div.chips", {}, causes(risk.because, risk.t)), when(risk)]] : [lacking("not at hand"), null];
    const cells = ({ key, open, mutes, risks: [risk], forecast }) => [
      [keyLink(page, key), " ", mutes.map((mute) => muteBadge(mute, page.status))],
      ...(atRisk ? riskCells(risk) : []),
      open.length ? kindBadges(open) : lacking("none"),
      forecast?.next.length ? [forecast.next[0].label, lacking(` ${percent(forecast.next[0].p)}`), when(forecast)] : lacking("not at hand"),
    ];
    const rows = keys.map((row) => (row.leftOut ? [keyLink(page, row.key), lacking("not in this report")] : cells(row)));
    const unfound = q.trim() !== "" && !keys.length;
    return card(
      atRisk ? "Keys by risk" : "Keys",
      `${count(keys.length)} of ${q ? `${count(matching)} that match` : `${count(Math.max(matching, page.status.keys))} ${liveKeys(page.status)}`}`,
      rows.length
        ? table(["Key", ...(atRisk ? ["Risk", "Of"] : []), "Open incidents", "Likeliest next event"], rows)
        : empty("No key matches."),
      unfound &&
        h("p.note", {}, "Only live keys are listed. ", page.live && ["One that was retired opens by its exact name: ", keyLink(page, q.trim()), "."]),
      keys.some((row) => row.leftOut) &&
        h("p.note", {}, "The report has the figures of the keys that alert or are most at risk. `foreshock serve` shows any key's."),
      searched < page.status.keys && h("p.note", {}, `The report holds ${count(searched)} of the keys. \`foreshock serve\` finds any.`),
      !q && !atRisk && h("p.note", {}, "With --target and --horizon, keys are ranked by their risk of that event."),
    );
  },
};

