// One live plot, drawn by dygraphs, over a legend that has the figures as text.
import { card, fill, h } from "./dom.js";
import { clock } from "./format.js";

/**
 * @typedef {import("./metrics.js").Interval} Interval
 * @typedef {[name: string, read: (interval: Interval) => number | null]} Series
 * @typedef {object} Plot
 * @property {string} title
 * @property {(last: Interval) => Series[]} series
 * @property {(value: number) => string} format
 * @property {number} least The top of the axis, unless a value is higher.
 * @property {boolean} [binary] Whether the axis counts in powers of two.
 * @property {number} [dashed] The index of a series that often lies on another.
 * @property {string} [empty] What to say if there is no series.
 */

const SHORTEST_WINDOW = 60, COLOURS = 5;

// dygraphs sets its labels as HTML. This makes them text, and the page's policy allows no other.
trustedTypes.createPolicy("default", {
  createHTML: (/** @type {string} */ text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
});

// Its own legend needs inline styles, which the policy forbids.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes, Dygraph.Plugins.Grid];

/**
 * Three or so round steps that reach `most`.
 * @param {number} most
 * @param {boolean} [binary]
 */
function steps(most, binary) {
  const base = binary ? 2 : 10, unit = base ** Math.floor(Math.log(most / 4) / Math.log(base));
  const step = unit * ([1, 2, 2.5, 5].find((times) => unit * times * 4 >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {number} from Milliseconds.
 * @param {number} to
 * @param {number} pixels
 */
function timeTicks(from, to, pixels) {
  const step = 1000 * ([15, 30, 60, 120].find((it) => it * pixels > 0.066 * (to - from)) ?? 300);
  const ticks = [], margin = (to - from) * 26 / pixels;
  for (let v = Math.ceil((from + margin) / step) * step; v < to - margin; v += step)
    ticks.push({ v, label: clock(v / 1000).slice(0, step < 60000 ? 8 : 5) });
  return ticks;
}

/** @param {Interval[]} history @param {Series[]} series */
function points(history, series) {
  return history.flatMap((interval) => {
    const time = interval.end.time * 1000;
    const point = [time, ...series.map(([, read]) => read(interval))];
    // No line crosses an outage.
    return interval.seconds ? [point] : [[time - 1, ...series.map(() => null)], point];
  });
}

/** @param {Plot} plot @param {(number | null)[][]} file @param {Element} area */
function scales(plot, file, area) {
  const start = Number(file[0][0]), end = Number(file[file.length - 1][0]);
  const highest = Math.max(...file.map((point) => Math.max(...point.slice(1).map(Number))));
  const levels = steps(Math.max(plot.least, highest), plot.binary);
  return {
    dateWindow: [Math.min(start, end - SHORTEST_WINDOW * 1000), end],
    valueRange: [0, levels[levels.length - 1]],
    gridLineColor: getComputedStyle(area).outlineColor,
    axes: {
      x: { ticker: timeTicks, drawGrid: false },
      y: { ticker: () => levels.map((v) => ({ v, label: plot.format(v) })), axisLabelWidth: 48 },
    },
  };
}

const LOOK = {
  interactionModel: {},
  strokeWidth: 1.6,
  fillGraph: true,
  fillAlpha: 0.06,
  gridLineWidth: 1,
  axisLineColor: "transparent",
  axisLabelFontSize: 11,
  highlightCircleSize: 3,
  yRangePad: 7,
  rightGap: 2,
};

/**
 * @param {import("./monitor.js").Monitor} monitor
 * @param {Plot} plot
 * @param {AbortSignal} left
 * @returns {View}
 */
export function chart(monitor, plot, left) {
  const area = h("div", { ariaHidden: "true" }), legend = h("dl", { className: "legend" });
  const empty = h("p", { className: "empty" }, plot.empty), pointed = h("span", { className: "note" });
  /** @type {any} */ let graph = null;
  /** @type {Series[]} */ let series = [];
  /** @type {(number | null)[][]} */ let file = [];
  left.addEventListener("abort", () => graph?.destroy());

  /** @param {number} [at] The point under the mouse, or else the last. */
  function showFigures(at) {
    const [time, ...values] = file[at ?? file.length - 1];
    fill(pointed, at !== undefined && clock(Number(time) / 1000));
    fill(legend, ...series.map(([name], index) => h("div", {},
      h("dt", {}, h("i", { className: `series-${index % COLOURS}` }), name),
      h("dd", {}, values[index] === null ? "–" : plot.format(Number(values[index]))))));
  }

  function update() {
    series = plot.series(monitor.history[monitor.history.length - 1]);
    empty.hidden = series.length > 0;
    if (!series.length) return;
    file = points(monitor.history, series);
    showFigures();
    const options = {
      ...scales(plot, file, area),
      labels: ["time", ...series.map((_, index) => `series ${index}`)],
      // Lines that lie at zero would only cover each other.
      visibility: series.map((_, index) => !index || file.some((point) => point[index + 1])),
      colors: [...legend.querySelectorAll("i")].map((swatch) => getComputedStyle(swatch).color),
    };
    graph?.updateOptions({ ...options, file });
    graph ??= new Dygraph(area, file, {
      ...LOOK,
      ...options,
      series: plot.dashed ? { [`series ${plot.dashed}`]: { strokePattern: [4, 4] } } : {},
      highlightCallback: (/** @type {any[]} */ ...given) => showFigures(given[3]),
      unhighlightCallback: () => showFigures(),
    });
  }

  const element = card(plot.title, pointed, legend, h("div", { className: "plot" }, area, empty));
  element.classList.add("chart");
  return { element, update };
}
