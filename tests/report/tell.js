/** How a probe hands over what it saw: as JSON that comes unchanged through the dump of the page. */
const tell = (/** @type {object} */ seen) => {
  const escape = (/** @type {string} */ sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
  document.body.textContent = `SEEN${JSON.stringify(seen).replace(/[<>&\u00a0]/g, escape)}SEEN`;
};
