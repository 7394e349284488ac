// Holds the current step, and turns keys, clicks and the address bar into moves.

import { byId, classes, fill, html, update } from "./dom.js";
import { drawPlot, fraction } from "./plot.js";
import { drawSource } from "./source.js";
import { drawStack } from "./stack.js";
import { seek, stepBefore, stepOf, unpack } from "./timeline.js";
import { drawTree, familiesOf } from "./tree.js";

/** @import { Grain, View } from "./timeline.js" */

const PLAY_MILLISECONDS = 700;
const MAX_WRITES = 200;

const timeline = await unpack(byId("data").textContent ?? "");
const families = familiesOf(timeline);
const scrubber = /** @type {HTMLInputElement} */ (byId("scrubber"));
const picker = /** @type {HTMLSelectElement} */ (byId("thread"));
const help = /** @type {HTMLDialogElement} */ (byId("help"));
const usualGrain = timeline.grains.includes("line") ? "line" : "call";
/** @type {View} */
const view = { timeline, at: 0, grain: usualGrain, assembly: false, textbook: false };
let [player, linkTimer, plotted] = [0, 0, 0];

const depthNow = () => timeline.steps[view.at].depth;

/** Where each move leads from here, if anywhere. @type {Record<string, () => number | undefined>} */
const moves = {
  first: () => (seek(view, -1) === undefined ? undefined : ownSteps()[0]),
  previous: () => seek(view, -1),
  next: () => seek(view, 1),
  last: () => (seek(view, 1) === undefined ? undefined : ownSteps()[1]),
  over: () => seek(view, 1, depthNow()),
  backOver: () => seek(view, -1, depthNow()),
  out: () => seek(view, 1, depthNow() - 1),
  backOut: () => seek(view, -1, depthNow() - 1),
  deepest: () => timeline.deepest,
  crash: () => timeline.crash ?? undefined,
  mark: () => (timeline.marks.find((mark) => mark.step > view.at) ?? timeline.marks[0])?.step,
  thread: () =>
    stepOfThread(
      timeline.threads[(timeline.threads.indexOf(timeline.steps[view.at].thread) + 1) % timeline.threads.length],
    ),
};

/** @type {Record<string, () => void>} */
const switches = {
  call: () => setGrain("call"),
  line: () => setGrain("line"),
  instruction: () => setGrain("instruction"),
  assembly: () => Object.assign(view, { assembly: !view.assembly }),
  textbook: () => Object.assign(view, { textbook: !view.textbook }),
  help: () => (help.open ? help.close() : help.showModal()),
  theme: () => {
    const root = document.documentElement;
    const isDark = getComputedStyle(root).colorScheme === "dark";
    root.dataset.theme = isDark ? "light" : "dark";
  },
};

/** @type {Record<string, string>} */
const KEYS = {
  ...{ ArrowRight: "next", ArrowLeft: "previous", n: "next", p: "previous", Home: "first", End: "last", " ": "play" },
  ...{ o: "over", O: "backOver", u: "out", U: "backOut", d: "deepest", x: "crash", m: "mark", t: "thread" },
  ...{ c: "call", l: "line", i: "instruction", a: "assembly", b: "textbook", "?": "help" },
};

/** The first and the last step of the current thread. */
function ownSteps() {
  const isOwn = (/** @type {{thread: number}} */ step) => step.thread === timeline.steps[view.at].thread;
  return [timeline.steps.findIndex(isOwn), timeline.steps.findLastIndex(isOwn)];
}

/** Where a thread is by now, or else where it starts. @param {number} thread */
function stepOfThread(thread) {
  const latest = timeline.steps.findLastIndex((step, index) => index <= view.at && step.thread === thread);
  return latest >= 0 ? latest : timeline.steps.findIndex((step) => step.thread === thread);
}

/** @param {Grain} grain */
function setGrain(grain) {
  if (timeline.grains.includes(grain))
    Object.assign(view, { grain, assembly: view.assembly || grain === "instruction" });
}

function drawRegisters() {
  /** @param {number} at */
  const valuesAt = (at) => timeline.steps[at].registers?.flatMap((bank) => timeline.banks[bank]) ?? [];
  const [now, before] = [valuesAt(view.at), valuesAt(stepBefore(view) ?? view.at)];
  const rows = timeline.registers.map((name, index) => {
    const value = now[index] ?? "not read";
    const changed = index < now.length && index < before.length && value !== before[index];
    const className = classes({ register: true, changed, empty: index >= now.length });
    const make = () =>
      html("div", className, html("dt", "", name), Object.assign(html("dd", "", value), { title: value }));
    return /** @type {[string, () => Element]} */ ([className + value, make]);
  });
  update(byId("registers"), rows);
}

function drawOutput() {
  const [pane, count] = [
    byId("output"),
    timeline.output.findLastIndex(({ seq }) => seq <= timeline.steps[view.at].seq) + 1,
  ];
  if (pane.dataset.count === String(count)) return;
  pane.dataset.count = String(count);
  const writes = timeline.output.slice(Math.max(0, count - MAX_WRITES), count);
  const spans = writes.map(({ stderr, text }) => html("span", stderr ? "stderr" : "", text));
  fill(pane, [
    count > 0 ? html("div", "", count > MAX_WRITES && "…\n", ...spans) : html("div", "empty", "Nothing yet."),
  ]);
}

function drawControls() {
  const step = timeline.steps[view.at];
  const pressed = { [view.grain]: true, assembly: view.assembly, textbook: view.textbook, play: player !== 0 };
  for (const button of document.querySelectorAll("button")) {
    const action = button.dataset.action ?? "";
    if (button.ariaPressed)
      button.ariaPressed = String(/** @type {Record<string, boolean>} */ (pressed)[action] ?? false);
    if (action in moves) button.ariaDisabled = String(moves[action]() === undefined);
  }
  byId("position").textContent = `Step ${step.seq.toLocaleString("en")} · depth ${step.depth.toLocaleString("en")}`;
  byId("playhead").style.left = `${100 * fraction(timeline, view.at)}%`;
  [scrubber.value, picker.value] = [String(view.at), String(step.thread)];
  if (plotted !== step.thread) drawPlot(timeline, step.thread);
  plotted = step.thread;
}

function draw() {
  const step = timeline.steps[view.at];
  document.body.className = classes({ "with-assembly": view.assembly, "with-textbook": view.textbook });
  Object.assign(byId("kind"), { textContent: step.kind, className: step.kind });
  fill(byId("sentence"), [timeline.sentences[step.sentence]]);
  const marks = timeline.marks.filter((mark) => mark.step === view.at);
  fill(
    byId("remarks"),
    marks.slice(0, 2).map(({ damage, text }) => html("p", classes({ damage }), text)),
  );
  drawControls();
  drawRegisters();
  drawOutput();
  drawSource(view);
  drawStack(view);
  drawTree(view, families);
  // Browsers limit how often the address may change.
  clearTimeout(linkTimer);
  linkTimer = window.setTimeout(writeLink, 100);
}

function writeLink() {
  const options = [
    view.grain !== usualGrain && `by=${view.grain}`,
    view.assembly && "assembly",
    view.textbook && "textbook",
  ];
  history.replaceState(null, "", `#${[`step=${timeline.steps[view.at].seq}`, ...options.filter(Boolean)].join("&")}`);
}

function readLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  // Reports group the digits of a number.
  const seq = Number(link.get("step")?.replaceAll(",", "")) || undefined;
  const at = seq === undefined ? timeline.start : stepOf(timeline, seq);
  const isAbsent = seq !== undefined && timeline.steps[at].seq !== seq;
  const absence = isAbsent && `Step ${seq} is not on this page; --from ${seq} makes one that starts there.`;
  fill(byId("notices"), [[absence, ...timeline.notices, timeline.log_end].filter(Boolean).join(" ")]);
  view.grain = timeline.grains.find((grain) => grain === link.get("by")) ?? usualGrain;
  Object.assign(view, {
    assembly: link.has("assembly") || timeline.files.length === 0,
    textbook: link.has("textbook"),
  });
  go(at);
}

function pause() {
  clearInterval(player);
  player = 0;
}

/** @param {number | undefined} at */
function go(at) {
  pause();
  view.at = at ?? view.at;
  draw();
}

function play() {
  if (moves.next() === undefined) view.at = ownSteps()[0];
  player = window.setInterval(() => {
    view.at = moves.next() ?? view.at;
    if (moves.next() === undefined) pause();
    draw();
  }, PLAY_MILLISECONDS);
}

/** @param {string} action */
function act(action) {
  if (action in moves) return go(moves[action]());
  if (action === "play") (player ? pause : play)();
  switches[action]?.();
  draw();
}

/** The data of the nearest element around an event's target that has `name`. @param {Event} event @param {string} name */
function dataAt({ target }, name) {
  return (target instanceof Element && target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`)) || undefined;
}

/** The next step at this line of the file that is shown, from the start again if need be. @param {number} number */
function stepAtLine(number) {
  const file = Number(byId("source").dataset.file);
  const visits = timeline.steps.flatMap(({ kind, place }, at) => {
    const line = kind === "line" && place !== undefined ? timeline.places[place].line : undefined;
    return line?.[0] === file && line[1] === number ? [at] : [];
  });
  return visits.find((at) => at > view.at) ?? visits[0];
}

addEventListener("keydown", (event) => {
  const action = KEYS[event.key];
  const isForControl = event.target === picker || (event.key === " " && event.target instanceof HTMLButtonElement);
  if (!action || isForControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act(action);
});
addEventListener("click", (event) => {
  const [action, step, seq, tab] = ["action", "step", "seq", "tab"].map((name) => dataAt(event, name));
  if (tab) byId("panes").dataset.shown = tab;
  if (action || tab) act(action ?? "");
  if (step) go(Number(step));
  if (seq) go(stepOf(timeline, Number(seq)));
  // After a click with the mouse, the space bar should play and not press that button again.
  if (event.detail > 0 && document.activeElement instanceof HTMLButtonElement) document.activeElement.blur();
});
byId("source").addEventListener("click", (event) => {
  if (getSelection()?.isCollapsed) go(stepAtLine(Number(dataAt(event, "row"))));
});
for (const type of ["pointerover", "pointerleave", "focusin", "focusout"]) {
  byId("stack").addEventListener(type, (event) => {
    const leads = type === "focusout" ? undefined : dataAt(event, "leads");
    drawSource(view, leads === undefined ? undefined : Number(leads));
  });
}
scrubber.addEventListener("input", () => {
  go(seek(view, -1, Infinity, Number(scrubber.value)) ?? ownSteps()[0]);
});
picker.addEventListener("change", () => {
  go(stepOfThread(Number(picker.value)));
  picker.blur();
});
addEventListener("hashchange", readLink);
addEventListener("resize", draw);

fill(
  picker,
  timeline.threads.map((thread) => new Option(`Thread ${thread}`, String(thread))),
);
picker.hidden = timeline.threads.length < 2;
scrubber.max = String(timeline.steps.length - 1);
[byId("name").textContent, byId("build").textContent] = [timeline.name, timeline.build ?? ""];
document.title = `${timeline.name} · stacklens`;
for (const grain of /** @type {Grain[]} */ (["line", "instruction"]))
  byId(`by-${grain}`).hidden = !timeline.grains.includes(grain);
[byId("to-crash").hidden, byId("to-mark").hidden] = [timeline.crash === null, timeline.marks.length === 0];
readLink();
