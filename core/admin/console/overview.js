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

/** @param {Monitor} monitor @returns {View} */
function reasonsPanel(monitor) {
  const content = h("div", { className: "reasons" });

  function update() {
    const recent = monitor.recent(Infinity);
    const totals = [...recent.end.each("closes_total")].filter(([, total]) => total)
      .sort((a, b) => b[1] - a[1]);
    const rows = totals.map(([reason, total]) => {
      const bar = h("i", { className: ORDINARY.includes(reason) ? "bar" : "bar warn" });
      bar.style.width = `${100 * total / totals[0][1]}%`;
      return row(h("div", { title: meaning(reason) }, code(reason), bar),
        count(recent.growth("closes_total", reason)), count(total));
    });
    fill(content, rows.length
      ? table(["Reason", `Last ${span(recent.seconds)}`, "In all"], h("tbody", {}, ...rows))
      : h("p", { className: "empty" }, "No connection has closed."));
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
