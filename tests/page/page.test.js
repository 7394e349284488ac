// Drives pages in Chromium, and checks what is on screen against the JSON of `trace` and `frames`.
// STACKLENS and CHROMIUM name the programs, if they are not target/debug/stacklens and chromium on PATH.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

const root = fileURLToPath(new URL("../..", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "stacklens-page-"));
const browser = await chromium.launch({
  executablePath:
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
});
/** Errors of any page, and any request for something other than the page itself. @type {string[]} */
const complaints = [];
let pages = 0;

afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  assert.deepEqual(complaints.splice(0), []);
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** @param {string[]} args */
function stacklens(...args) {
  const program = process.env.STACKLENS ?? join(root, "target/debug/stacklens");
  return execFileSync(program, args, { cwd: root, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 26 });
}

/** @param {string} target @param {string[]} options */
function build(target, ...options) {
  const file = join(folder, `${++pages}.html`);
  stacklens("html", target, "-o", file, ...options);
  return pathToFileURL(file).href;
}

/** @param {string} url */
async function open(url, viewport = { width: 1280, height: 720 }) {
  const page = await browser.newPage({ viewport });
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("console", (message) => complaints.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || complaints.push(request.url()));
  await page.goto(url);
  await page.waitForSelector("#kind:not(:empty)", { state: "attached" });
  return page;
}

/** @param {Page} page @param {string} selector */
function texts(page, selector) {
  return page.locator(selector).allTextContents();
}

/** The number of the event on screen. @param {Page} page */
async function seqOn(page) {
  const [position] = await texts(page, "#position");
  return Number(position.replaceAll(",", "").match(/\d+/)?.[0]);
}

/** @param {Page} page @param {string[]} keys */
async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  return seqOn(page);
}

/** @param {string} address */
function short(address) {
  return `0x…${address.slice(-4)}`;
}

const fib = build("sample:fib");
const events = stacklens("trace", "sample:fib", "--detail", "instructions", "--format", "jsonl")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const calls = events.filter((event) => event.kind === "call");

test("stepping by call shows the frames that `frames` gives, slot for slot", async () => {
  const page = await open(fib);
  await press(page, "c");
  for (const [index, event] of events.filter(({ kind }) => kind === "call" || kind === "return").entries()) {
    assert.equal(await press(page, ...(index > 0 ? ["ArrowRight"] : [])), event.seq);
    const at = ["--detail", "instructions", "--at", String(event.seq)];
    /** @type {{slots: {address: string, role: string, value: string | null, changed: boolean}[]}[]} */
    const frames = JSON.parse(stacklens("frames", "sample:fib", ...at, "--format", "json")).frames;
    const slots = frames.flatMap((frame) => frame.slots);
    assert.deepEqual(
      await texts(page, ".slot .address"),
      slots.map(({ address }) => address.slice(-4)),
    );
    const values = await texts(page, ".slot .value");
    for (const [row, { role, value }] of slots.entries()) {
      if (value && (role === "variable" || role === "return_address"))
        assert.ok([value, short(value)].includes(values[row]), value);
    }
    if (event.kind === "call") {
      const fresh = frames.at(-1)?.slots.filter(({ changed }) => changed) ?? [];
      assert.deepEqual(
        await texts(page, ".frame:last-child .changed .address"),
        fresh.map(({ address }) => address.slice(-4)),
      );
    }
    assert.deepEqual(await texts(page, ".node.live .name"), await texts(page, ".frame .label"));
  }
});

test("stepping by line and by instruction follows the trace, forwards and backwards", async () => {
  const page = await open(fib);
  for (const event of events.filter(({ kind }) => ["call", "line", "return"].includes(kind)).slice(1, 12)) {
    assert.equal(await press(page, "ArrowRight"), event.seq);
    if (event.kind === "line") assert.equal((await texts(page, "#source .current code"))[0].trim(), event.source);
  }
  await press(page, "Home", "i");
  const instructions = events.filter(({ kind }) => kind === "instruction").slice(0, 24);
  for (const event of instructions) {
    assert.equal(await press(page, "n"), event.seq);
    assert.deepEqual(await texts(page, "#assembly .current code"), [event.text]);
    assert.equal((await texts(page, ".register dd"))[0], short(event.rsp));
    assert.deepEqual(await texts(page, ".slot:has(.rsp) .address"), [event.rsp.slice(-4)]);
  }
  const call = instructions.findIndex(({ text }) => text === "call fib");
  const back = Array(instructions.length - call - 2).fill("ArrowLeft");
  assert.equal(await press(page, ...back), instructions[call + 1].seq);
  assert.deepEqual(await texts(page, "#sentence"), [
    `call fib pushed the return address ${short(instructions[call].pushes)}, and rsp fell by 8.`,
  ]);
});

test("over, out, deepest, play and the scrubber", async () => {
  const page = await open(fib);
  const ending = (/** @type {number} */ id) => events.find((event) => event.kind === "return" && event.id === id).seq;
  assert.equal(await press(page, "c", "d"), calls.find(({ depth }) => depth === 4).seq);
  assert.equal(await press(page, "u"), ending(3));
  assert.equal(await press(page, "O"), calls[2].seq);
  assert.equal(await press(page, "o"), ending(3));
  const box = await page.locator("#scrubber").boundingBox();
  assert.ok(box);
  await page.mouse.click(box.x + box.width - 0.6, box.y + 10);
  assert.equal(await seqOn(page), events.at(-1).seq);
  assert.deepEqual(await texts(page, "#output"), ["2\n"]);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width / 2, box.y + 10, { steps: 4 });
  await page.mouse.up();
  const middle = await seqOn(page);
  assert.ok(Math.abs(middle - events.length / 2) < events.length / 6, String(middle));
  assert.deepEqual(await texts(page, "#output"), ["Nothing yet."]);
  await press(page, "Home", " ");
  await page.waitForURL(new RegExp(`#step=${calls[1].seq}&`));
});

test("a node leads to its call, a link to its step, and a return address to its line", async () => {
  const page = await open(fib);
  await page.locator(".node", { hasText: "fib(0)" }).click();
  const { seq } = calls.find(({ args }) => args[0].value === "0");
  await page.waitForURL(new RegExp(`#step=${seq}$`));
  const linked = await open(page.url());
  assert.deepEqual(await texts(linked, ".frame .label"), ["main", "fib(3)", "fib(2)", "fib(0)"]);
  assert.equal(await linked.locator(".arrows .chain").count(), 3);
  await linked.locator(".slot", { hasText: "→ main+" }).hover();
  assert.match((await texts(linked, "#source .preview code"))[0], /int x = fib/);
  await press(linked, "b");
  assert.deepEqual((await texts(linked, ".record dd:first-of-type")).slice(1), ["n = 3", "n = 2", "n = 0"]);
});

test("a link leads to its very step, or the page says how to get there", async () => {
  const { seq } = events.find(({ kind }) => kind === "output");
  const written = await open(`${fib}#step=${seq}`);
  assert.equal(await seqOn(written), seq);
  assert.deepEqual(await texts(written, "#sentence"), ["The program wrote “2” to stdout."]);
  const late = build("sample:fib", "--from", "20000", "--steps", "20", "--", "14");
  assert.equal(await seqOn(await open(late)), 20000);
  assert.equal(await seqOn(await open(`${late}#step=20,007`)), 20007);
  assert.match((await texts(await open(`${late}#step=9000`), "#notices"))[0], /not on this page; --from 9000/);
});

test("damage is marked at its line, and an overflow is folded", async () => {
  const overrun = await open(build("sample:overrun"));
  await overrun.locator(".mark.damage").first().click();
  assert.match((await texts(overrun, "#remarks"))[0], /Line 8 .*overwrote .*return address of greet/);
  assert.ok((await overrun.locator(".slot.return_address.damaged").count()) > 0);
  const overflow = await open(build("sample:endless", "--stack-size", "256K", "--steps", "100"));
  await press(overflow, "x");
  assert.match((await texts(overflow, "#sentence"))[0], /the stack overflowed/);
  assert.match((await texts(overflow, ".folded .label"))[0], /[\d,]+ frames not shown/);
  assert.match((await texts(overflow, "#notices"))[0], /Part of a longer run/);
});

test("the picker changes the thread, and a phone has every pane", async () => {
  const page = await open(build("tests/programs/busy_lines.c"), { width: 360, height: 740 });
  await page.selectOption("#thread", "3");
  await press(page, "c", "n");
  assert.equal((await texts(page, ".frame .label")).at(-1), "triangle(4)");
  for (const pane of ["tree", "registers", "output", "stack"]) {
    await page.locator(`[data-tab=${pane}]`).click();
    assert.ok(await page.locator(`#${pane}`).isVisible(), pane);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
});

test("what comes from the program stays text", async () => {
  const hostile = "</script><img src=x onerror=alert(1)>'&amp;";
  const source = join(folder, "<b>&.c");
  const lines = [
    "#include <stdio.h>",
    "void say(const char *text) { puts(text); }",
    `int main(void) { say("${hostile}"); say("\\033[31m/*data*/"); }`,
  ];
  writeFileSync(source, lines.join("\n"));
  const page = await open(build(source));
  await press(page, "d");
  assert.deepEqual(await texts(page, "#name"), ["<b>&.c"]);
  assert.deepEqual(await texts(page, "#source code"), lines);
  assert.ok((await texts(page, ".slot .value")).includes(`"${hostile}"`));
  await press(page, "End");
  assert.deepEqual(await texts(page, "#output"), [`${hostile}\n␛[31m/*data*/\n`]);
  assert.equal(await page.locator("img").count(), 0);
});
