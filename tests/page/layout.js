// What must hold of the page at any size. It runs in the browser, so it uses nothing around it.

/** Everything that is overlapped, clipped, unreachable or too small, in words. */
export function layoutFaults() {
  /** @type {string[]} */
  const faults = [];
  const shown = (/** @type {string} */ selector) =>
    [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const nameOf = (/** @type {Element} */ it) =>
    `${it.id || it.className || it.tagName} “${it.textContent?.trim().slice(0, 30)}”`;
  const boxOf = (/** @type {Element} */ it) => it.getBoundingClientRect();
  const { scrollWidth, scrollHeight } = document.documentElement;
  if (scrollWidth > innerWidth || scrollHeight > innerHeight) faults.push(`the page is ${scrollWidth}×${scrollHeight}`);

  for (const group of [
    "header > *, #story, section, .tabs, #notices, #timeline, .group, #position",
    ".block",
    ".mark",
    ".frame",
  ]) {
    const all = shown(group);
    for (const [index, one] of all.entries()) {
      const a = boxOf(one);
      const meets = (/** @type {DOMRect} */ b) =>
        a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
      const isBeside = (/** @type {Element} */ other) =>
        group !== ".frame" || other.parentElement === one.parentElement;
      for (const other of all.slice(index + 1).filter(isBeside))
        if (meets(boxOf(other))) faults.push(`${nameOf(one)} overlaps ${nameOf(other)}`);
    }
  }
  for (const control of shown("button:not(.more), select")) {
    const { x, y, width, height } = boxOf(control);
    const isReachable = [0.25, 0.75].every((part) =>
      control.contains(document.elementFromPoint(x + width * part, y + height * part)),
    );
    if (!isReachable) faults.push(`${nameOf(control)} is covered or out of the window`);
    if (control.scrollWidth > control.clientWidth + 1) faults.push(`${nameOf(control)} is cut off`);
  }
  for (const pane of shown(".body")) {
    const isShort = pane.clientHeight < Math.min(44, pane.scrollHeight) || pane.clientHeight < 18;
    if (isShort || pane.clientWidth < 180) faults.push(`${pane.id} has only ${pane.clientWidth}×${pane.clientHeight}`);
    if (pane.id !== "heap" && pane.scrollWidth > pane.clientWidth + 1) faults.push(`${pane.id} scrolls sideways`);
  }
  for (const text of shown(".block h3, .block span, .register, .slot > span:not(.markers), .outline .result"))
    if (text.scrollWidth > text.clientWidth + 1 && (text.textContent?.length ?? 0) < 24)
      faults.push(`${nameOf(text)} is cut off`);
  for (const column of shown(".meaning, .record dd"))
    if (boxOf(column).width < 85) faults.push(`${nameOf(column)} is ${boxOf(column).width} px wide`);
  for (const text of shown("body *:not(script, option, title)")) {
    const scale = text instanceof SVGTextElement ? (text.getScreenCTM()?.a ?? 1) : 1;
    const size = scale * Number.parseFloat(getComputedStyle(text).fontSize);
    if (size < 10.8 && text.firstChild instanceof Text && text.firstChild.data.trim())
      faults.push(`${nameOf(text)} has ${size} px`);
  }
  for (const selector of ["#source .current", "#assembly .current", "#tree .current"]) {
    for (const row of shown(selector)) {
      const [own, pane] = [boxOf(row), boxOf(/** @type {Element} */ (row.closest(".body")))];
      if (own.top < pane.top - 1 || own.top + 14 > pane.bottom) faults.push(`${selector} is out of sight`);
    }
  }
  return faults;
}
