// One reading of /metrics, and what two readings tell together.

export class Reading {
  /** @param {string} text Prometheus's text format. @param {number} time Unix seconds. */
  constructor(text, time) {
    this.time = time;
    /** @type {Map<string, Map<string, number>>} By name, and then by the value of its one label. */
    this.families = new Map();
    const samples = text.matchAll(/^moongate_(\w+)(?:\{\w+="(.*)"\})? (\S+)$/gm);
    for (const [, name, label = "", value] of samples)
      this.families.set(name, this.each(name).set(label, Number(value)));
  }

  /** @param {string} name @returns {Map<string, number>} */
  each(name) {
    return this.families.get(name) ?? new Map();
  }

  /** @param {string} name */
  total(name) {
    return [...this.each(name).values()].reduce((sum, value) => sum + value, 0);
  }
}

export class Interval {
  /** @param {Reading} start @param {Reading} end */
  constructor(start, end) {
    this.start = start;
    this.end = end;
    this.seconds = end.time - start.time;
  }

  /**
   * How much a counter grew, for one label or for all.
   * @param {string} name
   * @param {string} [label]
   */
  growth(name, label) {
    const read = (/** @type {Reading} */ reading) =>
      label === undefined ? reading.total(name) : reading.each(name).get(label) ?? 0;
    return Math.max(0, read(this.end) - read(this.start));
  }

  /** @param {string} name @param {string} [label] */
  rate(name, label) {
    return this.seconds > 0 ? this.growth(name, label) / this.seconds : null;
  }

  /**
   * Interpolates within a bucket, as Prometheus does. Null if nothing was observed.
   * @param {string} name
   * @param {number} share
   */
  quantile(name, share) {
    const buckets = name + "_bucket", rank = share * this.growth(buckets, "+Inf");
    if (!rank) return null;
    let floor = 0, below = 0;
    for (const bound of this.end.each(buckets).keys()) {
      if (bound === "+Inf") break;
      const within = this.growth(buckets, bound);
      if (within >= rank) return floor + (Number(bound) - floor) * (rank - below) / (within - below);
      [floor, below] = [Number(bound), within];
    }
    return floor;
  }

  /**
   * The share of its time that the busiest such thread was awake.
   * @param {string} kind How the threads' names start.
   */
  load(kind) {
    if (this.seconds <= 0) return null;
    const threads = [...this.end.each("busy_seconds_total").keys()];
    const shares = threads.filter((thread) => thread.startsWith(kind))
      .map((thread) => this.growth("busy_seconds_total", thread) / this.seconds);
    return Math.min(1, Math.max(0, ...shares));
  }
}
