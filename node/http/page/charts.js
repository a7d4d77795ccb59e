// Line and bar charts in SVG, drawn at the size at which they are shown.
import { html, svg } from "./dom.js";
import * as format from "./format.js";

const LEFT = 58;
const RIGHT = 4;
const TOP = 8;
const BOTTOM = 22;
// Points further apart than this are not joined: the node took no samples between them.
const GAP_MS = 6000;

// Round values from zero to at least `highest`. Sizes are round in powers of 1024.
function ticks(highest, base) {
  const unit = base ** Math.max(0, Math.floor(Math.log(highest) / Math.log(base)));
  const least = highest / unit / 4;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = unit * power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= least);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}

// The grid, and the height of a value on it.
function grid({ width, height }, highest, label, base = 1000) {
  const values = ticks(highest, base);
  const y = (value) => TOP + (height - TOP - BOTTOM) * (1 - value / values.at(-1));
  const lines = values.map((value) => [
    svg("path", { class: "grid", d: `M${LEFT} ${Math.round(y(value)) + 0.5}H${width - RIGHT}` }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, value ? label(value) : "0"),
  ]);
  return { y, top: values.at(-1), lines };
}

function frame({ width, height, title }, ...parts) {
  return svg("svg", { width, height, role: "img", "aria-label": title }, parts);
}

// Splits points, oldest first, where a value is unknown or time is missing.
function runs(points) {
  const all = [];
  let previous = null;
  for (const point of points) {
    if (point.value !== null) {
      if (!previous || previous.ageMs - point.ageMs > GAP_MS) all.push([]);
      all.at(-1).push(point);
    }
    previous = point.value === null ? null : point;
  }
  return all;
}

function valueAt(points, ageMs) {
  const distance = (point) => Math.abs(point.ageMs - ageMs);
  const near = points.filter((point) => distance(point) < GAP_MS / 2);
  return near.sort((a, b) => distance(a) - distance(b))[0]?.value ?? null;
}

// The part of a rising line that is not above `top`.
function cutAt(top, [from, to]) {
  if (to.value <= top) return [from, to];
  if (from.value >= top) return [from, to].map(({ ageMs }) => ({ ageMs, value: top }));
  const share = (top - from.value) / (to.value - from.value);
  return [from, { ageMs: from.ageMs + share * (to.ageMs - from.ageMs), value: top }];
}

function timeAxis({ height, spanMs }, x) {
  const parts = spanMs % 300_000 === 0 ? 5 : 4;
  return Array.from({ length: parts + 1 }, (_, index) => {
    const ageMs = (spanMs * index) / parts;
    const place = { x: x(ageMs), y: height - 4, "text-anchor": index ? "middle" : "end" };
    return svg("text", place, index ? `−${format.duration(ageMs)}` : "now");
  });
}

// Each series has a name, a color and points of {ageMs, value}. It may have `now`, which the legend
// shows in place of the last point, and `bound`, two points that are joined by dashes. A bound
// stretches the scale to `mostForBound` only, so that it cannot flatten the lines.
// The legend follows the pointer, which is at `box.pointerX`.
export function lineChart(box, series, { label, least, base, empty, mostForBound = Infinity }) {
  const { width, height, spanMs, pointerX } = box;
  const plotWidth = width - LEFT - RIGHT;
  const x = (ageMs) => LEFT + plotWidth * (1 - Math.min(Math.max(ageMs, 0), spanMs) / spanMs);
  const visible = (each) => each.points.filter((point) => point.ageMs <= spanMs);
  const highestOf = (points) => points.reduce((most, point) => Math.max(most, point.value), least);
  const highestBound = Math.min(mostForBound, highestOf(series.flatMap((each) => each.bound ?? [])));
  const highest = Math.max(highestBound, highestOf(series.flatMap(visible)));
  const { y, top, lines } = grid(box, highest, label, base);
  const path = (points) =>
    `M${points.map((point) => `${x(point.ageMs).toFixed(1)} ${y(point.value).toFixed(1)}`).join("L")}h0`;
  const curves = series.map((each) => [
    runs(visible(each)).map((run) => [
      svg("path", {
        class: `area ${each.color}`,
        d: `${path(run)}V${y(0)}H${x(run[0].ageMs).toFixed(1)}Z`,
      }),
      svg("path", { class: `line ${each.color}`, d: path(run) }),
    ]),
    each.bound && svg("path", { class: `line dashed ${each.color}`, d: path(cutAt(top, each.bound)) }),
  ]);
  const blank = curves.flat(Infinity).every((curve) => !curve);
  const pointing = !blank && pointerX >= LEFT && pointerX <= width - RIGHT;
  const pointedMs = pointing ? spanMs * (1 - (pointerX - LEFT) / plotWidth) : 0;
  const entries = series.map((each) => {
    const value = valueAt(each.points, pointedMs);
    const text = (!pointing && each.now) || (value === null ? "–" : label(value));
    return html("li", {}, html("i", { class: each.color }), each.name, html("b", {}, text));
  });
  return [
    frame(box, lines, timeAxis(box, x), curves.reverse(),
      pointing && svg("path", { class: "pointer", d: `M${pointerX} ${TOP}V${height - BOTTOM}` }),
      blank && message(box, empty)),
    html("ul", { class: "legend" }, entries,
      pointing && html("li", {}, `${format.ago(pointedMs)} ago`)),
  ];
}

function message({ width, height }, text) {
  const place = { x: (LEFT + width) / 2, y: height / 2 - 20, "text-anchor": "middle" };
  return svg("text", { class: "message", ...place }, text);
}

// Each series has a name, a color, a `summary` and a count for each bucket. They are stacked.
// `limits` are the buckets' upper edges in milliseconds, with null for the last.
export function histogram(box, limits, series, { empty }) {
  const { width, height } = box;
  const totals = limits.map((_, index) => series.reduce((sum, each) => sum + each.counts[index], 0));
  const { y, lines } = grid(box, Math.max(4, ...totals), format.roughCount);
  const pitch = (width - LEFT - RIGHT) / limits.length;
  // Three buckets make a power of ten.
  const labelEvery = 3 * Math.ceil(44 / (3 * pitch));
  const bars = limits.map((limit, index) => {
    const range = limit === null ? "longer" : `up to ${format.duration(limit)}`;
    const edge = { x: LEFT + (index + 1) * pitch, y: height - 4, "text-anchor": "middle" };
    const labelled = limit !== null && index % labelEvery === 0 && edge.x < width - 20;
    let top = y(0);
    const pieces = series.filter((each) => each.counts[index] > 0).map((each) => {
      // A single late key must not vanish beside a million prompt ones.
      const tall = Math.max(2, y(0) - y(each.counts[index]));
      top -= tall;
      const shape = { x: edge.x - pitch + 1, y: top, width: Math.max(1, pitch - 2), height: tall };
      return svg("rect", { class: `bar ${each.color}`, rx: 1.5, ...shape },
        svg("title", {}, `${each.name}: ${format.plural(each.counts[index], "key")} ${range}`));
    });
    return [
      pieces,
      labelled && svg("path", { class: "pointer", d: `M${edge.x} ${y(0)}v4` }),
      labelled && svg("text", edge, format.duration(limit)),
    ];
  });
  return [
    frame(box, lines, bars, totals.every((total) => total === 0) && message(box, empty)),
    html("ul", { class: "legend" }, series.map((each) =>
      html("li", {}, html("i", { class: each.color }), each.name, html("b", {}, each.summary)))),
  ];
}
