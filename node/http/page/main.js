// Asks the node for the cluster once a second while the page can be seen, and shows it.
import { Member, MINUTE_MS, judge } from "./cluster.js";
import { html, show } from "./dom.js";
import { elections } from "./elections.js";
import * as format from "./format.js";
import { PANELS } from "./panels.js";
import { topology } from "./topology.js";

const INTERVAL_MS = 1000;
const WHILE_ASKING_MS = 200;
const OUTDATED_MS = 3000;
const TIMEOUT_MS = 5000;
const SPANS_MS = [1, 2, 5, 10].map((minutes) => minutes * MINUTE_MS);
const MOST_LINES = 5;

const byId = (id) => document.getElementById(id);

let cluster = null;
let fetchedAt = performance.now();
let failed = false;
let drawn = null;
const pointerXs = {};

function drawPanel(id) {
  const { title, about, height = 150, draw } = PANELS[id];
  const section = byId(id);
  const width = section.clientWidth - 2 * parseFloat(getComputedStyle(section).paddingLeft);
  const box = { title, width, height, spanMs: drawn.spanMs, pointerX: pointerXs[id] };
  show(section, html("h2", {}, title), html("p", {}, about), draw(box, drawn.members));
}

function showVerdict({ level, headline, lines }) {
  const more = lines.length - MOST_LINES;
  const shown = more > 0 ? [...lines.slice(0, MOST_LINES), `and ${more} more`] : lines;
  byId("verdict").className = level;
  show(byId("verdict"), html("h2", {}, headline), shown.map((line) => html("p", {}, line)));
}

function silence(elapsedMs) {
  const headline = `${cluster?.served_by ?? "The node"}, which serves this page, does not answer`;
  const lines = cluster && [
    `Everything below is ${format.ago(elapsedMs)} old`,
    "Still trying. Every other node serves this page too, on its http-port",
  ];
  return { level: "bad", headline, lines: lines ?? ["Still trying"] };
}

function omissions(members) {
  const silent = members.filter((member) => ["unreachable", "refused"].includes(member.contact));
  return [
    cluster.truncated && `Only the first ${members.length} nodes are shown. `,
    silent.length > 0 &&
      `The totals below leave out ${format.plural(silent.length, "node")} with no current figures.`,
  ];
}

function render() {
  const elapsedMs = performance.now() - fetchedAt;
  const outdated = failed || elapsedMs > OUTDATED_MS;
  document.body.classList.toggle("outdated", outdated);
  if (outdated) showVerdict(silence(elapsedMs));
  if (!cluster) return;

  const members = cluster.nodes.map((node) => new Member(node, elapsedMs, outdated));
  if (!outdated) showVerdict(judge(members, cluster));
  document.title = `${outdated ? "No answer · " : ""}Lapse · ${cluster.served_by}`;
  show(byId("source"), `as seen from ${cluster.served_by}`);
  show(byId("pulse"), html("span", { class: `badge ${outdated ? "bad" : "good"}` },
    outdated ? `${format.ago(elapsedMs)} old` : "live"));
  byId("figures").hidden = false;
  show(byId("topology"), topology(members));
  show(byId("elections"), cluster.failover && elections(cluster.failover));
  show(byId("omissions"), omissions(members));
  // A young cluster fills the charts, rather than their last tenth.
  const oldestMs = Math.max(...members.map((member) => member.samples[0]?.ageMs ?? 0));
  drawn = { members, spanMs: SPANS_MS.find((span) => span * 1.2 >= oldestMs) ?? SPANS_MS.at(-1) };
  Object.keys(PANELS).forEach(drawPanel);
}

async function refresh() {
  // The figures are no older than the request, however long the answer takes.
  const askedAt = performance.now();
  const ageing = setInterval(render, INTERVAL_MS);
  try {
    const response = await fetch("cluster.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    [cluster, fetchedAt, failed] = [await response.json(), askedAt, false];
  } catch {
    failed = true;
  }
  clearInterval(ageing);
  render();
}

function nextTurn() {
  const asking = !failed && cluster.nodes.some((node) => node.contact === "asking");
  return new Promise((resolve) => {
    document.onvisibilitychange = resolve;
    if (!document.hidden) setTimeout(resolve, asking ? WHILE_ASKING_MS : INTERVAL_MS);
  });
}

for (const id of Object.keys(PANELS)) {
  const section = byId(id);
  const point = (event) => {
    const left = section.querySelector("svg").getBoundingClientRect().left;
    pointerXs[id] = event.type === "pointermove" ? event.clientX - left : undefined;
    drawPanel(id);
  };
  section.addEventListener("pointermove", point);
  section.addEventListener("pointerleave", point);
}
addEventListener("resize", render);

for (;;) {
  await refresh();
  await nextTurn();
}
