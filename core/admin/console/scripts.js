// The overview's panels on scripts: their versions, the last reload, and their errors.
import { badge, card, code, deviceLink, fill, fillList, h, row, table } from "./dom.js";
import { counted, moment } from "./format.js";

/** @typedef {import("./monitor.js").Monitor} Monitor */

/** @param {Monitor} monitor @returns {View} */
export function scriptsPanel(monitor) {
  const body = h("tbody"), reload = h("div", { className: "reload" });

  function update() {
    fill(body, ...monitor.scripts.map(({ listener, path, version }) =>
      row(listener, h("span", { title: path }, path.split("/").pop()), code(version))));
    const last = monitor.status.last_reload;
    fill(reload,
      h("p", { className: "note" },
        last ? `Last reload at ${moment(last.time)} ` : "Not reloaded since the start.",
        last && (last.ok ? badge("good", "ok") : badge("bad", "failed"))),
      last?.error && h("pre", {}, last.error));
  }

  return { element: card("Scripts", table(["Listener", "File", "Version"], body), reload), update };
}

/**
 * Its parts change one by one, so that it stays open and keeps the focus while it recurs.
 * @param {Element} item
 * @param {any} error
 * @param {Monitor} monitor
 */
function describeError(item, error, monitor) {
  const [text, tally, origin, traceback] = item.querySelectorAll("code, .note, p, pre");
  fill(text, error.error);
  fill(tally, `${counted(error.count, "time")}, last ${monitor.ago(error.time)}`);
  if (!origin.contains(document.activeElement))
    fill(origin, `First at ${moment(error.since)}`, error.handler && ` in ${error.handler}`,
      error.listener && ` of the listener ${error.listener}`,
      error.device && ", last for ", error.device && deviceLink(error.device));
  fill(traceback, error.traceback);
}

/** @param {Monitor} monitor @returns {View} */
export function errorsPanel(monitor) {
  const list = h("div", { className: "errors" });
  const none = h("p", { className: "empty" }, "None since the start.");

  function update() {
    // By their first time: by their last, two that recur would keep trading places.
    const errors = [...monitor.errors].sort((a, b) => b.since - a.since);
    const keyOf = (/** @type {any} */ error) =>
      `${error.since} ${error.listener} ${error.error?.split(": ", 1)}`;
    fillList(list, errors, keyOf, () => h("details", {},
      h("summary", {}, code(""), h("span", { className: "note" })), h("p"), h("pre")));
    [...list.children].forEach((item, index) => describeError(item, errors[index], monitor));
    none.hidden = errors.length > 0;
  }

  return { element: card("Script errors", list, none), update };
}
