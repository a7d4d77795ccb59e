// What the figures of /cluster.json mean. Every time is an age, so no two clocks need to agree.
import * as format from "./format.js";

// Ten times the interval of a replica's probes.
const BEHIND_MS = 500;
// An answer that is older than this has missed an update.
const FRESH_MS = 1500;
export const MINUTE_MS = 60_000;

const colors = new Map();

export class Member {
  // `elapsedMs` has passed since `node` was fetched. If `outdated`, no newer one has come.
  constructor(node, elapsedMs, outdated) {
    Object.assign(this, node);
    if (!colors.has(this.name)) colors.set(this.name, `color-${colors.size % 8}`);
    this.color = colors.get(this.name);
    this.outdated = outdated;
    this.live = !outdated && node.contact === "answering";
    this.ageMs = node.age_ms + elapsedMs;
    this.fresh = this.live && this.ageMs <= FRESH_MS;
    this.upstream = node.report?.upstream;
    this.isPrimary = Boolean(node.report) && !this.upstream;
    this.samples = (node.report?.samples.age_ms ?? []).map((ageMs, index) => ({
      ageMs: ageMs + elapsedMs,
      get: (column) => node.report.samples[column][index],
    }));
  }

  // An upper bound, or null. A replica that is not heard from may have applied nothing since.
  get lagMs() {
    const reported = this.upstream?.lag_ms ?? null;
    return reported === null || this.fresh ? reported : reported + this.ageMs;
  }

  // The sum of a column over the samples of these ages.
  total(column, oldestMs, newestMs = -Infinity) {
    let sum = 0;
    for (const sample of this.samples) {
      if (sample.ageMs < oldestMs && sample.ageMs >= newestMs) sum += sample.get(column);
    }
    return sum;
  }

  // A second, over the same. Null if there are no samples.
  rate(column, oldestMs, newestMs) {
    const coveredMs = this.total("interval_ms", oldestMs, newestMs);
    return coveredMs ? (this.total(column, oldestMs, newestMs) * 1000) / coveredMs : null;
  }

  // Its worst condition: how grave it is, a word or two, and the words that follow its name.
  get state() {
    const state = (level, label, predicate) => ({ level, label, predicate });
    const { report, upstream } = this;
    if (this.outdated) return state("idle", "no news");
    if (this.contact === "asking") return state("idle", "asking…");
    if (this.contact === "refused") return state("warn", "no access", "refuses to report");
    if (!this.live) return state("bad", "unreachable", "is unreachable");
    if (report.log_error) return state("bad", "log failing", "cannot write its log");
    if (report.lease?.lost) return state("bad", "no lease", "has lost its lease, and takes no writes");
    if (upstream?.address === "") return state("warn", "no primary", "follows no primary");
    if (upstream?.state === "down") return state("bad", "link down", "has lost its link");
    if (report.loading) {
      const label = `${upstream ? "syncing" : "loading"} ${Math.floor(report.loaded_percent)}%`;
      return state("warn", label, "is loading");
    }
    if (report.lease?.by_promises) {
      return state("warn", "leads by promises", "leads without etcd, and no other can be elected");
    }
    if (report.lease?.error) return state("warn", "no etcd", "cannot take part in elections");
    if (!upstream) {
      if (report.writes_paused) return state("warn", "writes paused", "has paused its writes");
      return state("good", "ready");
    }
    if (this.lagMs === null) return state("warn", "lag unknown", "does not know its lag");
    const behind = `${this.fresh ? "" : "up to "}${format.duration(this.lagMs)} behind`;
    if (upstream.paused) return state("warn", "paused", `is paused, and ${behind}`);
    if (!report.ready) return state("bad", "too stale", `is ${behind}, past its staleness limit`);
    if (this.lagMs >= BEHIND_MS) return state("warn", "behind", `is ${behind}`);
    return state("good", "streaming");
  }
}

// The registered members that may not be elected. There are none until a primary has made a list.
export function outOfSync({ registered, in_sync }) {
  return in_sync.length === 0 ? [] : registered.filter((name) => !in_sync.includes(name));
}

// What etcd says of the members that have no finding of their own.
function findingsOfEtcd(failover, findings) {
  if (!failover?.current) return [];
  const found = (names, predicate) => names
    .filter((name) => !findings.some(({ text }) => text.startsWith(`${name} `)))
    .map((name) => ({ level: "warn", text: `${name} ${predicate}` }));
  return [...found(failover.absent, "is absent"), ...found(outOfSync(failover), "is not in sync")];
}

// The cluster in a headline and some further lines.
export function judge(members, { truncated, failover }) {
  const findings = [...members]
    .sort((a, b) => b.lagMs - a.lagMs)
    .map((member) => ({ ...member.state, name: member.name }))
    .filter(({ predicate }) => predicate)
    .map(({ level, name, predicate }) => ({ level, text: `${name} ${predicate}` }));
  findings.push(...findingsOfEtcd(failover, findings));
  const primaries = members.filter((member) => member.live && member.isPrimary).length;
  const asking = members.some((member) => member.contact === "asking");
  if (primaries > 1) findings.push({ level: "warn", text: `${primaries} nodes are primaries` });
  if (failover?.obstacle) {
    findings.unshift({ level: "bad", text: `There is no primary: ${failover.obstacle}` });
  } else if (primaries === 0 && !asking) {
    findings.push({ level: "warn", text: "No primary answers" });
  }
  if (truncated) findings.push({ level: "warn", text: "There are more nodes than can be shown" });
  for (const member of members) {
    const served = member.total("due_reads_served", MINUTE_MS);
    if (served === 0) continue;
    const reads = `${format.plural(served, "read")} on ${member.name}`;
    findings.push({ level: "warn", text: `${reads} got an expired key in the last minute` });
  }
  findings.sort((a, b) => (b.level === "bad") - (a.level === "bad"));
  if (findings.length > 0) {
    const [{ level, text }, ...others] = findings;
    return { level, headline: text, lines: others.map((other) => other.text) };
  }
  if (asking) return { level: "idle", headline: "Asking the other nodes…", lines: [] };
  const lags = members.filter((member) => member.upstream).map((member) => member.lagMs);
  if (lags.length === 0) {
    return { level: "good", headline: "The primary is ready, and has no replicas", lines: [] };
  }
  return {
    level: "good",
    headline: `Every replica is within ${format.duration(Math.max(...lags))} of the primary`,
    lines: ["No read got an expired key in the last minute"],
  };
}
