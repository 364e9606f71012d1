// The fallback rate, from the differences between readings of the gateway's counters.

const SECONDS = 60;
const KINDS = ["failed", "healthy", "model"]; // From the bottom up.

export class Chart {
  #readings = [];

  constructor(svg) {
    this.svg = svg;
  }

  /** Draws one more reading. Returns the latest share of fallbacks, or null without traffic. */
  add(time, counts) {
    this.#readings = [...this.#readings.filter((old) => old.time > time - SECONDS), { time, counts }];
    const spans = this.#readings.slice(1).map((end, index) => span(this.#readings[index], end));
    this.svg.replaceChildren(...spans.flatMap((each) => this.#bars(each, time - SECONDS)));
    const shares = spans.at(-1)?.shares;
    return shares ? 1 - shares.model : null;
  }

  /** The widgets of the last minute, by kind; null without readings. */
  totals() {
    const known = this.#readings.filter((reading) => reading.counts);
    return known.length ? Object.fromEntries(KINDS.map((k) => [k, known.at(-1).counts[k] - known[0].counts[k]])) : null;
  }

  clear() {
    this.#readings = [];
    this.svg.replaceChildren();
  }

  #bars({ from, to, shares }, origin) {
    let y = 100;
    return KINDS.filter((kind) => shares?.[kind]).map((kind) => {
      const bar = document.createElementNS(this.svg.namespaceURI, "rect");
      const height = 100 * shares[kind];
      y -= height;
      const attributes = { class: kind, x: from - origin, width: (to - from) * 0.85, y, height };
      for (const [name, value] of Object.entries(attributes)) bar.setAttribute(name, value);
      return bar;
    });
  }
}

function span(start, end) {
  const added = (kind) => end.counts[kind] - start.counts[kind];
  const total = start.counts && end.counts && KINDS.reduce((sum, kind) => sum + added(kind), 0);
  const shares = total > 0 ? Object.fromEntries(KINDS.map((k) => [k, added(k) / total])) : null;
  return { from: start.time, to: end.time, shares };
}
