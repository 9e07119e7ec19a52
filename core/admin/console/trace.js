// The live trace: bytes beside what they were decoded to.
import { devicePath, stream } from "./api.js";
import { Capture } from "./capture.js";
import { badge, card, code, fill, fillList, h } from "./dom.js";
import { clip, clock, count, counted, json } from "./format.js";
import { meaning } from "./reasons.js";

const SHOWN_RECORDS = 400, SHOWN_BYTES = 256, SHOWN_TEXT = 2000;
const DRAW_MS = 200, RETRY_MS = 2000;

/** @param {any} record */
function describeBytes({ hex }) {
  const pairs = hex.slice(0, 2 * SHOWN_BYTES).match(/../g) ?? [];
  const rest = hex.length / 2 - pairs.length;
  return [code(pairs.join(" ")), rest > 0 && h("p", { className: "note" }, `and ${count(rest)} more`)];
}

/** @param {any} record */
function describeRecord(record) {
  const { kind, type, sequence, body } = record;
  if (!kind || kind === "overflow")
    return [badge("warn", "gap"), " Records came too fast, and some were left out."];
  if (kind === "skipped") return [badge("warn", kind), " These bytes of a read fit no frame rule."];
  if (kind === "open" || kind === "login") return [badge("good", kind), ` from ${record.peer}`];
  if (kind === "close")
    return [badge("warn", kind), " ", code(record.reason), " ", meaning(record.reason)];
  if (kind === "error")
    return [badge("bad", record.code), " ", code(clip(String(record.error), SHOWN_TEXT))];
  const name = typeof type === "number" ? "0x" + type.toString(16).padStart(4, "0") : type;
  const head = [kind, name, sequence !== undefined && "#" + json(sequence)].filter(Boolean).join(" ");
  return [h("span", { className: "note" }, head + " "),
    body !== undefined && code(clip(json(body), SHOWN_TEXT))];
}

/** @param {import("./capture.js").Exchange} exchange */
function describe({ first, way, bytes, decoded }) {
  return h("li", { className: way },
    h("time", {}, clock(first.time, 3)),
    h("span", { className: "way" }, { in: "→ in", out: "← out", note: "" }[way]),
    h("div", { className: "hex" }, ...bytes ? describeBytes(bytes.record) : []),
    h("div", { className: "decoded" },
      ...decoded.map(({ record }) => h("p", {}, ...describeRecord(record)))));
}

/** @param {import("./capture.js").Exchange} exchange */
function keyOf({ first, bytes, decoded }) {
  return `${first.serial} ${bytes?.serial} ${decoded.length}`;
}

/**
 * Keeps a trace open until the signal, also through a restart of the gateway.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(lines: string[]) => void} receive
 * @param {(cause: string) => void} broke
 */
async function follow(path, signal, receive, broke) {
  while (!signal.aborted) {
    const cause = await stream(path, signal, receive).then(() => "it ended", (error) => error.message);
    if (!signal.aborted) broke(cause);
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

/**
 * Gives a function that has the work done soon, but in at most a fifth of the time, so that a flood
 * leaves the rest for keys.
 * @param {() => void} work
 */
function paced(work) {
  let due = false, pause = DRAW_MS;
  return () => {
    if (due) return;
    due = true;
    setTimeout(() => {
      const began = performance.now();
      due = false;
      work();
      pause = Math.max(DRAW_MS, 4 * (performance.now() - began));
    }, pause);
  };
}

/** @param {Capture} capture @param {string} id */
function save(capture, id) {
  const href = URL.createObjectURL(capture.file());
  h("a", { href, download: `${id.replace(/[^\w.-]/g, "_")}.trace.jsonl` }).click();
  URL.revokeObjectURL(href);
}

/**
 * @param {string} id
 * @param {() => any} known What is known of the device.
 * @param {AbortSignal} left
 * @returns {View}
 */
export function tracePanel(id, known, left) {
  let capture = new Capture(), following = new AbortController();
  let paused = false, fault = "connecting";
  const list = h("ol", { className: "trace", tabIndex: 0, ariaLabel: "Records, the newest last" });
  const state = h("span", { role: "status" }), tally = h("span", { className: "note" });
  const empty = h("p", { className: "empty" },
    "Nothing yet. An offline device shows from its next login; its address shows failed ones too.");
  const byAddress = h("option", { hidden: true });
  const subject = h("select", { ariaLabel: "What to trace", onchange: start },
    h("option", { value: devicePath(id, "trace") }, "This device"), byAddress);
  const pause = h("button", { onclick: () => (paused = !paused, draw()) });
  const download = h("button", { title: "For moongate replay", onclick: () => save(capture, id) },
    "Download");

  function draw() {
    const kept = capture.entries.length;
    fill(state, badge(fault ? "warn" : "good", fault || (paused ? "recording" : "live")));
    fill(tally, (kept < capture.received ? "the last " : "") + counted(kept, "record"));
    fill(pause, paused ? "Resume" : "Pause");
    download.disabled = !kept;
    if (paused) return;
    const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 8;
    [list.hidden, empty.hidden] = [!kept, kept > 0];
    fillList(list, capture.exchanges(SHOWN_RECORDS), keyOf, describe);
    if (atEnd) list.scrollTop = list.scrollHeight;
  }

  const drawSoon = paced(draw);

  /** @param {string[]} lines */
  function receive(lines) {
    capture.add(lines);
    fault = "";
    drawSoon();
  }

  function start() {
    following.abort();
    [capture, following, paused, fault] = [new Capture(), new AbortController(), false, "connecting"];
    follow(subject.value, following.signal, receive, (cause) => (fault = cause, draw()));
    draw();
  }

  function update() {
    const address = known()?.peer.replace(/:\d+$/, "");
    if (!address || byAddress.selected) return;
    Object.assign(byAddress, { hidden: false, value: `v1/peers/${encodeURIComponent(address)}/trace` });
    fill(byAddress, `All from ${address}`);
  }

  left.addEventListener("abort", () => following.abort());
  start();
  const tools = h("div", { className: "tools" }, state, tally, subject, pause, download);
  const element = card("Live trace", tools, list, empty);
  element.classList.add("tracer");
  return { element, update };
}
