/// <reference path="plot.js" />
// What a reader can do: hover, zoom, filter and copy. Text reaches the page only through `textContent`.

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ (Array.from(document.querySelectorAll(selector)));

/**
 * Makes switches of the buttons that have the attribute `data-<name>`.
 * @param {string} name @param {(value: string, on: boolean) => void} changed
 */
function onToggle(name, changed) {
  for (const button of all(`button[data-${name}]`)) {
    button.onclick = () => {
      const on = button.ariaPressed !== "true";
      button.ariaPressed = String(on);
      changed(button.dataset[name] ?? "", on);
    };
  }
}

/**
 * The lines of the tooltip for a place on the chart.
 * @param {Plot} plot @param {number} x @param {number} y
 */
function describe(plot, x, y) {
  const { data } = plot;
  const row = plot.rows.find((row) => y >= row.top - 4 && y <= row.top + row.height + 4);
  const time = plot.timeAt(x);
  if (!row || time < plot.from || time > plot.to) return [];
  const at = (/** @type {number} */ time) => plot.formatTime(time, Math.min(1e-3, data.bin));

  if (row.kind === "latency") {
    let [nearest, least] = [/** @type {Point | null} */ (null), 12];
    for (const point of plot.pointsOf(row)) {
      const distance = Math.hypot(plot.x(point[0]) - x, plot.y(row, point[1]) - y);
      if (distance < least) [nearest, least] = [point, distance];
    }
    if (nearest) {
      const [called, latency, , outcome, text, weight] = nearest;
      const result = `${OUTCOMES[outcome]} after ${plot.formatLength(latency)}, called at ${at(called)}`;
      return [...text.split("\n"), result, ...(weight > 1 ? [`stands for ${weight} operations`] : [])];
    }
  }

  const bar = plot.barAt(time);
  const lines = [`${at(data.start + bar * data.bin)} to ${at(data.start + (bar + plot.stride) * data.bin)}`];
  if (row.kind === "lane") {
    const { name, ok } = data.lanes[row.of];
    lines.push(ok.length ? `clients of ${name}: ${plot.count(ok, bar)} ok` : name);
  } else {
    data.counts.forEach((counts, operation) => {
      const parts = counts.map((bins, outcome) => `${plot.count(bins, bar)} ${OUTCOMES[outcome]}`);
      if (plot.showsOperation[operation]) lines.push(`${data.operations[operation]}: ${parts.join(", ")}`);
    });
  }
  for (const { name, detail, lanes, start, end, recovered } of data.faults) {
    if (time < start || time > (recovered ?? end) || (row.kind === "lane" && !lanes.includes(row.of))) continue;
    const recovery = recovered === null ? "" : `; recovered in ${plot.formatLength(recovered - end)}`;
    lines.push(`${name} ${detail}, for ${plot.formatLength(end - start)}${recovery}`);
  }
  return lines.slice(0, 16);
}

/** @param {HTMLElement} chart */
function startChart(chart) {
  const [tip, cursor, reset, source] = ["#tip", "#cursor", "#reset", "#data"].map((id) => all(id)[0]);
  const canvas = /** @type {HTMLCanvasElement} */ (chart.querySelector("canvas"));
  const plot = new Plot(canvas, JSON.parse(source.textContent ?? ""));
  const { start, end, bin } = plot.data;

  /**
   * Where the drag began, during one.
   * @type {number | null}
   */
  let anchor = null;
  /**
   * Where the pointer is, while it is over the chart.
   * @type {[x: number, y: number] | null}
   */
  let pointer = null;

  function drawTip() {
    tip.hidden = cursor.hidden = true;
    if (!pointer) return;
    const [x, y] = pointer;
    const lines = anchor === null ? describe(plot, x, y) : [];
    cursor.hidden = x < plot.left;
    cursor.style.left = `${Math.min(x, anchor ?? x)}px`;
    cursor.style.width = `${Math.abs(x - (anchor ?? x))}px`;
    tip.hidden = !lines.length;
    tip.replaceChildren(...lines.map((line) => Object.assign(document.createElement("p"), { textContent: line })));
    tip.style.left = `${x > plot.width / 2 ? x - tip.offsetWidth - 14 : x + 14}px`;
    tip.style.top = `${y + 24}px`;
  }

  /** What lies under a pointer that has not moved changes with the chart. */
  function draw() {
    plot.draw();
    drawTip();
  }

  /** @param {number} from @param {number} to */
  function zoom(from, to) {
    const span = Math.min(end - start, Math.max(to - from, bin));
    plot.from = Math.max(start, Math.min((from + to - span) / 2, end - span));
    plot.to = plot.from + span;
    reset.hidden = span >= end - start;
    draw();
  }

  canvas.onpointerdown = (event) => {
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = ({ offsetX: x, offsetY: y }) => {
    const other = anchor ?? x;
    [anchor, pointer] = [null, [x, y]];
    if (Math.abs(x - other) > 4) zoom(plot.timeAt(Math.min(x, other)), plot.timeAt(Math.max(x, other)));
  };
  canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
    pointer = [x, y];
    drawTip();
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    anchor = pointer = null;
    drawTip();
  };
  canvas.ondblclick = reset.onclick = () => zoom(-end, 2 * end);
  canvas.onkeydown = (event) => {
    /**
     * How far each key moves the two ends, in spans.
     * @type {Record<string, number[]>}
     */
    const moves = {
      "+": [0.25, -0.25],
      "=": [0.25, -0.25],
      "-": [-0.5, 0.5],
      ArrowLeft: [-0.25, -0.25],
      ArrowRight: [0.25, 0.25],
      Escape: [-1e9, 1e9],
    };
    const [move, span] = [moves[event.key], plot.to - plot.from];
    if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    zoom(plot.from + move[0] * span, plot.to + move[1] * span);
  };

  for (const button of all("button[data-from]")) {
    button.onclick = () => {
      // All of a long fault would be all of the chart, so show how it begins.
      const from = Number(button.dataset.from);
      const to = Math.min(Number(button.dataset.to), from + (end - start) / 2);
      const margin = Math.max((to - from) / 8, 50 * bin);
      zoom(from - margin, to + margin);
      chart.scrollIntoView({ block: "center" });
    };
  }
  onToggle("operation", (operation, on) => {
    plot.showsOperation[Number(operation)] = on;
    draw();
  });
  onToggle("outcome", (outcome, on) => {
    plot.showsOutcome[OUTCOMES.indexOf(outcome)] = on;
    draw();
  });
  window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  draw();
}

/** @param {HTMLElement} logs */
function startLogs(logs) {
  onToggle("node", (node, on) => {
    for (const row of all("#logs tr")) if (row.dataset.node === node) row.hidden = !on;
  });
  const [focus] = all("#logs .event.bad");
  logs.scrollTop = focus ? focus.offsetTop - logs.clientHeight * 0.65 : logs.scrollHeight;
}

/** @param {HTMLElement} button */
function startCopy(button) {
  button.onclick = () => {
    getSelection()?.selectAllChildren(all(".command code")[0]);
    // Unlike `navigator.clipboard`, this is open to pages that are served over plain HTTP.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl-C";
  };
}

/**
 * Scrolls a timeline that is wider than the page to the operation that it is about. The clients' names stay
 * in view, and the bars' labels stay to the right of them.
 * @param {HTMLElement} timeline
 */
function reveal(timeline) {
  const figure = /** @type {HTMLElement} */ (timeline.closest("figure"));
  const names = timeline.querySelector(".client")?.getBoundingClientRect().width ?? 0;
  timeline.style.setProperty("--names", `${names}px`);
  const culprit = timeline.querySelector(".culprit");
  if (culprit) figure.scrollLeft += culprit.getBoundingClientRect().right + 40 - figure.getBoundingClientRect().right;
}

for (const anomaly of all(".anomaly")) {
  const revealAll = () => anomaly.querySelectorAll(".timeline").forEach((it) => reveal(/** @type {HTMLElement} */ (it)));
  anomaly.addEventListener("toggle", revealAll);
  revealAll();
}
all("#chart").forEach(startChart);
all("#logs").forEach(startLogs);
all("#copy").forEach(startCopy);
