// Builds elements. Text only ever becomes text nodes, so nothing from the traced program is parsed as markup.

/** @typedef {Node | string | false | undefined} Child */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** `text` with a picture for each control character that would be unseen or would reorder it. @param {string} text */
function visible(text) {
  return text.replace(/(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (control) =>
    control < " " ? String.fromCharCode(0x2400 + control.charCodeAt(0)) : "\ufffd",
  );
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, children) {
  const present = children.filter((child) => child !== false && child !== undefined);
  parent.replaceChildren(...present.map((child) => (typeof child === "string" ? visible(child) : child)));
}

/** @param {string} tag @param {string} className @param {Child[]} children */
export function html(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  fill(element, children);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, children);
  return element;
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Gives `parent` these children, making only those whose keys differ from what is there. Most steps change little.
 * @param {Element} parent @param {[string, () => Element][]} children
 */
export function update(parent, children) {
  while (parent.children.length > children.length) parent.lastElementChild?.remove();
  for (const [index, [key, make]] of children.entries()) {
    const old = parent.children[index];
    if (old && keys.get(old) === key) continue;
    const made = make();
    keys.set(made, key);
    if (old) old.replaceWith(made);
    else parent.append(made);
  }
}

/** The names whose conditions hold, as a class list. @param {Record<string, unknown>} conditions */
export function classes(conditions) {
  return Object.keys(conditions)
    .filter((name) => conditions[name])
    .join(" ");
}

/** The class that gives an activation at this depth its colour, in every pane. @param {number} depth */
export function hue(depth) {
  return `hue${depth % 6}`;
}

/** Scrolls `pane` just enough to show `element` with a margin. @param {Element} pane @param {Element | null | undefined} element */
export function reveal(pane, element, margin = 44) {
  if (!element) return;
  const [outer, inner] = [pane.getBoundingClientRect(), element.getBoundingClientRect()];
  /** @param {number} before @param {number} after */
  const shift = (before, after) => Math.min(before, Math.max(after, 0));
  const room = clamp((outer.height - inner.height) / 2, 0, margin);
  pane.scrollTop += shift(inner.top - outer.top - room, inner.bottom - outer.bottom + room);
  if (inner.width < outer.width) pane.scrollLeft += shift(inner.left - outer.left - 8, inner.right - outer.right + 8);
}

/** Sets an element's text and classes, if they differ. @param {Element} element @param {string} text @param {string} className */
export function patch(element, text, className = element.className) {
  if (keys.get(element) !== text) fill(element, [text]);
  keys.set(element, text);
  if (element.className !== className) element.className = className;
}

/** The data of the nearest element around an event's target that has `name`. @param {Event} event @param {string} name */
export function dataAt({ target }, name) {
  return (target instanceof Element && target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`)) || undefined;
}

/** Whether an element is on the page, and not behind a tab. @param {HTMLElement} element */
export function isShown(element) {
  return element.closest("[hidden]") === null;
}

/** @param {number} number @param {number} low @param {number} high */
export function clamp(number, low, high) {
  return Math.max(low, Math.min(high, number));
}

/** The size of the page's text, which follows the window's. */
export function rem() {
  return Number.parseFloat(getComputedStyle(document.documentElement).fontSize);
}
