// Generates pages with the binary that REHEAT names, and opens them in Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const binary = process.env.REHEAT ?? assert.fail("REHEAT must name the reheat binary");
const directory = mkdtempSync(join(tmpdir(), "reheat-page-"));
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
/** @type {Error[]} */
const scriptErrors = [];
let pageCount = 0;

afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  assert.deepEqual(scriptErrors.splice(0), []);
});

after(async () => {
  await browser.close();
  rmSync(directory, { recursive: true });
});

/**
 * Writes a temporary file, and returns its path.
 * @param {string} name
 * @param {string} contents
 */
export function writeTemporaryFile(name, contents) {
  const path = join(directory, name);
  writeFileSync(path, contents);
  return path;
}

/**
 * @param {string} commandLine Arguments, separated by spaces.
 * @param {number} expectedExitCode
 */
export function runReheat(commandLine, expectedExitCode) {
  const { status, stderr } = spawnSync(binary, commandLine.split(" "), { stdio: ["ignore", "ignore", "pipe"] });
  assert.equal(status, expectedExitCode, `reheat ${commandLine}\n${stderr}`);
}

/**
 * Runs `commandLine` with `--html`, and opens the page with no network.
 * @param {string} commandLine
 * @param {number} expectedExitCode
 */
export async function openPage(commandLine, expectedExitCode) {
  const path = join(directory, `${pageCount++}.html`);
  runReheat(`${commandLine} --html ${path}`, expectedExitCode);
  const page = await browser.newPage({ offline: true, viewport: { width: 1280, height: 720 } });
  page.on("pageerror", (error) => scriptErrors.push(error));
  await page.goto(pathToFileURL(path).href);
  return page;
}

/**
 * Waits until a visible element that matches `selector` contains `text`.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export async function waitForText(page, selector, text) {
  const element = page.locator(selector, { hasText: text }).filter({ visible: true }).first();
  await element.waitFor();
  return element;
}

/**
 * Asserts that an element that matches `selector` contains `text`, and is visible without scrolling.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export async function assertOnScreen(page, selector, text) {
  const visibleRatio = await (await waitForText(page, selector, text)).evaluate(
    (element) =>
      new Promise((resolve) => {
        new IntersectionObserver(([entry]) => resolve(entry.intersectionRatio)).observe(element);
      }),
  );
  assert.ok(visibleRatio > 0.99, `only ${visibleRatio} of ${selector} with ${text} is on screen`);
}
