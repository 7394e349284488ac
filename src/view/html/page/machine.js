// The registers, and what the program has written and read so far.

import { byId, classes, html, update } from "./dom.js";
import { seek } from "./moves.js";
import { countWhile, say, textAt, timeline } from "./timeline.js";

/** @import { View } from "./timeline.js" */

/** The output is cut into pieces of about so many characters, of which the browser lays out only those in sight. */
const PIECE = 2000;

/** @param {View} view */
export function drawRegisters(view) {
  const before = seek(view, -1) ?? view.at;
  const [now, earlier] = [view.at, before].map((at) =>
    timeline.registers.map((_, index) => textAt(timeline.parts[index], at)),
  );
  if (now[0] === "") return update(byId("registers"), [["none", () => html("p", "empty", say("no_registers"))]]);
  update(
    byId("registers"),
    timeline.registers.map((name, index) => {
      const changed = earlier[index] !== "" && now[index] !== earlier[index];
      const className = classes({ register: true, changed, long: now[index].length > 10 });
      return [className + now[index], () => html("div", className, html("b", "", name), html("span", "", now[index]))];
    }),
  );
}

/** The index of each piece's first write. A piece ends with a line. */
const pieceStarts = [0];
for (let [index, length] = [0, 0]; index < timeline.output.length; index++) {
  length += timeline.output[index].text.length;
  if (length < PIECE || !timeline.output[index].text.endsWith("\n")) continue;
  pieceStarts.push(index + 1);
  length = 0;
}
let writesShown = -1;

/** @param {View} view */
export function drawOutput({ at }, isMoved = false) {
  const [pane, { output }] = [byId("output"), timeline];
  const count = countWhile(output.length, (index) => output[index].step <= at);
  if (count === writesShown && !isMoved) return;
  writesShown = count;
  if (count === 0) return update(pane, [["none", () => html("div", "empty", say("no_output"))]]);
  const starts = pieceStarts.filter((start) => start < count);
  update(
    pane,
    starts.map((start, index) => {
      const [end, isRecent] = [starts[index + 1] ?? count, index >= starts.length - 2];
      const writes = () => output.slice(start, end).map(({ channel, text }) => html("span", channel, text));
      return [`${start} ${end} ${isRecent}`, () => html("div", isRecent ? "" : "earlier", ...writes())];
    }),
  );
  pane.scrollTop = pane.scrollHeight;
}
