// An arrow for every pointer, on one layer over all the panes.

import { byId, clamp, isShown, svg, update } from "./dom.js";
import { placeOf } from "./heap.js";

/** @import { Arrow } from "./timeline.js" */
/** @import { Cell, Memory } from "./memory.js" */
/** @typedef {[number, number]} Point */
/** @typedef {{line: string, tip: Point, heading: Point}} Route */

const [LANES, LANE_WIDTH, HEAD] = [4, 5, 8];

/** Out into the margin and back, for two rows of one pane. @param {DOMRect} from @param {DOMRect} to
 * @param {Point[][]} lanes @returns {Route} */
function byLane(from, to, lanes) {
  // An arrow leaves above a row's middle and arrives below it, so that a chain reads as separate links.
  const [start, end] = [from.top + from.height * 0.3, to.top + to.height * 0.7];
  const [low, high] = [Math.min(start, end), Math.max(start, end)];
  const lane = lanes.find((spans) => spans.every(([top, bottom]) => high < top || bottom < low)) ?? lanes[LANES - 1];
  lane.push([low, high]);
  const [x, reach, turn] = [from.right + 2, 7 + LANE_WIDTH * lanes.indexOf(lane), end < start ? -4 : 4];
  const line = `M${x} ${start}h${reach}q4 0 4 ${turn}V${end - turn}q0 ${turn} -4 ${turn}H${x + HEAD / 2}`;
  return { line, tip: [x, end], heading: [-1, 0] };
}

/** A curve that leaves in one direction and arrives in another.
 * @param {Point} start @param {Point} leaving @param {Point} tip @param {Point} heading @returns {Route} */
function curve([x, y], leaving, tip, heading) {
  const end = [tip[0] - heading[0] * HEAD * 0.8, tip[1] - heading[1] * HEAD * 0.8];
  const pull = (/** @type {Point} */ [across]) => clamp(Math.abs(across ? end[0] - x : end[1] - y) / 2, 10, 90);
  const first = [x + leaving[0] * pull(leaving), y + leaving[1] * pull(leaving)];
  const second = [end[0] - heading[0] * pull(heading), end[1] - heading[1] * pull(heading)];
  return { line: `M${x} ${y}C${first} ${second} ${end}`, tip, heading };
}

/** From a field of one block, by the nearest sides, to another. @param {DOMRect} field @param {DOMRect} own
 * @param {DOMRect} to @param {boolean} isInline */
function betweenBlocks(field, own, to, isInline) {
  const y = field.top + field.height / 2;
  /** @type {Point} */
  const dot = [isInline ? field.right - field.height * 0.45 : field.left + field.width / 2, y];
  const middle = to.left + to.width / 2;
  if (to.top >= own.bottom) return curve(dot, [0, 1], [clamp(dot[0], middle - 8, to.right - 8), to.top], [0, 1]);
  const level = clamp(y, to.top + 8, to.bottom - 6);
  if (to.left >= own.right)
    return curve(isInline ? dot : [own.right, y - 7], [1, 0], [to.left, level - (isInline ? 0 : 7)], [1, 0]);
  if (to.right <= own.left) return curve([own.left, y], [-1, 0], [to.right, level], [-1, 0]);
  // Straight above, or the block itself: round by the left.
  return curve([own.left, y], [-1, 0], [to.left, to.top + 8], [1, 0]);
}

/** From a row to something in another pane, as far as that pane shows it.
 * @param {DOMRect} from @param {DOMRect} to @param {DOMRect} pane */
function acrossPanes(from, to, pane) {
  const [y, level] = [
    from.top + from.height / 2,
    clamp(to.top + Math.min(to.height / 2, 9), pane.top + 4, pane.bottom - 4),
  ];
  const [left, right] = [to.left, to.right].map((x) => clamp(x, pane.left + HEAD, pane.right - HEAD));
  if (pane.left >= from.right) return curve([from.right, y], [1, 0], [left, level], [1, 0]);
  if (pane.right <= from.left) return curve([from.left, y], [-1, 0], [right, level], [-1, 0]);
  return curve([from.left, y], [-1, 0], [left, level], [1, 0]);
}

/** From a row to a block that has others on its left: down the heap's margin, and along the gap above the block.
 * @param {DOMRect} from @param {DOMRect} to @param {DOMRect} pane @returns {Route} */
function overBlocks(from, to, pane) {
  const [y, x, lane] = [from.top + from.height / 2, to.left + 12, to.top - 1.5 * HEAD];
  const isBeside = pane.left >= from.right;
  const { line } = curve(
    [isBeside ? from.right : from.left, y],
    [isBeside ? 1 : -1, 0],
    [pane.left + 26, lane],
    [1, 0],
  );
  return { line: `${line}H${x - 4}q4 0 4 4`, tip: [x, to.top], heading: [0, 1] };
}

/** A cell's line, from edge to edge of its box. @param {Cell} cell */
function rowOf({ element, box }) {
  const [own, edges] = [element, element?.closest(".slot") ?? box.element].map((it) => it?.getBoundingClientRect());
  return own && edges && own.height > 0 ? new DOMRect(edges.left, own.top, edges.width, own.height) : undefined;
}

/** @param {Route} route @param {string} className */
function arrowElement({ line, tip: [x, y], heading: [dx, dy] }, className) {
  const [baseX, baseY] = [x - dx * HEAD, y - dy * HEAD];
  const head = `M${x} ${y}L${baseX - dy * 4} ${baseY - dx * 4}L${baseX + dy * 4} ${baseY + dx * 4}z`;
  return svg("g", { class: className }, svg("path", { d: line }), svg("path", { d: head, class: "head" }));
}

/** @param {Memory} memory @param {{from: Cell, arrow: Arrow, to?: Cell}[]} links */
export function drawArrows({ blocks }, links) {
  const panes = Object.fromEntries(["stack", "statics", "heap"].map((id) => [id, byId(id).getBoundingClientRect()]));
  const [lanes, origin] = [/** @type {Record<string, Point[][]>} */ ({}), byId("arrows").getBoundingClientRect()];
  /** The arrows that stay in a pane are cut off at its edges. @type {Record<string, [string, () => Element][]>} */
  const layers = { stack: [], statics: [], heap: [], across: [] };
  for (const { from, arrow, to } of links) {
    const [block, start] = [blocks.get(arrow.block ?? -1), rowOf(from)];
    const [source, target] = [from.box.pane, block ? "heap" : to?.box.pane];
    const isElement = to && to.address > to.box.address;
    const end = block && !(isElement && source !== "heap") ? placeOf(block) : to && rowOf(to);
    if (!start || !end || !target || to === from || !isShown(byId(source)) || !isShown(byId(target))) continue;
    if (source !== target && (start.top < panes[source].top - 4 || start.bottom > panes[source].bottom + 4)) continue;
    lanes[source] ??= Array.from({ length: LANES }, () => []);
    const field = /** @type {HTMLElement} */ (from.element).getBoundingClientRect();
    const pane = panes[target];
    const isClear = end.top > pane.top + 2 * HEAD && end.top < pane.bottom && end.left + 12 < pane.right;
    const isBehind = block && end.left > pane.left + 40 && isClear && start.left < pane.right;
    const within = () =>
      from.box.block
        ? betweenBlocks(field, placeOf(from.box.block), end, from.row.fields.length === 1)
        : byLane(start, end, lanes[source]);
    const route = source === target ? within() : (isBehind ? overBlocks : acrossPanes)(start, end, pane);
    const kind = arrow.dangles ? "dangling" : from.row.role === "saved_register" ? "chain" : "pointer";
    layers[source === target ? source : "across"].push([kind + route.line, () => arrowElement(route, kind)]);
  }
  for (const [name, arrows] of Object.entries(layers)) {
    const [layer, { left, top, width, height }] = [byId(`${name}-arrows`), panes[name] ?? origin];
    const place = {
      x: left - origin.left,
      y: top - origin.top,
      width,
      height,
      viewBox: `${left} ${top} ${width || 1} ${height || 1}`,
    };
    for (const [key, value] of Object.entries(place)) layer.setAttribute(key, String(value));
    update(layer, arrows);
  }
}
