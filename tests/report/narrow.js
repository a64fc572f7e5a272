// Added to the end of a report by `browser.rs`, which opens it in a narrow window.
{
  const [figure, canvas, tip, reset, copy] = ["figure", "canvas", "#tip", "#reset", "#copy"].map((it) => all(it)[0]);
  const isOutOfView = (/** @type {HTMLElement} */ element) => {
    const [box, frame] = [element.getBoundingClientRect(), figure.getBoundingClientRect()];
    return box.left < frame.left - 1 || box.right > frame.right + 1;
  };

  /** @type {Set<string>} */
  const painted = new Set();
  CanvasRenderingContext2D.prototype.fillText = (/** @type {string} */ text) => void painted.add(text);
  all("td button")[0].click();
  const faultZooms = !reset.hidden;
  reset.click();

  const box = canvas.getBoundingClientRect();
  canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: box.left + 250, clientY: box.top + 60 }));
  const tipBefore = tip.textContent;
  canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "+" }));
  copy.click();

  tell({
    scrolled: figure.scrollLeft > 0,
    outOfView: all(".client, .culprit").filter(isOutOfView).map((it) => it.textContent),
    lanes: [...painted].filter((text) => text.startsWith("192")),
    shortened: distinctParts(["db-3.example.com", "db-12.example.com"]),
    faultZooms,
    tipFollowsZoom: !tip.hidden && tip.textContent !== tipBefore,
    copy: [copy.textContent, String(getSelection())],
  });
}
