// Added to the end of a report by `browser.rs`: uses the page as a reader would, and writes down what it saw.
{
  const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
  const canvas = /** @type {HTMLCanvasElement} */ (find("canvas"));
  const box = canvas.getBoundingClientRect();

  /** @param {string} type @param {number} x @param {number} y */
  const point = (type, x, y) =>
    canvas.dispatchEvent(new PointerEvent(type, { pointerId: 1, clientX: box.left + x, clientY: box.top + y }));

  /** How many pixels have about the blue of `ok`. */
  const blue = () => {
    const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    let count = 0;
    for (let at = 0; at < pixels.length; at += 4) if (pixels[at + 3] > 100 && pixels[at + 2] > pixels[at] + 100) count++;
    return count;
  };

  /** Every tooltip that a sweep over the chart brings up. */
  const sweep = () => {
    const tips = new Set();
    for (let y = 0; y < box.height; y += 10) {
      for (let x = 0; x < box.width; x += 20) {
        point("pointermove", x, y);
        if (!find("#tip").hidden) tips.add(find("#tip").textContent);
      }
    }
    return [...tips];
  };

  const [tips, painted] = [sweep(), blue()];
  point("pointerdown", box.width * 0.58, 50);
  point("pointerup", box.width * 0.68, 50);
  const zoomed = find("#reset").hidden ? [] : sweep();
  find("#reset").click();
  const repainted = blue();
  find("[data-outcome=ok]").click();
  const lines = () => document.querySelectorAll("#logs tr:not([hidden])").length;
  const linesBefore = lines();
  find("button[data-node]").click();

  const seen = {
    tips,
    zoomed,
    painted,
    repainted,
    filtered: blue(),
    hiddenLines: linesBefore - lines(),
    text: find("header").textContent + " " + find("main").textContent,
    title: document.title,
    intruders: document.querySelectorAll("img").length + Number("owned" in window),
    overflows: document.documentElement.scrollWidth > document.documentElement.clientWidth,
  };
  tell(seen);
}
