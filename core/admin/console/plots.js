// What the overview plots.
import { bytes, count, latency, percent, short } from "./format.js";

/** @typedef {import("./chart.js").Series} Series */

/** @param {string} label @param {string[]} names Are added up. @returns {Series} */
function gauge(label, ...names) {
  return [label, ({ end }) => names.reduce((sum, name) => sum + end.total(name), 0)];
}

/** @param {string} label @param {string} name @returns {Series} */
function rate(label, name) {
  return [label, (interval) => interval.rate(name)];
}

/** @param {string} label @param {number} share @returns {Series} */
function answerTime(label, share) {
  return [label, (interval) => interval.quantile("end_to_end_seconds", share)];
}

/** @param {string} kind @returns {Series} */
function load(kind) {
  return [kind, (interval) => interval.load(kind)];
}

/** @param {string} sink @returns {Series} */
function lag(sink) {
  return [sink, ({ end }) => end.each("sink_lag_events").get(sink) ?? null];
}

/** @type {import("./chart.js").Plot[]} */
export const PLOTS = [
  {
    title: "Connections", format: count, least: 4,
    series: () => [gauge("open", "connections"), gauge("before login", "connections_before_login"),
      gauge("paused", "connections_paused")],
  },
  {
    title: "Messages a second", format: short, least: 4, dashed: 1,
    series: () => [rate("in", "frames_read_total"), rate("out", "frames_written_total"),
      rate("failed", "refusals_total")],
  },
  {
    title: "Latency", format: latency, least: 1e-4,
    series: () => [answerTime("median", 0.5), answerTime("99th percentile", 0.99)],
  },
  {
    title: "Back-pressure", format: bytes, least: 16 << 10, binary: true,
    series: () => [gauge("to scripts", "worker_queue_bytes", "parked_bytes"),
      gauge("to devices", "output_bytes"), gauge("to disk", "store_queue_bytes")],
  },
  {
    title: "Sink lag", format: short, least: 4, empty: "The config has no sink.",
    series: ({ end }) => [...end.each("sink_lag_events").keys()].map(lag),
  },
  {
    title: "Busiest threads", format: percent, least: 1,
    series: () => [load("reactor"), load("worker")],
  },
];
