// The table of nodes, each indented under the one that it follows.
import { MINUTE_MS } from "./cluster.js";
import { html } from "./dom.js";
import * as format from "./format.js";

const DEEPEST_INDENT = 4;
const NONE = "–";

// Whether a line of the tree passes from row `index` to a later row of this depth.
function continues(members, index, depth) {
  return members.slice(index + 1).find((member) => member.depth <= depth)?.depth === depth;
}

function branches(members, index) {
  const { depth } = members[index];
  const lines = [];
  for (let level = Math.max(1, depth - DEEPEST_INDENT + 1); level <= depth; ++level) {
    const elbow = level === depth ? "elbow" : "";
    const through = continues(members, index, level) ? "through" : "";
    lines.push(html("i", { class: `branch ${elbow} ${through}` }));
  }
  return lines;
}

function role(member) {
  const words = [member.isPrimary ? "primary" : member.depth || member.report ? "replica" : ""];
  // Another may have been elected since.
  if (member.isPrimary && !member.live) words[0] = "primary when last seen";
  if (member.depth > 1) words[0] += ` of ${member.follows}`;
  const delayMs = member.upstream?.apply_delay_ms;
  if (delayMs) words.push(`delayed by ${format.duration(delayMs)}`);
  if (member.serves_page) words.push("serves this page");
  return words.filter(Boolean).join(" · ");
}

function notes(member) {
  const { report, upstream, listed } = member;
  if (member.outdated || member.contact === "asking") return [];
  if (member.live) {
    return [
      report.log_error && `Cannot write its log: ${report.log_error}`,
      upstream?.address && upstream.error && `Cannot follow ${upstream.address}: ${upstream.error}`,
      report.lease?.error && `Out of elections: ${report.lease.error}`,
    ];
  }
  return [
    member.problem,
    report && `Its figures are ${format.ago(member.ageMs)} old`,
    listed?.gone_ms > 0 && `It left ${member.follows} ${format.ago(listed.gone_ms)} ago`,
    listed?.gone_ms === null && `${member.follows} still has a link to it`,
    !report && member.depth === 0 && "It may have other replicas",
  ];
}

function lag(member) {
  if (member.isPrimary || (!member.report && member.depth === 0)) return null;
  if (member.lagMs === null) return "unknown";
  return [!member.fresh && html("small", {}, "up to "), format.duration(member.lagMs)];
}

function memory(report) {
  const limit = report.memory_limit_bytes;
  return [
    format.bytes(report.used_memory_bytes),
    limit > 0 && html("small", {}, ` of\u00a0${format.bytes(limit)}`),
  ];
}

function row(member, index, members) {
  const { report, state } = member;
  const cell = (name, label, content) =>
    html("div", { class: `${name} ${content ? "" : "blank"}`, role: "cell", "data-label": label },
      content ?? NONE);
  const commands = member.live ? member.rate("commands", MINUTE_MS / 12) : null;
  const stem = continues(members, index, member.depth + 1) ? "stem" : "";
  const note = notes(member).filter(Boolean).join(". ");
  return html("div", { class: "node", role: "row", "data-node": member.name },
    branches(members, index),
    html("i", { class: `knot ${member.color} ${stem}` }),
    html("div", { class: `cells ${member.live ? "" : "old"}` },
      html("div", { class: "name", role: "rowheader" },
        html("b", {}, member.name), html("small", {}, role(member))),
      cell("state", "State", html("span", { class: `badge ${state.level}` }, state.label)),
      cell(`lag ${state.level}`, "Lag", lag(member)),
      cell("figure", "Unapplied", member.upstream && format.count(member.upstream.pending)),
      cell("figure", "Keys", report && format.count(report.keys)),
      cell("figure", "Memory", report && memory(report)),
      cell("figure", "Commands", commands === null ? null : format.rate(commands)),
      note && html("p", { class: "note" }, note)));
}

export function topology(members) {
  const titles = ["Node", "State", "Lag", "Unapplied", "Keys", "Memory", "Commands"];
  const heads = titles.map((title) => html("div", { role: "columnheader" }, title));
  return html("div", { role: "table" },
    html("div", { class: "cells heads", role: "row" }, heads),
    members.map(row));
}
