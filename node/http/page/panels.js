// The charts, by the ids of their sections. Each `draw` is given a box and the members.
import { histogram, lineChart } from "./charts.js";
import * as format from "./format.js";

const POINTS = 120;

function pointsOf(member, column) {
  return member.samples.map((sample) => ({ ageMs: sample.ageMs, value: sample.get(column) }));
}

// `valueOver` is given the ages that bound a few seconds before each point.
function smoothed(spanMs, valueOver) {
  const widthMs = Math.max(3000, spanMs / 60);
  return Array.from({ length: POINTS + 1 }, (_, index) => {
    const ageMs = spanMs * (1 - index / POINTS);
    return { ageMs, value: valueOver(ageMs + widthMs, ageMs) };
  });
}

function clusterRate(members, column, oldestMs, newestMs) {
  const rates = members.map((member) => member.rate(column, oldestMs, newestMs));
  return rates.every((rate) => rate === null) ? null : rates.reduce((sum, rate) => sum + rate, 0);
}

// Each row is a column of the samples, its name and its color.
function rates(...rows) {
  return (box, members) => {
    const series = rows.map(([column, name, color]) => ({
      name,
      color,
      points: smoothed(box.spanMs, (...ages) => clusterRate(members, column, ...ages)),
    }));
    return lineChart(box, series, { label: format.rate, least: 1, empty: "No samples yet" });
  };
}

function drawLag(box, members) {
  const series = members.map((member) => {
    const { name, color, lagMs, fresh } = member;
    const points = pointsOf(member, "lag_ms");
    if (member.isPrimary) {
      return points.some(({ value }) => value !== null) && { name, color, points, now: "primary" };
    }
    if (lagMs === null) return (member.report || member.depth) && { name, color, points, now: "unknown" };
    if (fresh) {
      points.push({ ageMs: member.ageMs, value: lagMs });
      return { name, color, points, now: format.duration(lagMs) };
    }
    const sinceMs = Math.min(member.ageMs, box.spanMs);
    const bound = [{ ageMs: sinceMs, value: lagMs - sinceMs }, { ageMs: 0, value: lagMs }];
    return { name, color, points, bound, now: `up to ${format.duration(lagMs)}` };
  }).filter(Boolean);
  const empty = series.length ? "No lag is known" : "There are no replicas";
  return lineChart(box, series, { label: format.duration, least: 100, mostForBound: 4000, empty });
}

// The bucket in which this share of the keys is reached.
function quantile(limits, counts, share) {
  let left = share * counts.reduce((sum, count) => sum + count, 0);
  const index = counts.findIndex((count) => (left -= count) <= 0);
  if (limits[index] === null) return `> ${format.duration(limits[index - 1] ?? 0)}`;
  return `≤ ${format.duration(limits[index])}`;
}

function drawWindow(box, members) {
  const reporting = members.filter((member) => member.report);
  // Another version may have other buckets, so each is counted in the first that covers it.
  const limits = members.find((member) => member.serves_page).report.window.map((b) => b.limit_ms);
  const series = reporting.map(({ name, color, report }) => {
    const counts = limits.map(() => 0);
    for (const { limit_ms: limitMs, keys } of report.window) {
      counts[limits.findIndex((limit) => (limit ?? Infinity) >= (limitMs ?? Infinity))] += keys;
    }
    const summary = `p50 ${quantile(limits, counts, 0.5)}, p99 ${quantile(limits, counts, 0.99)}`;
    return { name, color, counts, summary };
  }).filter(({ counts }) => counts.some(Boolean));
  // The long buckets are left out while they are empty.
  const last = limits.findLastIndex((limit, index) =>
    (limit ?? Infinity) <= 1000 || series.some(({ counts }) => counts[index]));
  return histogram(box, limits.slice(0, last + 2), series, { empty: "No expiry has reached a replica" });
}

function drawHits(box, members) {
  const points = smoothed(box.spanMs, (...ages) => {
    const [hits, misses] = ["hits", "misses"].map((column) => clusterRate(members, column, ...ages));
    return hits + misses > 0 ? (100 * hits) / (hits + misses) : null;
  });
  const series = [{ name: "hits", color: "good", points }];
  return lineChart(box, series, { label: format.percent, least: 100, empty: "No reads" });
}

function drawMemory(box, members) {
  const reporting = members.filter((member) => member.report);
  const series = reporting.map((member) => ({
    name: member.name,
    color: member.color,
    points: pointsOf(member, "used_memory_bytes"),
  }));
  // Replicas evict nothing, so it is the primary's limit that counts.
  const value = reporting.find((member) => member.isPrimary)?.report.memory_limit_bytes;
  if (value) {
    const bound = [{ ageMs: box.spanMs, value }, { ageMs: 0, value }];
    series.push({ name: "limit", color: "idle", points: [], bound, now: format.bytes(value) });
  }
  const scale = { label: format.bytes, least: 1 << 20, base: 1024, empty: "No samples yet" };
  return lineChart(box, series, scale);
}

function drawCommands(box, members) {
  const series = members.filter((member) => member.report).map((member) => ({
    name: member.name,
    color: member.color,
    points: smoothed(box.spanMs, (...ages) => member.rate("commands", ...ages)),
  }));
  return lineChart(box, series, { label: format.rate, least: 1, empty: "No samples yet" });
}

export const PANELS = {
  lag: {
    title: "Replication lag",
    about: "A replica holds all that the primary had this long ago",
    height: 190,
    draw: drawLag,
  },
  window: {
    title: "Inconsistency window",
    about: "From a key's deadline to its DEL on a replica",
    draw: drawWindow,
  },
  stale: {
    title: "Stale reads",
    about: "Reads of expired keys, or refused as too stale",
    draw: rates(
      ["due_reads_served", "served", "bad"],
      ["due_reads_hidden", "hidden", "idle"],
      ["stale_reads_refused", "refused", "warn"],
    ),
  },
  hits: { title: "Hit ratio", about: "Of the reads on all nodes", draw: drawHits },
  memory: { title: "Memory", about: "What counts towards maxmemory", draw: drawMemory },
  removals: {
    title: "Expiries and evictions",
    about: "Keys that the primary removed",
    draw: rates(["expired_keys", "expired", "idle"], ["evicted_keys", "evicted", "warn"]),
  },
  commands: { title: "Commands", about: "On each node", draw: drawCommands },
};
