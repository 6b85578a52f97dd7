// The report: the API's answers are in the page.

import { mount } from "app";
import { moment } from "format";

export function start(data) {
  const storyOf = (key, t) =>
    data.timelines.find(
      (story) => story.key === key && (t === undefined ? story.t === null : story.since <= t && t <= story.until),
    );
  const keysWith = (q) => data.keys.keys.filter((row) => row.key.toLowerCase().includes(q.toLowerCase()));
  mount({
    live: false,
    summary: data.summary,
    planted: data.planted,
    hasStory: (key, t) => storyOf(key, t) !== undefined,
    get(route, { name, t, q }) {
      if (route === "key") return storyOf(name, t);
      return route === "keys" && q ? { keys: keysWith(q), matching: keysWith(q).length } : data[route];
    },
    caption: ({ first, now, dated }) => [
      first === null ? "Report" : `Report · ${moment(first, dated)} to ${moment(now, dated)}`,
    ],
    failed: reportError,
  })();
}
