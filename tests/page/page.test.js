// Operates the HTML page with a keyboard and a mouse. `tests/cli.rs` runs this file.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { assertOnScreen, openPage, runReheat, waitForText, writeTemporaryFile } from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

const FAULTY = "corpus/real-bugs/raw-oop-17.0.3-faulty.txt";
const CORRECT = "corpus/real-bugs/raw-oop-17.0.8-correct.txt";
const EARLY_LOAD = "corpus/real-bugs/early-load-17.0.3-faulty.txt";
const LEDGER = "corpus/stock/ledger-17.txt";
const SPREAD = `bench ${LEDGER} --method Ledger::spread --no-time`;
const VISIBLE_ROWS = "#methods tbody tr:not([hidden])";

/** @type {(page: Page, text: string | RegExp) => Promise<unknown>} */
const waitForCurrentRow = (page, text) => waitForText(page, ".row.current", text);

/** @param {Page} page */
async function openFirstMethod(page) {
  await page.locator("#methods a").first().click();
  await page.locator(".row.current").waitFor();
}

test("keyboard navigation works, and hostile names stay text", async () => {
  const hostileLog = readFileSync(FAULTY, "utf8").replaceAll("RawOop::make", "RawOop::make</script><b/id=injected>");
  const page = await openPage(`verify ${LEDGER} ${writeTemporaryFile("hostile.txt", hostileLog)} --no-run`, 1);
  await waitForText(page, `${VISIBLE_ROWS}:first-child`, "faulty");
  await page.getByRole("button", { name: "verdict" }).click();
  await waitForText(page, `${VISIBLE_ROWS}:first-child`, "clean");
  await page.keyboard.press("/");
  await page.keyboard.type("rawoop c2");
  await page.keyboard.press("Enter");
  await waitForCurrentRow(page, "call pause");
  await waitForText(page, ".frame .wrong", "[32]");
  assert.ok((await page.locator(".edge.faulty").count()) > 0);
  const expectedRows = { f: "ret", j: "vmovdqu [rsp+0x10], xmm0", k: "ret", n: "call new_array", p: "call pause" };
  for (const [key, instruction] of Object.entries(expectedRows)) {
    await page.keyboard.press(key);
    await waitForCurrentRow(page, instruction);
  }
  await waitForText(page, ".heading h1", "</script><b/id=injected>");
  assert.equal(await page.locator("#injected").count(), 0);
  await page.keyboard.press("Escape");
  await waitForText(page, "#count", /^1 of/);
});

test("each finding, instruction and overview has a URL", async () => {
  const page = await openPage(`verify ${FAULTY}`, 1);
  await page.getByRole("link", { name: "Open the method" }).nth(1).click();
  await waitForCurrentRow(page, "+0x1b3");
  await page.reload();
  await waitForText(page, "#f2.current", "missing-oop");
  const jump = page.locator(".row:has(code[data-target])").first();
  const [jumpId, targetId] = [await jump.getAttribute("id"), await jump.locator("code").getAttribute("data-target")];
  await jump.locator("code").click();
  for (const [action, rowId] of /** @type {const} */ ([["reload", targetId], ["goBack", jumpId], ["goForward", targetId]])) {
    await page[action]();
    await page.locator(`#${rowId}.current`).waitFor();
  }
  await page.keyboard.press("Escape");
  await page.reload();
  await assertOnScreen(page, "#overview h1", "failed");
  await page.goBack();
  await page.locator(`#${targetId}.current`).waitFor();
});

test("a finding in a MoarVM graph has a URL", async () => {
  const log = readFileSync("corpus/moarvm/rotr.log", "utf8").replace(/(return_[io] +r\d+)\(\d+\)/g, "$1(99)");
  const page = await openPage(`verify ${writeTemporaryFile("spesh.log", log)}`, 1);
  await page.getByRole("link", { name: "Open the method" }).last().click();
  await waitForCurrentRow(page, "is used, but never defined");
});

test("every method of a large log opens", async () => {
  const method = readFileSync(CORRECT, "utf8");
  const methods = Array.from({ length: 250 }, (_, index) => method.replaceAll("RawOop::make", `RawOop::m${index}`));
  const page = await openPage(`show ${writeTemporaryFile("large.txt", methods.join(""))}`, 0);
  assert.equal(await page.locator("#methods a").count(), methods.length);
  await page.locator("#more").click();
  await page.locator("#methods a").last().click();
  await page.reload();
  await waitForText(page, ".heading h1", "RawOop::m249");
});

test("the first screen shows an incomplete run of one method", async () => {
  const path = writeTemporaryFile("truncated.txt", readFileSync(FAULTY, "utf8").slice(0, 3500));
  for (const command of ["verify", "show"]) {
    const page = await openPage(`${command} ${path}`, 3);
    await assertOnScreen(page, "#overview h1", "incomplete");
    await assertOnScreen(page, "#overview :is(.problem, td)", "cut off");
    await openFirstMethod(page);
    await assertOnScreen(page, "#status", "incomplete · exit 3");
  }
});

test("the first screen shows a deoptimization, a failed expectation and a regression", async () => {
  await assertOnScreen(await openPage(`${SPREAD} --arg null`, 0), "#overview h1", "1 deoptimized");

  const cases = "case = [{ name = 'a', args = [[1, 2]] }, { name = 'b', args = [[1, 2]], expect.value = 9 }]";
  const failedPage = await openPage(`${SPREAD} --scenario ${writeTemporaryFile("cases.toml", cases)}`, 1);
  await assertOnScreen(failedPage, "#overview h1", /^failed.*1 failed an expectation/);
  await assertOnScreen(failedPage, ".card pre", "failed: an expectation");

  const baseline = writeTemporaryFile("counts.json", "");
  runReheat(`${SPREAD} --arg [1,2] --compare --save-baseline ${baseline}`, 0);
  writeTemporaryFile("counts.json", readFileSync(baseline, "utf8").replace(/(c2.*"loads": )\d+/s, "$11"));
  const regressedPage = await openPage(`${SPREAD} --arg [1,2] --compare --baseline ${baseline}`, 1);
  await assertOnScreen(regressedPage, ".card[open] pre", "regression: loads");
});

test("an unproved safepoint shows its reason", async () => {
  const page = await openPage(`verify ${CORRECT} --no-run --require-proof`, 3);
  await assertOnScreen(page, "#overview .problem", "unproved");
  await openFirstMethod(page);
  await page.locator(".strip .unproved").first().click();
  await waitForText(page, ".frame .reason", /\([a-z-]+\)$/);
});

test("an accepted finding is not shown as faulty", async () => {
  const baseline = writeTemporaryFile("known.json", "");
  for (const option of ["--save-baseline", "--baseline"]) {
    const page = await openPage(`verify ${FAULTY} ${option} ${baseline}`, 0);
    await assertOnScreen(page, "#overview h1", /^ok.*2 findings in the baseline/);
    await openFirstMethod(page);
    await waitForText(page, ".finding h2", "accepted");
    assert.equal(await page.locator(".faulty, .wrong, .marked, .Error").count(), 0);
  }
});

test("the frame panel shows the run that reproduced the finding", async () => {
  const page = await openPage(`verify ${EARLY_LOAD}`, 1);
  await openFirstMethod(page);
  const note = await (await waitForText(page, ".finding.current .hint", "Observed")).textContent();
  await assertOnScreen(page, ".frame .wrong", note?.match(/0x\w+/)?.[0] ?? assert.fail(`no value in ${note}`));
});

test("a comparison shows each version under its own file", async () => {
  const otherFile = "corpus/stock/ledger-21.txt";
  const page = await openPage(`bench ${LEDGER} ${otherFile} --method Ledger::spread --arg [1,2] --no-time --compare`, 0);
  await waitForText(page, "header .input", `${LEDGER} and ${otherFile}`);
  await page.locator("#methods a", { hasText: otherFile }).last().click();
  await waitForText(page, ".heading .file", otherFile);
});

test("a narrow screen shows the finding and whole names", async () => {
  const page = await openPage(`verify ${FAULTY} ${LEDGER} --no-run`, 1);
  await page.setViewportSize({ width: 390, height: 800 });
  assert.equal(await page.locator("#methods .Strong").first().evaluate((name) => name.getClientRects().length), 1);
  await page.getByRole("link", { name: "Open the method" }).first().click();
  for (const width of [390, 640]) {
    await page.setViewportSize({ width, height: 800 });
    await page.reload();
    await assertOnScreen(page, ".finding.current p", "the oop map omits it");
    await assertOnScreen(page, ".row.current .Error", "objects may move here");
  }
});

test("Enter follows a jump after a button was used", async () => {
  const page = await openPage(`verify ${FAULTY} --no-run`, 1);
  await openFirstMethod(page);
  const findJump = () => page.locator(".row.current code[data-target]");
  for (const button of [".finding.current li button", ".strip button", "#theme"]) {
    await page.locator(button).first().click();
    while ((await findJump().count()) === 0) await page.keyboard.press("k");
    const targetId = await findJump().getAttribute("data-target");
    await page.keyboard.press("Enter");
    await page.locator(`#${targetId}.current`).waitFor();
  }
});

test("the filter accepts a glob, and survives Back", async () => {
  const page = await openPage(`show ${LEDGER}`, 0);
  const names = await page.locator("#methods .Strong").allTextContents();
  const expectedCount = names.filter((name) => name.startsWith("Ledger::")).length;
  assert.ok(expectedCount > 0 && expectedCount < names.length);
  await page.locator("#filter").fill("Ledger::*");
  await page.locator(`${VISIBLE_ROWS} a`).first().click();
  await page.reload();
  await page.goBack();
  await waitForText(page, "#count", `${expectedCount} of ${names.length}`);
  assert.equal(await page.locator("#filter").inputValue(), "Ledger::*");
  assert.equal(await page.locator(VISIBLE_ROWS).count(), expectedCount);
});

test("the theme survives a reload", async () => {
  const page = await openPage(`show ${CORRECT}`, 0);
  const getBackground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const initialBackground = await getBackground();
  await page.keyboard.press("t");
  await page.reload();
  assert.notEqual(await getBackground(), initialBackground);
});

test("an outer loop's share includes its inner loops", async () => {
  const values = writeTemporaryFile("values.json", JSON.stringify(Array(1000).fill(1)));
  const page = await openPage(`bench ${LEDGER} --id 53 --arg @${values} --arg 0.5 --no-time`, 0);
  await openFirstMethod(page);
  await waitForText(page, ".loop", /: [1-9]\d% of all instructions.*Outside them it executes under 1%/);
  assert.equal(await page.locator(".loop h2", { hasText: ": 0%" }).count(), 0);
});
