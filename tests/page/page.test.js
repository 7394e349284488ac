// Drives pages in a browser, and checks what is on screen against the JSON of `trace` and `frames`.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { build, click, folder, middleOf, open, page, press, seqOn, settle, stacklens, texts } from "./browser.js";
import { layoutFaults } from "./layout.js";

const SIZES = [
  [1920, 1080],
  [1280, 720],
  [1024, 768],
  [915, 412],
  [390, 844],
];

/** @param {string} address */
function short(address) {
  return `0x…${address.slice(-4)}`;
}

async function story() {
  return (await texts("#story")).join().trim();
}

const fib = build("sample:fib");
const linked = build("tests/programs/linked.c", "--from", "line:40");
const overrun = build("sample:overrun");
const events = stacklens("trace", "sample:fib", "--detail", "instructions", "--format", "jsonl")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const calls = events.filter((event) => event.kind === "call");
const ending = (/** @type {number} */ id) => events.find((event) => event.kind === "return" && event.id === id).seq;

test("stepping by call shows the frames that `frames` gives, slot for slot", async () => {
  await open(fib);
  await press("c");
  const stops = events.filter(({ kind }) => kind === "call" || kind === "return");
  for (const [index, event] of stops.slice(0, 7).entries()) {
    assert.equal(await press(...(index > 0 ? ["ArrowRight"] : [])), event.seq);
    const at = ["--detail", "instructions", "--at", String(event.seq)];
    /** @type {{slots: {address: string, role: string, value: string | null, changed: boolean}[]}[]} */
    const frames = JSON.parse(stacklens("frames", "sample:fib", ...at, "--format", "json")).frames;
    const slots = frames.flatMap((frame) => frame.slots);
    assert.deepEqual(
      await texts(".slot .address"),
      slots.map(({ address }) => address.slice(-4)),
    );
    const values = await texts(".slot .value");
    for (const [row, { role, value }] of slots.entries()) {
      if (value && (role === "variable" || role === "return_address"))
        assert.ok([value, short(value)].includes(values[row]), value);
    }
    if (event.kind === "call" && index > 0) {
      const fresh = frames.at(-1)?.slots.filter(({ changed }) => changed) ?? [];
      assert.deepEqual(
        await texts(".frame:last-child .slot:has(.changed) .address"),
        fresh.map(({ address }) => address.slice(-4)),
      );
    }
    if (event.kind === "call") assert.deepEqual(await texts(".node.live .name"), await texts(".frame .label"));
  }
});

test("stepping by line and by instruction follows the trace, forwards and backwards", async () => {
  await open(fib);
  for (const event of events.filter(({ kind }) => ["call", "line", "return"].includes(kind)).slice(1, 9)) {
    assert.equal(await press("PageDown"), event.seq);
    if (event.kind === "line") assert.equal((await texts("#source .current code"))[0].trim(), event.source);
  }
  const instructions = events.filter(({ kind }) => kind === "instruction").slice(0, 20);
  await press("i");
  for (const [index, event] of instructions.entries()) {
    assert.equal(await press(index > 0 ? "n" : "Home"), event.seq);
    assert.deepEqual(await texts("#assembly .current code, .register:first-child span"), [
      event.text,
      short(event.rsp),
    ]);
    assert.deepEqual(await texts(".slot:has(.rsp) .address"), [event.rsp.slice(-4)]);
  }
  const call = instructions.findIndex(({ text }) => text === "call fib");
  assert.equal(await press(...Array(instructions.length - call - 2).fill("PageUp")), instructions[call + 1].seq);
  assert.equal(
    (await texts("#sentence"))[0],
    `call fib pushed the return address ${short(instructions[call].pushes)}, and rsp fell by 8.`,
  );
});

test("over, out, deepest, play and the scrubber", async () => {
  await open(fib);
  assert.equal(await press("c", "d"), calls[3].seq);
  assert.deepEqual([await press("u"), await press("u"), await press("U")], [ending(4), ending(3), calls[2].seq]);
  assert.equal(await press("o"), ending(3));
  const body = events.find(
    ({ kind, seq, phase }) => kind === "instruction" && seq > calls[3].seq && phase.includes("body"),
  );
  assert.equal(await press("d", "i", "n"), body.seq);
  const [x, y] = await middleOf("#scrubber");
  assert.equal(await press("l", "End"), events.at(-1).seq);
  assert.deepEqual([await texts("#output"), (await texts(".node .result")).length], [["2\n"], calls.length]);
  await page.mouse.click(x, y);
  assert.ok(Math.abs((await seqOn()) - events.length / 2) < events.length / 6);
  assert.deepEqual(await texts("#output"), ["Nothing yet."]);
  await press("c", "Home", " ");
  await page.waitForFunction((seq) => location.hash.startsWith(`#step=${seq}&`), {}, calls[1].seq);
});

test("a node leads to its call, a line to its run, and a return address to its line until the next step", async () => {
  await open(fib);
  assert.equal(await click("#source code", "n < 2"), events.find(({ source }) => source?.includes("n < 2")).seq);
  await click("#source code", "#include");
  assert.match(await story(), /Line 2 has no code of its own/);
  assert.equal(await click(".node", "fib(0)"), calls[4].seq);
  assert.deepEqual(await texts(".frame .label"), ["main", "fib(3)", "fib(2)", "fib(0)"]);
  assert.equal((await texts("#arrows .chain")).length, 3);
  await page.mouse.move(...(await middleOf(".slot", "→ main+")));
  assert.match((await texts("#source .preview code"))[0], /int x = fib/);
  await press("n");
  await settle();
  assert.deepEqual(await texts("#source .preview, #source .current .gutter"), ["6"]);
  await press("b");
  assert.deepEqual((await texts(".record dd:first-of-type")).slice(1), ["n = 3", "n = 2", "n = 0"]);
});

test("the keyboard alone reaches lines, calls and slots, and nothing behind the help", async () => {
  await open(fib);
  /** @param {string} id */
  const tabTo = async (id) => {
    for (let turn = 0; turn < 20 && (await page.evaluate(() => document.activeElement?.id)) !== id; turn++)
      await press("Tab");
  };
  await tabTo("source");
  assert.equal(await press("ArrowDown", "ArrowDown", "Enter"), events.find(({ line }) => line === 12).seq);
  await tabTo("stack");
  await press("ArrowUp");
  while (!(await texts("#chosen"))[0].startsWith("int x")) await press("ArrowUp");
  assert.match((await texts("#chosen"))[0], /^int x = 2 · 4 B at 0x7f/);
  await press("Home");
  assert.equal(await press("W"), events.find(({ line }) => line === 12).seq);
  await tabTo("tree");
  assert.equal(await press("ArrowDown", "ArrowDown", "Enter"), calls[2].seq);
  assert.equal(await press("?", "n", "End", "Escape"), calls[2].seq);
});

test("a link and a reload keep the step, the theme and the tab", async () => {
  const { seq } = events.find(({ kind }) => kind === "output");
  await open(`${fib}#step=${seq}`, SIZES[4]);
  assert.equal((await texts("#sentence"))[0], "The program wrote “2” to stdout.");
  await click("[data-tab=tree]");
  await click("[data-action=theme]");
  await page.reload();
  await settle();
  const theme = await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme);
  assert.deepEqual([await seqOn(), theme, await texts(".tabs [aria-pressed=true]")], [seq, "dark", ["Tree"]]);
  await open(`${fib}#step=9,000`);
  assert.match(await story(), /There is no step 9,000/);
});

test("whatever is left out comes with the command that shows it", async () => {
  const late = build("sample:fib", "--from", "2000", "--steps", "20", "--", "10");
  await open(`${late}#step=1,000`);
  assert.match(
    await story(),
    /Step 1,000 is left out here. This starts there: stacklens html sample:fib .*--from 1000 -- 10/,
  );
  await open(late);
  assert.equal(await seqOn(), 2000);
  assert.equal(await press("p"), await click(".mark.gap:nth-of-type(2)"));
  assert.match(await story(), /Steps [\d,]+ to 1,999 are left out/);
  await click(".node.fold", "left out");
  assert.match(await story(), /This shows them: stacklens html/);
  await click("#source code", "int x = fib");
  assert.match(await story(), /Line 11 runs only in a part that is left out.*--from \d+ -- 10/);
});

test("blocks keep their places, every pointer has an arrow, and a field leads to its store", async () => {
  await open(linked, SIZES[0]);
  const places = () =>
    page.$$eval(".block", (all) =>
      all.map((it) => `${it.querySelector("h3")?.textContent?.split(" ")[0]} ${it.getAttribute("style")}`).sort(),
    );
  const before = await places();
  // head, middle, root, gone, one link of the list, and five of the tree.
  assert.deepEqual([(await texts("#arrows .pointer")).length, (await texts("#arrows .dangling")).length], [9, 1]);
  assert.deepEqual(await texts(".freed h3"), ["item#3 freed"]);
  await click(".block .field", "key30");
  await click("[data-action=writer]");
  assert.match(await story(), /Line 22 set tree->key to 30/);
  const earlier = await places();
  assert.ok(earlier.length === 5 && earlier.every((place) => before.includes(place)), String(earlier));
  assert.deepEqual(await texts(".block .changed.chosen"), ["30"]);
});

test("a step is saved as a figure that stands by itself", async () => {
  await open(linked, SIZES[3]);
  const [name, figure] = await page.evaluate(async () => {
    /** @type {{file?: Blob, name?: string}} */
    const saved = {};
    URL.createObjectURL = (file) => String(Object.assign(saved, { file }));
    HTMLAnchorElement.prototype.click = function () {
      saved.name = this.download;
    };
    dispatchEvent(new KeyboardEvent("keydown", { key: "s" }));
    return [saved.name ?? "", (await saved.file?.text()) ?? ""];
  });
  assert.equal(name, `linked.c-step-${await seqOn()}.svg`);
  for (const words of ["Line 39 freed item#3", "int keys[6]", "struct item *head", "node#9", "item#3 freed"])
    assert.ok(figure.includes(words), words);
  assert.doesNotMatch(figure, /foreignObject|var\(|color\(|class=/);
  assert.deepEqual(await page.evaluate(layoutFaults), []);
});

test("a crash opens at its cause, and damage is marked at its line", async () => {
  await open(overrun);
  await click(".mark.mistake");
  assert.match(await story(), /greet/);
  assert.deepEqual(await texts("#source .current .gutter"), ["8"]);
  await press("x");
  assert.ok((await texts(".slot.return_address.damaged")).length > 0);
  await open(build("sample:endless", "--stack-size", "64K", "--steps", "100"));
  assert.match(await story(), /the stack overflowed.*recursion that does not end/);
  assert.match((await texts(".folded .label"))[0], /[\d,]+ frames not shown/);
});

test("looking at another thread and back changes nothing", async () => {
  await open(build("tests/programs/busy_lines.c", "--steps", "3000"));
  await page.select("#thread", "3");
  const seq = await press("c", "n", "n");
  assert.match((await texts("#frames .label")).at(-1) ?? "", /triangle/);
  await page.select("#thread", "1");
  assert.equal((await texts("#frames .label"))[0], "main");
  await page.select("#thread", "3");
  assert.equal(await seqOn(), seq);
});

for (const size of SIZES) {
  test(`at ${size.join("×")} nothing is overlapped, clipped or unreachable`, async () => {
    for (const [url, keys] of [
      [linked, ["i", "b"]],
      [overrun, ["m", "a", "b"]],
      [fib, ["d"]],
    ]) {
      await open(String(url), size);
      const reached = new Set();
      for (const key of ["", ...keys]) {
        if (key) await press(key);
        for (const tab of key === "" ? ["", ...(await texts(".tabs button")).reverse()] : [""]) {
          if (tab) await click(".tabs button", tab);
          assert.deepEqual(await page.evaluate(layoutFaults), [], `${await page.title()} after ${key}${tab}`);
          for (const id of await page.$$eval("section:not([hidden]) .body", (all) => all.map(({ id }) => id)))
            reached.add(id);
        }
      }
      const panes = ["source", "stack", "tree", "registers", "output", ...(url === linked ? ["statics", "heap"] : [])];
      assert.deepEqual(
        panes.filter((id) => !reached.has(id)),
        [],
      );
    }
  });
}

for (const theme of ["light", "dark"]) {
  test(`the ${theme} theme passes an accessibility check`, async () => {
    for (const [url, keys] of [
      [`${linked}#theme=${theme}`, ["n"]],
      [`${overrun}#theme=${theme}&assembly&textbook`, ["m"]],
      [`${fib}#theme=${theme}`, ["?"]],
    ]) {
      await open(String(url));
      await click(".slot");
      await press(...keys);
      await page.evaluate(axe.source);
      const { violations } =
        (await page.evaluate(() => /** @type {Window & {axe?: typeof axe}} */ (window).axe?.run())) ?? assert.fail();
      assert.deepEqual(
        violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => `${node.target} ${node.failureSummary}`)}`),
        [],
      );
    }
  });
}

test("what comes from the program stays text", async () => {
  const hostile = "</script><img src=x onerror=alert(1)>'&amp;";
  const source = join(folder, "<b>&.c");
  const lines = [
    "#include <stdio.h>",
    "void say(const char *text) { puts(text); }",
    `int main(void) { say("${hostile}"); say("\\033[31m/*data*/"); }`,
  ];
  writeFileSync(source, lines.join("\n"));
  await open(build(source));
  await press("d");
  assert.deepEqual([await texts("#name"), await texts("#source code")], [["<b>&.c"], lines]);
  assert.ok((await texts(".slot .value")).includes(`"${hostile}"`));
  await press("End");
  assert.deepEqual([await texts("#output"), await texts("img")], [[`${hostile}\n␛[31m/*data*/\n`], []]);
});
