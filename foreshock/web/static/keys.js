// Keys ranked by risk.

import { card, empty, h, table } from "dom";
import { asOf, count, duration, percent } from "format";
import { causes, keyLink, kindBadge } from "incidents";

export const chance = (p, className = p >= 0.5 ? "burst" : "risk") =>
  h(
    "span.chance",
    {},
    h("span.track", {}, h("i", { class: className, style: { width: `${100 * p}%` } })),
    h("b", {}, percent(p)),
  );

export const riskName = (risk) => `${risk.target} within ${duration(risk.horizon)}`;

export const keysView = {
  needs: ({ q }) => ({ keys: { q } }),
  search: "Find a key",
  draw(page, { q = "" }) {
    const { keys, matching, searched = Infinity } = page.keys;
    const when = ({ t }) => h("small.when", {}, asOf(t, page.status));
    const atRisk = keys.some((row) => row.risks.length);
    const rows = keys.map(({ key, open, risks: [risk], forecast }) => [
      keyLink(page, key),
      ...(atRisk
        ? [
            risk && chance(risk.p),
            risk && [h("span.muted", {}, riskName(risk)), h("div.chips", {}, causes(risk.because, risk.t)), when(risk)],
          ]
        : []),
      open.map(kindBadge),
      forecast?.next.length > 0 && [forecast.next[0].label, h("span.muted", {}, ` ${percent(forecast.next[0].p)}`), when(forecast)],
    ]);
    const exact = page.live && q.trim() && !keys.length;
    return card(
      atRisk ? "Keys by risk" : "Keys",
      `${count(keys.length)} of ${count(q ? matching : Math.max(matching, page.status.keys))}`,
      rows.length
        ? table(["Key", ...(atRisk ? ["Risk", "Of"] : []), "Open incidents", "Likeliest next event"], rows)
        : empty("No key matches."),
      exact &&
        h("p.note", {}, "Only live keys are listed. One that was retired opens by its exact name: ", keyLink(page, q.trim()), "."),
      searched < page.status.keys && h("p.note", {}, `The report holds ${count(searched)} of the keys. \`foreshock serve\` finds any.`),
      !q && !atRisk && h("p.note", {}, "With --target and --horizon, keys are ranked by their risk of that event."),
    );
  },
};

