// The first page: health, plots, close reasons, nodes and scripts.
import { chart } from "./chart.js";
import { badge, card, code, fill, h, row, table } from "./dom.js";
import { count, span } from "./format.js";
import { healthPanel } from "./health.js";
import { PLOTS } from "./plots.js";
import { meaning, ORDINARY } from "./reasons.js";
import { errorsPanel, scriptsPanel } from "./scripts.js";

/** @typedef {import("./monitor.js").Monitor} Monitor */

/** @type {Record<string, "good" | "bad" | "plain">} */
const NODE_TONES = { ready: "good", lost: "bad", stopped: "plain" };

/**
 * A counter's labels, the most frequent first. False if it has counted none of them.
 * @param {import("./metrics.js").Interval} recent
 * @param {string} name
 * @param {string} title
 * @param {(label: string) => string} [explain]
 */
function ranking(recent, name, title, explain) {
  const totals = [...recent.end.each(name)].filter(([label, total]) => total && label !== "ok")
    .sort((a, b) => b[1] - a[1]);
  const rows = totals.map(([label, total]) => {
    const bar = h("i", { className: ORDINARY.includes(label) ? "bar" : "bar warn" });
    bar.style.width = `${100 * total / totals[0][1]}%`;
    return row(h("div", { title: explain?.(label) ?? "" }, code(label), bar),
      count(recent.growth(name, label)), count(total));
  });
  return rows.length > 0 &&
    table([title, `Last ${span(recent.seconds)}`, "In all"], h("tbody", {}, ...rows));
}

/** @param {Monitor} monitor @returns {View} */
function reasonsPanel(monitor) {
  const content = h("div", { className: "reasons" });

  function update() {
    const recent = monitor.recent(Infinity);
    fill(content,
      ranking(recent, "closes_total", "Reason", meaning) ||
        h("p", { className: "empty" }, "No connection has closed."),
      ranking(recent, "authentications_total", "Refused logins"));
  }

  return { element: card("Close reasons", content), update };
}

/** @param {Monitor} monitor @returns {View} */
function nodesPanel(monitor) {
  const body = h("tbody");

  /** @param {any} node */
  function describe(node) {
    const state = h("div", {}, badge(NODE_TONES[node.state] ?? "warn", node.state),
      !node.online && h("p", { className: "note" }, `seen ${monitor.ago(node.last_seen)}`));
    const name = h("span", {}, node.name, node.self && h("span", { className: "note" }, " (this)"));
    return row(name, state, count(node.devices), node.version);
  }

  function update() {
    if (Array.isArray(monitor.nodes)) fill(body, ...monitor.nodes.map(describe));
  }

  return { element: card("Nodes", table(["Name", "State", "Devices", "Version"], body)), update };
}

/** @param {Monitor} monitor @param {AbortSignal} left @returns {View} */
export function overviewPage(monitor, left) {
  const health = healthPanel(monitor), errors = errorsPanel(monitor);
  const panels = [...PLOTS.map((plot) => chart(monitor, plot, left)),
    reasonsPanel(monitor), scriptsPanel(monitor), nodesPanel(monitor)];
  const grid = h("div", { className: "grid" }, ...panels.map((panel) => panel.element));
  return {
    element: h("div", { className: "page" }, health.element, grid, errors.element),
    update: () => [health, ...panels, errors].forEach((panel) => panel.update?.()),
  };
}
