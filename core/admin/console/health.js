// "Is the fleet healthy?": what stands in the way of a yes.
import { fill, h } from "./dom.js";
import { count, counted, percent, span } from "./format.js";

/** @typedef {import("./monitor.js").Monitor} Monitor */

const RECENT = 60, SUSTAINED = 10;

/** Counters that should stand still, what to say of those that moved, and any label. */
const ALARMS = [
  ["store_refusals_total", "event", "refused by the store"],
  ["sink_set_aside_total", "event", "set aside by a sink"],
  ["accepts_refused_total", "connection", "refused for max_connections"],
  ["authentications_total", "login", "failed for want of the device service", "unavailable"],
  ["accept_errors_total", "accept", "failed for lack of descriptors or memory"],
  ["overloads_total", "frame", "given up by an overloaded worker"],
];

/** @param {Monitor} monitor @returns {Generator<string>} */
function* ofGateway({ status, nodes, errors }) {
  if (status.state !== "ready") yield `The gateway is ${status.state}.`;
  if (status.last_reload?.ok === false) yield "The last reload failed, so the old scripts still run.";
  const failing = errors.filter((error) => status.time - error.time < RECENT).length;
  if (failing) yield `Scripts failed at ${counted(failing, "place")} in the last minute.`;
  if (!Array.isArray(nodes)) yield `The nodes cannot be listed: ${nodes.message}.`;
  else if (nodes.some((node) => node.online === null)) yield "This node is cut off from the cluster.";
  else for (const node of nodes) if (node.state === "lost") yield `The node ${node.name} is lost.`;
}

/** @param {Monitor} monitor @returns {Generator<string>} */
function* ofMetrics(monitor) {
  const recent = monitor.recent(RECENT), now = recent.end;
  if (now.total("store_failing")) yield "The store cannot write to its disk.";
  for (const [name, noun, what, label] of ALARMS)
    if (recent.growth(name, label))
      yield `${counted(recent.growth(name, label), noun)} ${what} in the last minute.`;
  for (const [sink, lag] of now.each("sink_lag_events"))
    if (lag && recent.growth("sink_failures_total", sink))
      yield `The sink ${sink} fails to deliver, and is ${counted(lag, "event")} behind.`;
  if (recent.growth("pauses_total", "worker_full"))
    yield "A worker fell behind in the last minute, and reading had to pause.";
  const lately = monitor.recent(SUSTAINED + 5);
  for (const kind of lately.seconds < SUSTAINED ? [] : ["reactor", "worker"]) {
    const load = Number(lately.load(kind));
    if (load > 0.9) yield `A ${kind} is ${percent(load)} busy.`;
  }

  const peak = Math.max(...monitor.history.map(({ end }) => end.total("devices_online")));
  const lost = peak - now.total("devices_online");
  if (lost >= 10 && lost > peak / 5)
    yield `${count(lost)} fewer devices are online than at the recent peak of ${count(peak)}.`;
}

/** @param {Monitor} monitor */
function summary({ status, nodes }) {
  const here = Array.isArray(nodes) && nodes.length > 1 && nodes.find((node) => node.self);
  return [
    `${counted(status.devices, "device")} online${here ? ` on the node ${here.name}` : ""}`,
    `up ${span(status.uptime)}`,
    `${counted(status.reactors, "reactor")}, ${counted(status.workers, "worker")}`,
    `Moongate ${status.version}`,
  ].join(" · ");
}

/** @param {Monitor} monitor @returns {View} */
export function healthPanel(monitor) {
  const verdict = h("h1", { className: "verdict" }), facts = h("p", { className: "note" });
  const list = h("ul", { className: "concerns" });

  function update() {
    const { outage } = monitor;
    const concerns = outage ? [] : [...ofGateway(monitor), ...ofMetrics(monitor)];
    const [tone, word] =
      outage ? ["bad", "Unknown"] : concerns.length ? ["warn", "Needs attention"] : ["good", "Healthy"];
    fill(verdict, h("span", { className: `dot ${tone}` }), word);
    fill(facts, summary(monitor));
    fill(list, ...concerns.map((text) => h("li", {}, text)));
  }

  const headline = h("div", { className: "headline" }, h("div", { role: "status" }, verdict), facts);
  return { element: h("section", { ariaLabel: "Health" }, headline, list), update };
}
