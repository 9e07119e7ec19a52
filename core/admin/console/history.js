// A device's latest events. The store has no index by device, so they come from reading backwards
// in steps, of which only so many are taken unasked.
import { devicePath, get, withQuery } from "./api.js";
import { badge, card, code, fill, fillList, h, row, table } from "./dom.js";
import { clip, json, moment } from "./format.js";

const SHOWN = 50, STEPS = 64, DATA_LIMIT = 2000;

/** @type {Record<string, "good" | "warn" | "bad">} */
const TONES = Object.assign(Object.create(null), { online: "good", offline: "warn", error: "bad" });

export class History {
  /** @type {any[]} The newest first. */ events = [];
  /** @type {any} The last page that was read: its `next`, `more` and `reached`. */ far = null;
  /** @type {Error | null} */ error = null;
  /** @type {string | undefined} The store's end when it was last asked. */ #newest;
  #limit = SHOWN;
  busy = false;

  /** @param {string} id @param {AbortSignal} left @param {() => void} changed */
  constructor(id, left, changed) {
    this.id = id;
    this.left = left;
    this.changed = changed;
  }

  /** Gets what is new, which the first time is everything. */
  refresh() {
    return this.#attempt(async () => {
      const { events, last, newest } = await this.#read(undefined, this.#newest, this.#limit);
      // Unless the new events reach down to the old ones, they replace them.
      const joins = this.#newest && !last.more;
      this.events = joins ? [...events, ...this.events] : events;
      if (!joins) this.far = last;
      this.#newest = newest;
      const [dropped] = this.events.splice(this.#limit);
      if (dropped) this.far = { next: dropped.id, more: true, reached: dropped.time };
    });
  }

  lookFurther() {
    return this.#attempt(async () => {
      const { events, last } = await this.#read(this.far.next, undefined, SHOWN);
      this.events.push(...events);
      this.#limit = Math.max(this.#limit, this.events.length);
      this.far = last;
    });
  }

  /** @param {string | undefined} from @param {string | undefined} after @param {number} wanted */
  async #read(from, after, wanted) {
    const events = [];
    for (let step = 1, newest; ; step++) {
      /** @type {Record<string, any>} */
      const query = { from, after, limit: wanted - events.length };
      const page = await get(withQuery(devicePath(this.id, "events"), query));
      events.push(...page.events);
      newest ??= page.newest;
      from = page.next;
      if (!page.more || events.length === wanted || step === STEPS || this.left.aborted)
        return { events, newest, last: { next: page.next, more: page.more, reached: page.reached } };
    }
  }

  /** @param {() => Promise<void>} work */
  async #attempt(work) {
    if (this.busy) return;
    this.busy = true;
    this.error = await work().then(() => null, (error) => error);
    // The next answer may be another store's, after a restore or from another node.
    if (this.error) this.#newest = undefined;
    this.busy = false;
    this.changed();
  }
}

/** @param {any} event */
function describe({ time, topic, data }) {
  return row(moment(time), badge(TONES[topic] ?? "plain", topic), code(clip(json(data), DATA_LIMIT)));
}

/** @param {History} history @returns {View} */
export function eventsPanel(history) {
  const body = h("tbody"), list = table(["Time", "Topic", "Data"], body);
  const remark = h("p", { className: "note" });
  const further = h("button", { hidden: true, onclick: () => history.lookFurther() }, "Look further back");
  Object.assign(list, { tabIndex: 0, role: "group", ariaLabel: "Events, the newest first" });
  list.classList.add("events");

  function update() {
    const { events, far, error } = history;
    fillList(body, events, (event) => event.id, describe);
    list.hidden = !events.length;
    further.hidden = !far?.more;
    fill(remark, error ? `The events cannot be read: ${error.message}.`
      : !far ? "Searching the store…"
      : far.more ? `Searched back to ${moment(far.reached)}.`
      : `The store has no ${events.length ? "earlier " : ""}events of this device.`);
  }

  return {
    element: card("Recent events", list, h("div", { className: "pager" }, remark, further)),
    update,
  };
}
