// The backtest: how well risks foretold a log's own past, and which keys are at risk at its end.

import { card, empty, fitted, h, masthead, show, svg, table, tile } from "dom";
import { count, duration, figure, moment, percent, plural } from "format";
import { causes } from "incidents";
import { chance, riskName } from "keys";
import { legend, line, plot, steps } from "plot";

const HEIGHT = 260;
const [OURS, RULE] = ["tone-0", "tone-3"];
const share = (title) => ({ max: 1, title, format: (value) => `${Math.round(100 * value)}%` });
const dot = (cx, cy, r, tone, text) => svg("circle.dot", { cx, cy, r, class: tone }, svg("title", {}, text));
const score = (value) => (value === null ? "none" : value.toFixed(3));
const both = () => legend([["Foreshock", OURS], ["Warning labels", RULE]]);

/** `draw(axes)` gives what goes on the axes. */
function chart(title, aside, x, y, draw, note) {
  const drawing = fitted((width) => {
    const axes = plot({ width, height: HEIGHT, x, y });
    axes.root.append(...draw(axes).flat());
    return axes.root;
  });
  return card(title, aside, drawing, h("p.note", {}, note));
}

const FINDINGS = { better: "Better than a simple rule", worse: "Worse than a simple rule", "no different": "No different from a simple rule", "too few": "Too few failures to tell" };

function summary(result) {
  const { foreshock: ours, rule, base_rate: base, failures, verdict } = result;
  const caught = `Caught ${count(ours.caught)} of ${plural(failures, "failure")}, with ${plural(ours.false_callouts, "false call-out")}`;
  return h("div.summary.wordy", {},
    h("section.verdict.info", {}, h("h1", {}, `${FINDINGS[verdict.finding]}: ${riskName(result)}`),
      [verdict.sentence, `${caught}.`, ...result.notes].map((sentence) => h("p", {}, sentence))),
    h("div.tiles", {},
      tile("Average precision", score(ours.average_precision), `warning labels ${score(rule.average_precision)}, last failure ${score(result.recency.average_precision)}, past failures ${score(result.past_count.average_precision)}, base rate ${score(base.average_precision)}`),
      tile("Brier score", figure(ours.brier), `rule ${figure(rule.brier)}, base rate ${figure(base.brier)}; lower is better`),
      tile("Median lead", ours.median_lead === null ? "none" : duration(ours.median_lead), "from call-out to failure")));
}

function tradeOff({ thresholds, rule, failures, threshold }) {
  const most = Math.max(1, rule.false_callouts, ...thresholds.map((at) => at.false_callouts));
  const outcome = (at) => `${count(at.caught)} caught, ${count(at.false_callouts)} false`;
  return chart("Failures caught against false call-outs", both(),
    { max: 1.05 * most, title: "False call-outs", whole: true }, { max: Math.max(failures, 1), title: "Caught", whole: true },
    ({ x, y }) => [
      line(thresholds.map((at) => [x(at.false_callouts), y(at.caught)]), OURS),
      thresholds.map((at) => dot(x(at.false_callouts), y(at.caught), at.threshold === threshold ? 7 : 3.5, OURS, `At ${percent(at.threshold)}: ${outcome(at)}`)),
      dot(x(rule.false_callouts), y(rule.caught), 7, RULE, outcome(rule)),
    ],
    "Each dot is a threshold; the large one is in use. A call-out is false if no failure follows within the horizon.");
}

const calibration = (result) =>
  chart("Calibration", null, share("Risk given"), share("Came true"),
    ({ x, y }) => [
      line([[x(0), y(0)], [x(1), y(1)]], "guide"),
      result.calibration.map(({ p, observed, risks }) =>
        dot(x(p), y(observed), 2 + 1.3 * Math.log10(risks + 1), OURS, `${plural(risks, "risk")} near ${percent(p)}: ${percent(observed)} came true`)),
    ],
    "On the dashed line, a risk means what it says. Larger dots stand for more risks.");

const ranking = ({ precision_by_recall: curves, followed }) =>
  chart("Precision against recall", both(), share("Recall"), share("Precision"),
    ({ x, y }) => [
      line([[x(0), y(followed)], [x(1), y(followed)]], "guide"),
      [[curves.rule, RULE], [curves.foreshock, OURS]].filter(([points]) => points.length).map(([points, tone]) =>
        line(points.flatMap(([recall, precision], i) => [[x(points[i - 1]?.[0] ?? 0), y(precision)], [x(recall), y(precision)]]), tone)),
    ],
    "Average precision is the area under a line. The dashed one is chance.");

function leads({ foreshock: { leads: counts }, horizon }) {
  const [unit, name] = [[86400, "days"], [3600, "hours"], [60, "minutes"]].find(([size]) => horizon > 2 * size) ?? [1, "seconds"];
  return chart("Lead time", null, { max: horizon / unit, title: `From call-out to failure, in ${name}` },
    { max: Math.max(1, ...counts), title: "Failures caught", whole: true },
    ({ y, left, right, bottom }) => [steps(counts.map((n) => y(n)), left, right, bottom, OURS)],
    "How much time there was to act.");
}

function thresholdCard({ thresholds, threshold, threshold_by_origin: byTraining, failures }) {
  const inUse = (index) => thresholds[index].threshold === threshold;
  const rows = thresholds.map((at, index) => [
    [inUse(index) && h("span.badge.info", {}, "in use"), figure(at.threshold)],
    count(at.caught),
    count(at.false_callouts),
    at.median_lead !== null && duration(at.median_lead),
  ]);
  return card("Choosing --risk-threshold", `${plural(failures, "failure")} in all`,
    table(["#Threshold", `#Caught of ${count(failures)}`, "#False", "#Median lead"], rows, inUse),
    new Set(byTraining).size > 1 &&
      h("p.note", {}, `Each row holds for the whole time. The total above goes by a threshold that follows the risks. After each training its median was ${byTraining.map((each) => figure(each)).join(", ")}.`));
}

const atRiskCard = (result, data) =>
  card("At risk now", `as of ${moment(data.until, data.dated)}`,
    result.at_risk.length
      ? table(["Key", "Risk", "Because"], result.at_risk.slice(0, result.thresholds.length).map(({ key, p, because }) =>
          [h("span.key", {}, key), chance(p), h("div.chips", {}, causes(because, data.until))]))
      : empty("No key is live at the end of the log."),
    h("p.note", {}, "Every key is in at-risk.csv, beside this page."));

export function start(data) {
  const span = `${moment(data.origins[0], data.dated)} to ${moment(data.until, data.dated)}${data.dated ? " UTC" : ""}`;
  const main = h("main");
  document.body.append(masthead("Backtest", h("span.caption", {}, `${span} · ${plural(data.origins.length, "training")}`)), main);
  show(main, ...data.results.map((result) => [
    summary(result),
    h("div.columns", {}, atRiskCard(result, data), thresholdCard(result)),
    h("div.columns.even", {}, tradeOff(result), calibration(result)),
    h("div.columns.even", {}, ranking(result), leads(result)),
  ]));
}
