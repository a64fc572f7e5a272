// Paints the chart: rows of throughput, latency and nodes over one time axis. `chart.rs` supplies the data.

/**
 * Times are seconds, or positions of records if the history is not `timed`.
 * An outcome is an index into OUTCOMES, and an operation an index into `operations`.
 * @typedef {[time: number, latency: number, operation: number, outcome: number, text: string, weight: number]} Point
 * @typedef {{name: string, ok: number[], failing: number[]}} Lane
 * @typedef {{name: string, state: string, detail: string, lanes: number[], start: number, end: number,
 *   recovered: number | null}} Fault
 * @typedef {{time: number, label: string, lane: number | null, grave: boolean}} Flag
 * @typedef {{timed: boolean, start: number, end: number, bin: number, operations: string[],
 *   counts: number[][][], points: Point[], lanes: Lane[], faults: Fault[], flags: Flag[]}} Data
 * @typedef {{top: number, height: number, kind: "throughput" | "latency" | "lane", of: number}} Row
 */

const OUTCOMES = ["ok", "fail", "info"];
/** The least and the most room to the left of the time axis. The nodes' names decide. */
const MARGINS = [128, 230];
const RIGHT = 20;
const TRACK = 18;

/**
 * The least of 1, 2, 5, 10, 20... that is at least `least`.
 * @param {number} least
 */
function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((step) => step * power >= least) ?? 10);
}

/** @param {number} value */
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * Names without the start and the end that they all share: `…3…` for `db-3.example.com`.
 * @param {string[]} names
 */
function distinctParts(names) {
  const split = names.map((name) => name.split(/(?<=[.:-])|(?=[.:-])/));
  const shared = (/** @type {number} */ at) => split.every((words) => words.length > 1 && words.at(at) === split[0].at(at));
  const [head, tail] = [shared(0) ? "…" : "", shared(-1) ? "…" : ""];
  while (shared(0)) split.forEach((words) => words.shift());
  while (shared(-1)) split.forEach((words) => words.pop());
  return split.map((words) => head + words.join("") + tail);
}

class Plot {
  /** @param {HTMLCanvasElement} canvas @param {Data} data */
  constructor(canvas, data) {
    this.canvas = canvas;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.style = getComputedStyle(canvas);
    this.data = data;
    this.from = data.start;
    this.to = data.end;
    this.width = 0;
    /** Where the time axis starts. */
    this.left = MARGINS[0];
    /** The lanes' names as they are painted. */
    this.names = data.lanes.map((lane) => lane.name);
    /** How many of the data's bins make one bar. */
    this.stride = 1;
    this.showsOperation = data.operations.map(() => true);
    this.showsOutcome = OUTCOMES.map(() => true);
    const decades = data.points.map((point) => Math.log10(point[1]));
    this.low = Math.floor(decades.reduce((a, b) => Math.min(a, b), Infinity));
    this.high = Math.max(this.low + 1, decades.reduce((a, b) => Math.max(a, b), -Infinity) + 0.15);
    this.tracks = data.lanes.map((_, lane) => this.stack(lane));
    /** @type {Row[]} */
    this.rows = [];
  }

  /**
   * A lane's faults, on as many tracks as keep them from overlapping.
   * @param {number} lane
   */
  stack(lane) {
    /** @type {Fault[][]} */
    const tracks = [[]];
    for (const fault of this.data.faults.filter((fault) => fault.lanes.includes(lane))) {
      const free = tracks.find((track) => (track.at(-1)?.end ?? -Infinity) <= fault.start);
      if (free) free.push(fault);
      else if (tracks.length < 4) tracks.push([fault]);
      else tracks[3].push(fault);
    }
    return tracks;
  }

  /** @param {number} time */
  x(time) {
    return this.left + ((time - this.from) / (this.to - this.from)) * (this.width - this.left - RIGHT);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + ((x - this.left) / (this.width - this.left - RIGHT)) * (this.to - this.from);
  }

  /** @param {Row} row @param {number} latency */
  y(row, latency) {
    return row.top + row.height * (1 - (Math.log10(latency) - this.low) / (this.high - this.low));
  }

  /**
   * The first bin of the bar that holds `time`.
   * @param {number} time
   */
  barAt(time) {
    return Math.max(0, Math.floor((time - this.data.start) / this.data.bin / this.stride)) * this.stride;
  }

  /** @param {number[]} bins @param {number} bar */
  count(bins, bar) {
    return sum(bins.slice(bar, bar + this.stride));
  }

  /** The visible bars, each with its first bin and its edges on whole pixels. */
  bars() {
    const edge = (/** @type {number} */ bin) => Math.round(this.x(this.data.start + bin * this.data.bin));
    const bars = [];
    for (let bar = this.barAt(this.from); bar <= this.barAt(this.to); bar += this.stride) {
      bars.push({ bar, left: edge(bar), width: edge(bar + this.stride) - edge(bar) });
    }
    return bars;
  }

  /** @param {Row} row */
  pointsOf(row) {
    return this.data.points.filter(
      ([time, , operation, outcome]) =>
        operation === row.of && this.showsOutcome[outcome] && time >= this.from && time <= this.to,
    );
  }

  /** @param {number} time @param {number} step the least difference that must show */
  formatTime(time, step) {
    if (!this.data.timed) return Math.round(time).toLocaleString("en");
    return `${time.toFixed(Math.min(9, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9))))} s`;
  }

  /** @param {number} length */
  formatLength(length) {
    if (!this.data.timed) return `${compact(length)} rec.`;
    if (length >= 1) return `${compact(length)} s`;
    return length >= 1e-3 ? `${compact(length * 1e3)} ms` : `${compact(length * 1e6)} µs`;
  }

  /**
   * Paints from here on in a colour of the style sheet.
   * @param {string} name
   */
  ink(name, alpha = 1) {
    this.pen.fillStyle = this.pen.strokeStyle = this.style.getPropertyValue(`--${name}`);
    this.pen.globalAlpha = alpha;
  }

  /**
   * @param {string} text @param {number} x @param {number} y
   * @param {{ink?: string, align?: CanvasTextAlign, bold?: boolean, room?: number}} options
   */
  write(text, x, y, { ink = "soft", align = "left", bold = false, room = Infinity } = {}) {
    this.ink(ink);
    this.pen.font = `${bold ? "600 12px" : "11px"} ${this.style.fontFamily}`;
    this.pen.textAlign = align;
    this.pen.textBaseline = "middle";
    while (text.length > 1 && this.pen.measureText(text).width > room) text = `${text.slice(0, -2)}…`;
    this.pen.fillText(text, x, y);
    return this.pen.measureText(text).width;
  }

  /**
   * Runs `paint` with all outside the time axis masked.
   * @param {() => void} paint
   */
  clipped(paint) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(this.left, 0, this.width - this.left - RIGHT, this.canvas.height);
    this.pen.clip();
    paint();
    this.pen.restore();
  }

  /** Widens the margin to fit the nodes' names, and shortens them if that is not enough. */
  fitNames() {
    this.pen.font = `600 12px ${this.style.fontFamily}`;
    const room = (/** @type {string[]} */ names) => 30 + Math.max(0, ...names.map((name) => this.pen.measureText(name).width));
    const most = Math.min(MARGINS[1], this.width / 4);
    this.names = this.data.lanes.map((lane) => lane.name);
    const nodes = this.names.filter((name) => name !== "cluster");
    if (room(nodes) > most && nodes.length > 1) this.names.splice(0, nodes.length, ...distinctParts(nodes));
    this.left = Math.ceil(Math.max(MARGINS[0], Math.min(room(this.names), most)));
  }

  /** Places the rows, and returns where the last one ends. */
  layOut() {
    let bottom = 8;
    this.rows = [];
    /** @type {(kind: Row["kind"], of: number, height: number, gap: number) => void} */
    const add = (kind, of, height, gap) => {
      this.rows.push({ kind, of, height, top: bottom + gap });
      bottom += gap + height;
    };
    const shown = this.data.operations.flatMap((_, operation) => (this.showsOperation[operation] ? [operation] : []));
    add("throughput", 0, 96, 16);
    for (const operation of shown) add("latency", operation, Math.max(76, Math.round(150 / shown.length)), 22);
    this.tracks.forEach((tracks, lane) => add("lane", lane, tracks.length * TRACK + 5, lane ? 5 : 20));
    return bottom;
  }

  draw() {
    const bottom = this.layOut();
    const scale = window.devicePixelRatio;
    this.width = this.canvas.clientWidth;
    this.canvas.style.height = `${bottom + 28}px`;
    this.canvas.width = this.width * scale;
    this.canvas.height = (bottom + 28) * scale;
    this.pen.scale(scale, scale);
    this.fitNames();

    // A bar is some pixels wide, and holds enough operations to be more than noise.
    const { start, end, bin, counts } = this.data;
    const sparse = (8 * (end - start)) / sum(counts.flat().map(sum));
    const span = this.to - this.from;
    this.stride = Math.max(1, roundUp(Math.max((3 * span) / this.width, Math.min(sparse, span / 20)) / bin));

    this.drawAxis(bottom);
    for (const row of this.rows) {
      if (row.kind === "throughput") this.drawThroughput(row);
      else if (row.kind === "latency") this.drawLatency(row);
      else this.drawLane(row);
    }
    this.drawFlags(bottom);
  }

  /** @param {number} bottom */
  drawAxis(bottom) {
    const step = Math.max(this.data.timed ? 0 : 1, roundUp(((this.to - this.from) * 90) / (this.width - this.left)));
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = Math.round(this.x(tick * step));
      this.write(this.formatTime(tick * step, step), x, bottom + 17, { align: "center" });
      this.pen.fillRect(x, bottom + 3, 1, 4);
    }
    if (!this.data.timed) this.write("record", 20, bottom + 17);
  }

  /**
   * The faults' shading, and the name of a row.
   * @param {Row} row @param {string} name @param {string} unit
   */
  drawFrame(row, name, unit) {
    this.write(name, 20, row.top + row.height / 2 - 8, { ink: "text", bold: true, room: this.left - 66 });
    this.write(unit, 20, row.top + row.height / 2 + 8);
    this.clipped(() => {
      this.ink("fault", 0.11);
      for (const { start, end } of this.data.faults) {
        this.pen.fillRect(this.x(start), row.top, Math.max(1, this.x(end) - this.x(start)), row.height);
      }
    });
  }

  /** @param {number} y @param {string} label */
  drawGridLine(y, label) {
    this.write(label, this.left - 6, y, { align: "right" });
    this.ink("fault", 0.18);
    this.pen.fillRect(this.left, Math.round(y), this.width - this.left - RIGHT, 1);
  }

  /** @param {Row} row */
  drawThroughput(row) {
    const { counts, bin, timed } = this.data;
    this.drawFrame(row, "Results", timed ? "a second" : "a record");
    const shown = counts.filter((_, operation) => this.showsOperation[operation]);
    /** @type {(bar: number, outcome: number) => number} */
    const rate = (bar, outcome) =>
      this.showsOutcome[outcome] ? sum(shown.map((bins) => this.count(bins[outcome], bar))) / (this.stride * bin) : 0;
    const bars = this.bars().map((bar) => ({ ...bar, rates: OUTCOMES.map((_, outcome) => rate(bar.bar, outcome)) }));
    const gap = bars.length * 7 < this.width ? 1 : 0;
    const peak = Math.max(...bars.map(({ rates }) => sum(rates))) * 1.05 || 1;
    for (let level = 0; level <= peak; level += roundUp(peak / 4)) {
      this.drawGridLine(row.top + row.height * (1 - level / peak), compact(level));
    }
    this.clipped(() => {
      for (const { left, width, rates } of bars) {
        let y = row.top + row.height;
        rates.forEach((rate, outcome) => {
          const height = rate && Math.max(1.5, (rate / peak) * row.height);
          this.ink(OUTCOMES[outcome], 0.85);
          this.pen.fillRect(left, (y -= height), width - gap, height);
        });
      }
    });
  }

  /** @param {Row} row */
  drawLatency(row) {
    this.drawFrame(row, this.data.operations[row.of], "latency");
    const step = Math.ceil(((this.high - this.low) * 15) / row.height);
    for (let decade = this.low; decade <= this.high; decade += step) {
      this.drawGridLine(this.y(row, 10 ** decade), this.formatLength(Number(`1e${decade}`)));
    }
    const { pen } = this;
    const points = this.pointsOf(row);
    for (const name of ["fail", "ok", "info"]) {
      const marks = points.filter((point) => OUTCOMES[point[3]] === name);
      const least = marks.length > 1500 ? 1.1 : marks.length > 300 ? 1.6 : 2.3;
      this.ink(name, name === "ok" ? 0.6 : 0.9);
      for (const [time, latency, , , , weight] of marks) {
        const [x, y, size] = [this.x(time), this.y(row, latency), least + Math.min(1.6, Math.log10(weight) * 0.8)];
        pen.beginPath();
        if (name === "fail") {
          pen.moveTo(x - size, y - size);
          pen.lineTo(x + size, y + size);
          pen.moveTo(x + size, y - size);
          pen.lineTo(x - size, y + size);
          pen.stroke();
        } else if (name === "info") {
          pen.moveTo(x, y - size - 1.5);
          pen.lineTo(x + size + 1, y + size);
          pen.lineTo(x - size - 1, y + size);
          pen.fill();
        } else {
          pen.arc(x, y, size, 0, 2 * Math.PI);
          pen.fill();
        }
      }
    }
  }

  /**
   * The faults of a node, above a strip that shows when its clients were served.
   * @param {Row} row
   */
  drawLane(row) {
    const lane = this.data.lanes[row.of];
    const strip = row.top + row.height - 4;
    this.write(this.names[row.of], 20, row.top + row.height / 2, { ink: "text", bold: true, room: this.left - 28 });
    this.clipped(() => {
      this.ink("well");
      this.pen.fillRect(this.left, row.top, this.width, row.height);
      for (const { bar, left, width } of this.bars()) {
        const served = this.count(lane.ok, bar) > 0;
        this.ink(served ? "ok" : "info", 0.85);
        if (served || this.count(lane.failing, bar)) this.pen.fillRect(left, strip + (served ? 2 : 0), width, served ? 2 : 4);
      }
      this.tracks[row.of].forEach((track, level) => {
        for (const fault of track) this.drawFault(fault, row.top + level * TRACK);
      });
    });
  }

  /**
   * Solid if the node is down, and outlined if it runs but is hindered.
   * @param {Fault} fault @param {number} top
   */
  drawFault(fault, top) {
    const [left, right] = [Math.max(this.left - 1, this.x(fault.start)), Math.min(this.width, this.x(fault.end))];
    if (fault.recovered !== null) {
      const end = this.x(fault.recovered);
      this.ink("fault");
      this.pen.fillRect(right, top + TRACK / 2 - 1, end - right, 1);
      if (end - right > 3) this.pen.fillRect(end - 1, top + TRACK / 2 - 4, 1, 7);
    }
    if (right < left) return;
    const down = ["dead", "stopped", "power lost"].includes(fault.state);
    this.pen.beginPath();
    this.pen.rect(left, top + 0.5, Math.max(2, right - left), TRACK - 2);
    this.ink("fault", down ? 1 : 0.22);
    this.pen.fill();
    this.ink("fault", 0.8);
    this.pen.setLineDash(fault.state === "paused" ? [3, 2] : []);
    this.pen.stroke();
    this.pen.setLineDash([]);
    const room = right - left - 8;
    if (room > 20) this.write(fault.state, left + 5, top + TRACK / 2, { ink: down ? "card" : "text", room });
  }

  /**
   * Marks anomalies, crashes and the final reads. A label gives way to an earlier one.
   * @param {number} bottom
   */
  drawFlags(bottom) {
    /** @type {[number, number][]} */
    const taken = [];
    for (const { time, label, lane, grave } of this.data.flags) {
      if (time < this.from || time > this.to) continue;
      const [x, ink] = [Math.round(this.x(time)), grave ? "bad" : "soft"];
      const row = this.rows.find((row) => row.kind === "lane" && row.of === lane);
      if (row) this.write("✕", x + 8, row.top + TRACK / 2, { ink, align: "center", bold: true });
      const reach = 7 * label.length + 12;
      const flipped = x + reach > this.width;
      const [left, right] = flipped ? [x - reach, x] : [x, x + reach];
      const top = taken.some(([from, to]) => left < to && from < right) ? 20 : 4;
      this.ink(ink, grave ? 1 : 0.6);
      this.pen.fillRect(x, top, grave ? 1.5 : 1, bottom - top);
      if (top > 4) continue;
      taken.push([left, right]);
      this.write(label, flipped ? x - 6 : x + 7, 11, { ink, align: flipped ? "right" : "left", bold: grave });
    }
  }
}
