// Model versions with the gate's decisions, and the health of the pipeline.

import { address, card, cutNote, empty, h, table, tile } from "dom";
import { bytes, count, duration, figure, moment, plural, sentence } from "format";

const OUTCOMES = { promoted: "good", refused: "quiet", failed: "bad" };

function graphChanges(changes) {
  const chips = (edges, sign) => [
    edges.slice(0, 4).map(([cause, effect]) => h("span.chip", {}, `${sign} ${cause} → ${effect}`)),
    edges.length > 4 && h("span.chip", {}, `${sign} ${count(edges.length - 4)} more`),
  ];
  return changes && h("div.chips", {}, chips(changes.added, "+"), chips(changes.removed, "−"));
}

export const modelsView = {
  needs: () => ({}),
  draw({ models: { changes, attempts, versions }, status: { dated, shards, state } }) {
    const at = (t) => t !== null && moment(t, dated);
    const inUse = changes.findIndex((change) => shards.some((shard) => shard.model === change.version));
    const kind = (id) => versions[id].name + (versions[id].neural_forecasts ? ", with neural forecasts" : "");
    const version = (id) => id && [h("code", {}, id), h("span.muted", {}, ` ${kind(id)}`)];
    const served = changes.map((change, index) => {
      const { events, labels, until, log_likelihood: fit } = versions[change.version];
      const badges = [
        index === 0 && h("span.badge.good", {}, "serving"),
        index === 0 && inUse !== 0 && h("span.badge.warn", {}, "not yet in use"),
        index > 0 && index === inUse && h("span.badge.quiet", {}, ["finished", "stopped"].includes(state) ? "used last" : "still in use"),
        index === 0 && change.held && h("span.badge.warn", {}, "held"),
      ];
      return [
        version(change.version),
        badges,
        h("span", { title: `Chosen at ${moment(Date.parse(change.at) / 1000)} UTC, by the wall clock` }, change.reason),
        at(change.since),
        change.since !== null && at(changes.slice(0, index).findLast((later) => later.since !== null)?.since ?? null),
        moment(until, dated),
        count(events),
        count(labels),
        fit.toFixed(3),
      ];
    });
    // Where a challenger lost, the champion may go on as a new version with newer risks. No gate has passed that one.
    const isRenewal = ({ outcome, version }) =>
      outcome === "promoted" && !versions[version].passed && !changes.some((change) => change.serial === 1 && change.version === version);
    const tried = attempts.map((attempt) => [
      moment(attempt.until, dated),
      attempt.trigger,
      ...(isRenewal(attempt)
        ? [h("span.badge.quiet", {}, versions[attempt.version].neural_forecasts ? "renewed" : "refused"), [version(attempt.version), h("small.when", {}, "the champion, renewed")]]
        : [h("span.badge", { class: OUTCOMES[attempt.outcome] }, attempt.outcome), version(attempt.version)]),
      [attempt.detail, graphChanges(versions[attempt.version]?.graph_changes)],
    ]);
    return [
      card(
        "Models that served",
        `latest first, by the log's ${dated ? "time (UTC)" : "own clock"}`,
        served.length
          ? table(["Version", "", "Why", "From", "Until", "Learned up to", "#Events", "#Labels", "#Held-out log-likelihood"], served)
          : empty("None yet. The first is trained when the warm-up ends."),
      ),
      card(
        "Retraining",
        "a challenger serves only if it beats the champion by more than noise",
        tried.length
          ? table(["Events up to", "Trigger", "Challenger", "Version", "The gate's decision"], tried)
          : empty("No retraining so far. See --retrain-every."),
      ),
    ];
  },
};

/** What is wrong with the pipeline itself, in sentences. */
export function troubles({ status, models }) {
  const stale = status.shards.filter((shard) => shard.stale && !shard.stopped);
  const of = (some) =>
    status.shards.length + status.missing.length > 1
      ? `${count(some.length)} of ${status.shards.length + status.missing.length} shards`
      : "the pipeline";
  const failure = models.attempts[0]?.outcome === "failed" && models.attempts[0];
  return [
    stale.length &&
      `No word from ${of(stale)} for ${duration(Math.min(...stale.map((shard) => shard.age)))}: what is shown may be out of date.`,
    status.missing.length && `No word yet from ${of(status.missing)}.`,
    failure && `The latest training failed: ${failure.detail}`,
  ].filter(Boolean);
}

function dataCards({ data: { rejected, late, late_keys: lateKeys, clocks }, status }) {
  const span = (row) => [moment(row.first, status.dated), moment(row.last, status.dated)];
  const tall = (...contents) => h("div.tall", {}, table(...contents));
  return [
    clocks.length > 0 &&
      card("Wrong clocks", "told by the lines around their own; the offset is taken off",
        tall(["Key", "Its clock is", "From", "Last seen so"], clocks.map((row) =>
          [row.key, `${duration(Math.abs(row.offset))} ${row.offset > 0 ? "fast" : "slow"}`, ...span(row)])),
        cutNote(clocks.length, status.wrong_clocks, "The log names them all.")),
    card("Rejected rows", "latest first; the rejected records hold the rows themselves",
      rejected.length ? tall(["Source", "#Position", "Reason"], rejected.map((row) => [row.source, row.position, row.reason])) : empty(status.rejected ? "None at hand." : "None."),
      cutNote(rejected.length, status.rejected, "The rejected records have them all.")),
    lateKeys.length > 0 &&
      card("Keys with late events", "latest first",
        tall(["Key", "#Events", "#Late by up to", "From", "Until"], lateKeys.map((row) =>
          [row.key, count(row.events), duration(row.behind), ...span(row)]))),
    card("Late events", "latest first",
      late.length ? tall(["Key", "Label", "Time", "#Late by"], late.map((row) => [row.key, row.label, moment(row.t, status.dated), duration(row.behind)])) : empty(status.late ? "None at hand." : "None."),
      cutNote(late.length, status.late, "A longer --lateness would wait for such events.")),
  ];
}

export const healthView = {
  needs: () => ({ data: {} }),
  draw(page) {
    const { status } = page;
    const state = (shard) =>
      shard.stopped
        ? ["bad", "stopped"]
        : shard.stale
        ? ["bad", "not reporting"]
        : shard.age === null
          ? ["quiet", "finished"]
          : shard.model
            ? ["good", "running"]
            : ["warn", "warming"];
    const badge = ([className, text]) => h("span.badge", { class: className }, text);
    const rows = status.shards.map((shard) => [
      shard.shard,
      badge(state(shard)),
      shard.model && h("code", {}, shard.model),
      shard.watermark !== null && moment(shard.watermark, status.dated),
      status.dated &&
        shard.watermark !== null &&
        shard.age !== null &&
        duration(Math.max(Date.now() / 1000 - shard.watermark, 0)),
      count(shard.events),
      shard.age !== null && figure(shard.rate),
      count(shard.late),
      count(shard.keys),
      bytes(shard.bytes),
      shard.age !== null && `${duration(Math.round(shard.age))} ago`,
    ]);
    rows.push(...status.missing.map((shard) => [shard, badge(["bad", "never reported"])]));
    return [
      h(
        "div.tiles",
        {},
        tile("Rejected rows", count(status.rejected), "unreadable; kept with the reason"),
        tile("Late events", count(status.late), "scored only if in order for their key"),
        status.missed_files + status.missed_bytes > 0 &&
          tile("Missed", bytes(status.missed_bytes), `at least; ${plural(status.missed_files, "file")} went unfinished`),
        status.dropped_datagrams > 0 && tile("Dropped over UDP", count(status.dropped_datagrams), "no room; TCP would wait"),
        tile("Muted incidents", count(status.muted), h("a", { href: address("actions") }, "raised no alert")),
        tile("Keys dropped", count(status.evicted), "to make room; see --max-keys"),
      ),
      card(
        sentence(plural(rows.length, "shard")),
        null,
        table(
          [
            "Shard",
            "State",
            "Model",
            "Processed up to",
            "#Behind now",
            "#Events",
            "#Per second",
            "#Late",
            "#Live keys",
            "#Key state",
            "#Heard from",
          ],
          rows,
        ),
      ),
      ...dataCards(page),
    ];
  },
};
