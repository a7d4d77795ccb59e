// The cluster's latest elections, newest first.
import { html } from "./dom.js";

const MOST_ELECTIONS = 5;

// The one time on the page that is not an age, since only the deciding node's clock saw it.
const time = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function elections(failover) {
  const rows = failover.elections.slice(-MOST_ELECTIONS).reverse().map((election) =>
    html("li", {},
      html("b", {}, `Epoch ${election.epoch} · ${election.winner}`),
      html("span", {}, election.reason),
      html("small", {}, time.format(election.time_unix_ms))));
  return [
    html("h2", {}, "Elections"),
    html("p", {}, `Of cluster ${failover.name}, as etcd has them${rows.length ? "" : ": none yet"}`),
    html("ol", {}, rows),
  ];
}
