// The first view: is anything wrong, and where?

import { address, card, empty, h, table, tile } from "dom";
import { asOf, compact, count, duration, moment, plural, rateUnit, sentence } from "format";
import { graphCard } from "graph";
import { firedInAll, incidentList, keyLink, kindBadge, kindName, latestFirst, strongestFirst } from "incidents";
import { chance, liveKeys, riskName } from "keys";
import { budgetTile, situationList } from "situations";
import { timelineCard } from "timeline";

const ROWS = 6;

const byKind = (counts) =>
  Object.entries(counts)
    .map(([kind, n]) => `${count(n)} ${kindName(kind)}`)
    .join(", ");
const banner = (className, headline, detail) =>
  h("section.verdict", { class: className }, h("h1", {}, headline), h("p", {}, detail));

function verdict({ status, incidents, situations, planted }) {
  const span = status.now - status.first;
  const fired = firedInAll(status);
  if (planted?.length) {
    const caught = planted.filter((plant) => plant.caught_after !== null).length;
    return banner(
      "info",
      `Caught ${caught} of ${planted.length} planted incidents`,
      `This fleet is simulated. Foreshock was not told what was planted, and raised ${plural(fired, "incident")} in all.`,
    );
  }
  if (status.state === "finished") {
    return banner(
      "info",
      `${plural(fired, "incident")} in ${duration(span)} of events`,
      fired ? `${byKind(status.fired)}.` : "Nothing unusual was found.",
    );
  }
  if (status.state === "stopped")
    return banner("warn", "Stopped", `Nothing is being watched. ${plural(status.open, "incident was", "incidents were")} open when it stopped.`);
  if (situations.open.length) {
    const [worst] = situations.open;
    return banner(worst.severity, plural(situations.open.length, "open situation"), worst.message);
  }
  if (status.open) {
    const kinds = {};
    for (const { kind } of incidents.open) kinds[kind] = (kinds[kind] ?? 0) + 1;
    const keys = new Set(incidents.open.map((incident) => incident.key).filter(Boolean)).size;
    const whole = incidents.open.length === status.open;
    return banner(
      "warn",
      plural(status.open, "open incident"),
      `${whole ? `${byKind(kinds)}${keys ? `, on ${plural(keys, "key")}` : ""}.` : "The strongest are below."} No page is open.`,
    );
  }
  if (status.state === "warming") {
    const seen = status.events
      ? `${plural(status.events, "event")} over ${duration(span)} so far`
      : "No event has come yet";
    return banner(
      "warn",
      "Warming up",
      `${seen}. Alerts begin when the first model is trained${status.warmup ? `; the warm-up is ${status.warmup}` : ""}.`,
    );
  }
  if (status.missing.length || status.shards.some((shard) => shard.stale)) {
    return banner(
      "warn",
      "No open incidents are known",
      "Part of the pipeline is not reporting, so some may be missed.",
    );
  }
  return banner("good", "No open incidents", `Watching ${plural(status.keys, "key")}.`);
}

function tiles({ status, models, situations, summary }) {
  const serving = models.versions[models.serving];
  const waits = status.shards.some((shard) => shard.model && shard.model !== models.serving);
  const [seconds, unit] = rateUnit(status.rate || 1);
  const running = !["finished", "stopped"].includes(status.state);
  return h(
    "div.tiles",
    {},
    tile(
      "Events",
      compact(status.events),
      running ? `${compact(status.rate * seconds)} per ${unit}` : `${plural(status.rejected, "row")} rejected`,
    ),
    summary?.keys > status.keys
      ? tile("Keys", count(summary.keys), `${count(status.keys)} ${liveKeys(status)}, ${plural(summary.labels, "label")}`)
      : tile(summary ? "Keys" : "Live keys", count(status.keys), serving && plural(summary?.labels ?? serving.labels, "label")),
    budgetTile(situations),
    tile("Model", serving?.name ?? "none yet", [models.serving, waits && ", not yet in use"]),
  );
}

function plantedCard(page) {
  const rows = page.planted.map(({ key, what, kind, t, caught_after: delay }) => [
    keyLink(page, key, t + (delay ?? 0)),
    what,
    moment(t),
    delay !== null && kindBadge(kind),
    delay === null
      ? h("b.missed", {}, "✗ missed")
      : h("b.caught", {}, delay < 1 ? "✓ at once" : `✓ after ${duration(delay)}`),
  ]);
  return card("Planted incidents", "simulated", table(["Key", "What was planted", "When", "Alert", "Caught"], rows));
}

function riskCard(page) {
  const ranked = page.keys.keys.filter((row) => row.risks?.length).slice(0, ROWS);
  const names = new Set(ranked.map((row) => riskName(row.risks[0])));
  const rows = ranked.map(({ key, risks: [risk] }) => [
    [keyLink(page, key), names.size > 1 && h("span.muted", {}, ` ${riskName(risk)}`)],
    chance(risk.p),
  ]);
  return (
    rows.length > 0 &&
    card(
      page.status.state === "finished" ? "Most at risk at the end" : "Most at risk",
      h("a", { href: address("keys") }, "All keys"),
      table(["Key", names.size > 1 ? "Risk" : `Risk of ${[...names][0]}`], rows),
      h("p.note", {}, sentence(asOf(ranked[0].risks[0].t, page.status))),
    )
  );
}

function situationCard(page) {
  const { open, resolved } = page.situations;
  const [title, situations] =
    page.status.state === "finished"
      ? [resolved.length >= 100 ? "Widest of the latest situations" : "Widest situations", [...open, ...resolved].filter((each) => !each.joined).sort((a, b) => b.size - a.size).slice(0, 3)]
      : ["Open situations", open.slice(0, ROWS)];
  return situations.length > 0 && card(title, h("a", { href: address("situations") }, "All situations"), situationList(page, situations));
}

function incidentCard(page) {
  const { open, resolved } = page.incidents;
  const [title, incidents] =
    page.status.state === "finished"
      ? ["Top alerts", strongestFirst([...open, ...resolved])]
      : open.length
        ? ["Open incidents", open]
        : ["Latest incidents", latestFirst(resolved)];
  return card(
    title,
    h("a", { href: address("incidents") }, "All incidents"),
    incidents.length ? incidentList(page, incidents.slice(0, ROWS)) : empty("No incidents."),
  );
}

export const overviewView = {
  needs: () => ({ situations: {}, incidents: {}, keys: {}, graph: {} }),
  draw(page, { range }) {
    const [risks, timeline, { state, open }] = [riskCard(page), timelineCard(page, range), page.status];
    const learned = state !== "warming";
    const urgent =
      (learned || open) && (risks ? h("div.columns.level", {}, incidentCard(page), risks) : incidentCard(page));
    return [
      h("div.summary", {}, verdict(page), tiles(page)),
      situationCard(page),
      page.planted?.length && plantedCard(page),
      ...(state === "finished" ? [timeline, urgent] : [urgent, timeline]),
      learned && graphCard(page.graph),
    ];
  },
};
