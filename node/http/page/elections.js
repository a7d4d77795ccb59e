// Who may win the cluster's next election, and its latest ones, newest first.
import { outOfSync } from "./cluster.js";
import { html } from "./dom.js";
import * as format from "./format.js";

const MOST_ELECTIONS = 5;

// The one time on the page that is not an age, since only the deciding node's clock saw it.
const time = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function standing(failover) {
  const loss = failover.max_loss_ms ? `at most ${format.duration(failover.max_loss_ms)} of` : "no";
  const groups = [
    ["In sync", failover.in_sync, `A failover loses ${loss} writes`],
    ["Not in sync", outOfSync(failover), "Cannot be elected before catching up"],
    ["Waiting for", failover.awaited, "lapse promote --force ends the wait, and may lose writes"],
    ["Absent", failover.absent, "If one is gone for good, run lapse member remove"],
  ];
  return html("dl", {}, groups.filter(([, names]) => names.length > 0).map(([title, names, hint]) =>
    html("div", {},
      html("dt", {}, title), html("dd", {}, names.join(", ")), html("dd", { class: "hint" }, hint))));
}

export function elections(failover) {
  const rows = failover.elections.slice(-MOST_ELECTIONS).reverse().map((election) =>
    html("li", {},
      html("b", {}, `Epoch ${election.epoch} · ${election.winner}`),
      html("span", {}, election.reason),
      html("small", {}, time.format(election.time_unix_ms))));
  return [
    html("h2", {}, "Elections"),
    html("p", {}, `Of cluster ${failover.name}, as etcd has them${rows.length ? "" : ": none yet"}`),
    standing(failover),
    html("ol", {}, rows),
    failover.warning && html("p", {}, failover.warning),
  ];
}
