// Shares out the window between the panes. Those that there is no room for take turns in a deck, under tabs.

import { byId, fill, html } from "./dom.js";
import { timeline } from "./timeline.js";

/** @import { View } from "./timeline.js" */
/** A column's panes, and at most one list of those in the deck. @typedef {(string | string[])[]} Column */

const hasHeap = timeline.blocks.length > 0;
const hasStatics = timeline.statics.length > 0;

/** Each column, after its share of the width. @param {View} view @returns {[number, Column][]} */
function columnsFor({ assembly, textbook }) {
  const [code, rest] = [
    ["source", "assembly"],
    ["heap", "statics", "tree", "registers", "output"],
  ];
  const isShort = innerHeight < 560;
  if (innerWidth < (isShort ? 560 : 700)) return [[1, [...code, ["stack", ...rest]]]];
  if (isShort && innerWidth < 850)
    return [
      [2, code],
      [3, [["stack", ...rest]]],
    ];
  if (isShort)
    return [
      [29, code],
      [38, ["stack"]],
      [33, [rest]],
    ];
  if (innerWidth < 1000)
    return [
      [1, [...code, rest]],
      [1, ["stack"]],
    ];
  if (hasHeap) {
    const below = assembly ? [["registers", "tree", "output"]] : [["tree", "registers"], "output"];
    return [
      [30, [...code, ...below]],
      [35, ["stack"]],
      [35, ["statics", "heap"]],
    ];
  }
  const [left, middle, right] = textbook && innerWidth >= 1200 ? [24, 56, 20] : [35, 40, 25];
  const beside = hasStatics
    ? ["statics", assembly ? ["registers", "tree"] : ["tree", "registers"]]
    : ["tree", "registers"];
  return [
    [left, [...code, "output"]],
    [middle, ["stack"]],
    [right, beside],
  ];
}

/** @param {string[]} names @param {string} shown */
function deckOf(names, shown) {
  const tabs = names.map((name) => {
    const tab = html("button", "", byId(`${name}-pane`).dataset.title);
    [tab.dataset.tab, tab.ariaPressed] = [name, String(name === shown)];
    return tab;
  });
  return html("div", "deck", html("div", "tabs", ...tabs), ...names.map((name) => byId(`${name}-pane`)));
}

let arrangement = "";

/** Moves the panes if need be, and says whether it did. @param {View} view */
export function arrangePanes(view) {
  /** @type {Record<string, boolean>} */
  const absent = { heap: !hasHeap, statics: !hasStatics, assembly: !view.assembly };
  /** @type {[number, Column][]} */
  const columns = view.isFigure
    ? [
        [1, ["stack"]],
        [1, ["statics", "heap"]],
      ]
    : columnsFor(view);
  const key = JSON.stringify([columns, absent, view.tab, innerWidth, innerHeight]);
  if (key === arrangement) return false;
  arrangement = key;
  const focus = document.activeElement instanceof HTMLElement ? document.activeElement : undefined;
  const sections = [...document.querySelectorAll("section")];
  for (const section of sections) byId("spare").append(Object.assign(section, { hidden: true }));
  /** @param {string | string[]} item */
  const place = (item) => {
    const names = [item].flat().filter((name) => !absent[name]);
    const shown = names.includes(view.tab) ? view.tab : names[0];
    if (shown) byId(`${shown}-pane`).hidden = false;
    return names.length > 1 ? deckOf(names, shown) : shown && byId(`${shown}-pane`);
  };
  const made = columns.map(([share, items]) => {
    const column = html("div", "column");
    column.style.flexGrow = String(share);
    return { column, children: items.map(place).filter((child) => typeof child === "object") };
  });
  for (const { column, children } of made) fill(column, children);
  fill(
    byId("columns"),
    made.map(({ column }) => column),
  );
  const kept = focus?.dataset.tab ? document.querySelector(`[data-tab=${focus.dataset.tab}]`) : focus;
  if (kept instanceof HTMLElement) kept.focus();
  return true;
}
