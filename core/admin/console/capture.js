// The records of a trace: kept within bounds, paired for reading, and saved for `moongate replay`.
import { parse } from "./api.js";

/**
 * @typedef {{serial: number, time: number, line: string, record?: any}} Entry
 * @typedef {object} Exchange Bytes, and what they mean.
 * @property {Entry} first
 * @property {"in" | "out" | "note"} way
 * @property {Entry} [bytes]
 * @property {Entry[]} decoded
 */

const RECORD_LIMIT = 10000, SIZE_LIMIT = 16 << 20, LOOK_BACK = 64, PARSE_LIMIT = 512 << 10;
const INBOUND = ["frame", "reply", "unmatched"], OUTBOUND = ["response", "notification", "request"];

/** @param {number} number @param {number} digits */
function hex(number, digits) {
  return number.toString(16).padStart(digits, "0");
}

/**
 * The read that a decoded frame came in. That is the last one, unless the frame had to wait: a
 * native request or reply is then found by its header.
 * @param {Exchange[]} exchanges
 * @param {any} record
 */
function readOf(exchanges, { peer, type, sequence }) {
  const reads = exchanges.slice(-LOOK_BACK).reverse()
    .filter(({ bytes }) => bytes?.record.kind === "read" && bytes.record.peer === peer);
  const header = Number.isInteger(type) && Number.isInteger(sequence) &&
    new RegExp(`4d4701..${hex(type, 4)}.{8}${hex(sequence, 8)}`);
  return header && reads.find(({ bytes }) => header.test(bytes?.record.hex)) || reads[0];
}

export class Capture {
  /** @type {Entry[]} In the order of time, which is not that of arrival: two threads make them. */
  entries = [];
  received = 0;
  #size = 0;

  /**
   * A flood brings far more than is ever shown, so a line is parsed only once it is.
   * @param {string[]} lines Each a record as JSON.
   */
  add(lines) {
    const { entries } = this;
    for (const line of lines) {
      // The notice of dropped records has no time.
      const time = Number(/^\{"time":([^,]+)/.exec(line)?.[1] ?? entries.at(-1)?.time ?? 0);
      let at = entries.length;
      while (at && entries[at - 1].time > time) at--;
      entries.splice(at, 0, { serial: this.received++, time, line });
      this.#size += line.length;
    }
    let surplus = 0;
    while (entries.length - surplus > RECORD_LIMIT || this.#size > SIZE_LIMIT)
      this.#size -= entries[surplus++].line.length;
    entries.splice(0, surplus);
  }

  /** JSON lines, as the gateway wrote them. */
  file() {
    return new Blob(this.entries.map(({ line }) => line + "\n"), { type: "application/jsonl" });
  }

  /**
   * The last entries, parsed: fewer than `count` if more would be too much work at once.
   * @param {number} count
   */
  #last(count) {
    const last = this.entries.slice(-count);
    let first = last.length;
    for (let room = PARSE_LIMIT; first && (room > 0 || last[first - 1].record);) {
      const entry = last[--first];
      if (!entry.record) room -= entry.line.length;
      entry.record ??= parse(entry.line);
    }
    return last.slice(first);
  }

  /**
   * Pairs the last records. A frame is decoded after its read, and written after it was made.
   * @param {number} count
   */
  exchanges(count) {
    /** @type {Exchange[]} */
    const exchanges = [];
    /** @type {Map<string, Exchange>} By peer: what the script sent, whose bytes have not come. */
    const unwritten = new Map();

    /** @param {Entry} first @param {Exchange["way"]} way */
    function begin(first, way) {
      exchanges.push({ first, way, decoded: [] });
      return exchanges[exchanges.length - 1];
    }

    for (const entry of this.#last(count)) {
      const { kind, peer } = entry.record;
      if (kind === "read") {
        begin(entry, "in").bytes = entry;
      } else if (kind === "skipped") {
        Object.assign(begin(entry, "note"), { bytes: entry, decoded: [entry] });
      } else if (kind === "written") {
        (unwritten.get(peer) ?? begin(entry, "out")).bytes = entry;
        unwritten.delete(peer);
      } else if (INBOUND.includes(kind)) {
        (readOf(exchanges, entry.record) ?? begin(entry, "in")).decoded.push(entry);
      } else if (OUTBOUND.includes(kind)) {
        const exchange = unwritten.get(peer) ?? begin(entry, "out");
        exchange.decoded.push(entry);
        unwritten.set(peer, exchange);
      } else {
        begin(entry, "note").decoded.push(entry);
      }
    }
    return exchanges;
  }
}
