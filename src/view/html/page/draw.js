// Draws the current step in every pane.

import { drawArrows } from "./arrows.js";
import { drawCards, revealCards } from "./cards.js";
import { byId, classes, fill, html, patch, reveal } from "./dom.js";
import { blockOfNews, drawHeap, fitHeap, readHeap, revealBlock } from "./heap.js";
import { drawOutput, drawRegisters } from "./machine.js";
import { cellsOf, isChosen, linksOf, readMemory } from "./memory.js";
import { arrangePanes } from "./panes.js";
import { drawMarks, drawPlot, fraction } from "./plot.js";
import { drawSource } from "./source.js";
import { actionAt, depths, numbers, say, sentenceAt, textAt, timeline } from "./timeline.js";
import { drawTree } from "./tree.js";

/** @import { View } from "./timeline.js" */
/** @import { Memory } from "./memory.js" */
/** The line and the node that the keys have chosen. @typedef {{source?: number, tree?: number}} Cursor */

/** What is on screen. @type {{memory?: Memory, thread?: number}} */
export const drawn = {};

/** The bar under the pane of what is chosen. @param {Memory} memory @param {View} view */
function drawChoice({ stack, statics, heap }, view) {
  const [bar, { choice }] = [byId("choice"), view];
  bar.hidden = !choice || view.isFigure === true;
  if (!choice) return;
  const pane = byId(`${choice.pane}-pane`);
  if (bar.parentElement !== pane) pane.append(bar);
  const cell = cellsOf([...stack, ...statics, ...heap]).find((it) => isChosen(it, view));
  const extent = say("extent", choice.size, `0x${choice.address.toString(16)}`);
  const block = cell?.box.block && textAt(cell.box.card.summary, view.at);
  const value = cell?.value ? `${choice.name} = ${cell.value}${cell.pointee}` : choice.name;
  patch(byId("chosen"), [value, extent, block].filter(Boolean).join(" · "));
  return cell;
}

/** The stack, the statics, the heap and the arrows. With `follows`, the panes scroll to what matters.
 * @param {View} view @param {Memory} memory */
export function drawMemory(view, memory, follows = false) {
  const news = follows && view.choice?.pane !== "heap" && blockOfNews(memory, view);
  if (news) revealBlock(news);
  readHeap(memory, view);
  const links = linksOf(memory);
  drawCards(memory, view);
  drawHeap(memory, view);
  const chosen = drawChoice(memory, view);
  if (follows) revealCards(memory, view);
  if (follows && chosen) reveal(byId(chosen.box.pane), chosen.element, 24);
  drawArrows(memory, links);
}

/** @param {View} view @param {string} note */
function drawStory({ at }, note) {
  const { kind } = actionAt(at);
  patch(byId("kind"), at === timeline.crash ? "crash" : kind, kind);
  patch(byId("sentence"), sentenceAt(at));
  const marks = timeline.marks.filter(({ step }) => step === at);
  const remarks = marks.map(({ is_mistake, text }) => html("p", is_mistake ? "mistake" : "note", text));
  fill(byId("remarks"), [note !== "" && html("p", "answer", note), ...remarks]);
  byId("remarks").hidden = byId("remarks").children.length === 0;
}

/** @param {View} view @param {Cursor} cursor @param {string} note why the last move led nowhere */
export function draw(view, cursor, note) {
  const { at, thread } = view;
  document.body.className = classes({ upwards: timeline.upwards, figure: view.isFigure });
  drawStory(view, note);
  patch(byId("position"), say("position", numbers[at], depths[at]));
  byId("playhead").style.left = `${100 * fraction(at)}%`;
  const isMoved = arrangePanes(view);
  if (isMoved) {
    fitHeap();
    drawMarks();
  }
  if (drawn.thread !== thread) drawPlot(thread);
  Object.assign(drawn, { thread, memory: readMemory(view) });
  drawRegisters(view);
  drawOutput(view, isMoved);
  drawSource(view, cursor.source);
  drawTree(view, cursor.tree);
  drawMemory(view, /** @type {Memory} */ (drawn.memory), true);
}
