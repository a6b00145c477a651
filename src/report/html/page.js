// Navigates the page. The URL's fragment holds all of the state, as query parameters:
// `filter`, `sort`, `order` and `all` for the overview; `method`, `finding` and `at` for a method.

/** @typedef {Record<string, string | undefined>} State */

const THEME_KEY = "reheat-theme";

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function getElement(selector, type) {
  const element = document.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${type.name} that matches ${selector}`);
}

const overview = getElement("#overview", HTMLElement);
const methodView = getElement("#method", HTMLElement);
const filterInput = getElement("#filter", HTMLInputElement);
const moreButton = getElement("#more", HTMLButtonElement);
const tableBody = getElement("#methods tbody", HTMLTableSectionElement);
const headings = [...getElement("#methods thead tr", HTMLTableRowElement).cells];
const tableRows = [...tableBody.rows];
const initialRowCount = tableRows.filter((row) => !row.hidden).length;
const documentParsed = new Promise((resolve) => {
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", resolve);
  else resolve(undefined);
});

/** @type {State} */
let state = {};
/** The state to which Escape returns. @type {State} */
let overviewState = {};
/** The id of the method whose markup is in `methodView`. @type {string | undefined} */
let loadedMethodId;
/** The column and direction by which the table is sorted. */
let sortKey = "";

// Navigation

/** @param {State} parameters */
function formatFragment(parameters) {
  const entries = Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#${new URLSearchParams(entries)}`;
}

/**
 * @param {State} nextState
 * @param {"pushState" | "replaceState"} operation
 * @param {ScrollLogicalPosition} [alignment]
 */
function navigate(nextState, operation, alignment = "center") {
  const [fragment, nextFragment] = [state, nextState].map(formatFragment);
  try {
    // A browser drops or refuses updates while a key repeats, so the current entry may be stale.
    if (operation === "pushState") history.replaceState(null, "", fragment);
    if (nextFragment !== fragment) history[operation](null, "", nextFragment);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
  void render(nextState, alignment);
}

function renderLocation() {
  void render(Object.fromEntries(new URLSearchParams(location.hash.slice(1))), "center");
}

/**
 * @param {State} nextState
 * @param {ScrollLogicalPosition} alignment
 */
async function render(nextState, alignment) {
  state = nextState;
  const methodId = state.method;
  if (methodId !== undefined && methodId !== loadedMethodId) {
    const markup = await decompressView(methodId);
    if (state !== nextState) return;
    if (markup !== undefined) loadView(methodId, markup);
  }
  const showsMethod = methodId !== undefined && methodId === loadedMethodId;
  const wasHidden = overview.hidden;
  overview.hidden = showsMethod;
  methodView.hidden = !showsMethod;
  if (showsMethod) {
    renderSelection(alignment);
  } else {
    renderTable();
    if (wasHidden || document.activeElement === document.body) overview.focus({ preventScroll: true });
  }
}

// The overview

/** @param {string} word A substring to search for, in which `*` and `?` are wildcards. */
function compileGlob(word) {
  const parts = word.split("*").map((part) => part.split("?").map(RegExp.escape).join("."));
  return new RegExp(parts.filter(Boolean).join(".*?"), "i");
}

function renderTable() {
  overviewState = { ...state, method: undefined };
  const filter = state.filter ?? "";
  if (filterInput.value !== filter) filterInput.value = filter;
  sortTable();
  const patterns = filter.split(/\s+/).filter(Boolean).map(compileGlob);
  const matches = [...tableBody.rows].filter((row) =>
    patterns.every((pattern) => [...row.cells].some((cell) => pattern.test(cell.textContent))),
  );
  const visibleRows = new Set(state.all ? matches : matches.slice(0, initialRowCount));
  for (const row of tableRows) row.toggleAttribute("hidden", !visibleRows.has(row));
  getElement("#count", HTMLOutputElement).value = `${matches.length} of ${tableRows.length}`;
  moreButton.hidden = visibleRows.size === matches.length;
  moreButton.textContent = `Show the other ${matches.length - visibleRows.size}`;
}

function sortTable() {
  const heading = headings.find((candidate) => candidate.textContent === state.sort);
  const order = state.order === "descending" ? "descending" : "ascending";
  const nextSortKey = heading ? `${heading.cellIndex} ${order}` : "";
  if (nextSortKey === sortKey) return;
  sortKey = nextSortKey;
  for (const other of headings) other.ariaSort = other === heading ? order : null;
  const { compare } = new Intl.Collator("en", { numeric: true });
  /** @param {HTMLTableRowElement} row */
  const getKey = (row) => (heading ? row.cells[heading.cellIndex].textContent.replaceAll(",", "") : "");
  const sign = order === "descending" ? -1 : 1;
  const fragment = new DocumentFragment();
  for (const row of tableRows.toSorted((a, b) => sign * compare(getKey(a), getKey(b)))) fragment.append(row);
  tableBody.append(fragment);
}

/** @param {HTMLTableCellElement} heading */
function sortByColumn(heading) {
  const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.matches(".number");
  const order = isDescending ? "descending" : "ascending";
  navigate({ ...overviewState, sort: heading.textContent, order }, "replaceState");
}

// A method

/** @param {string} selector */
const findAll = (selector) => [...methodView.querySelectorAll(selector)];

/** @param {Element | null | undefined} element */
const findTarget = (element) => document.getElementById(element?.getAttribute("data-target") ?? "");

const findCurrentRow = () => methodView.querySelector(".row.current");

/** @param {string} methodId */
async function decompressView(methodId) {
  await documentParsed;
  const base64 = document.getElementById(`view-${methodId}`)?.textContent;
  if (!base64) return undefined;
  const compressed = new Blob([Uint8Array.fromBase64(base64)]).stream();
  return new Response(compressed.pipeThrough(new DecompressionStream("deflate"))).text();
}

/**
 * Adds each row's id and address, which the stored markup omits to save space.
 * @param {string} methodId
 * @param {string} markup
 */
function loadView(methodId, markup) {
  loadedMethodId = methodId;
  methodView.innerHTML = markup;
  const start = methodView.querySelector("[data-start]")?.getAttribute("data-start");
  for (const cell of findAll(".offset")) {
    const offset = cell.textContent.replace("+", "");
    cell.parentElement?.setAttribute("id", `i${offset}`);
    if (start) cell.setAttribute("title", `0x${(BigInt(start) + BigInt(offset)).toString(16)}`);
  }
}

/**
 * Highlights the finding and the instruction of `state` in all panes.
 * @param {ScrollLogicalPosition} alignment
 */
function renderSelection(alignment) {
  const finding =
    document.getElementById(`f${state.finding}`) ??
    methodView.querySelector(".finding:not(.accepted)") ??
    methodView.querySelector(".finding");
  const row =
    document.getElementById(`i${state.at}`) ??
    findTarget(finding ?? methodView.querySelector(".loop button")) ??
    methodView.querySelector(".row.marked") ??
    methodView.querySelector(".row");
  const blockId = row?.closest(".block")?.id;
  const node = methodView.querySelector(`.node[data-target="${blockId}"]`);
  const related = findAll(`.edge[data-blocks~="${blockId}"], .strip [data-target="${row?.id}"]`);
  const hasNewFinding = finding && !finding.matches(".current");
  for (const element of findAll(".current")) element.classList.remove("current");
  for (const element of [finding, row, node, ...related]) element?.classList.add("current");
  const frame =
    document.getElementById(`frame-${row?.id}`) ?? document.getElementById(`frame-${findTarget(finding)?.id}`);
  if (frame) for (const other of findAll(".frame")) other.toggleAttribute("hidden", other !== frame);
  if (hasNewFinding) methodView.querySelector("aside")?.scrollTo(0, 0);
  row?.scrollIntoView({ block: alignment });
  node?.scrollIntoView({ block: alignment, inline: "center" });
  focusListing();
}

/** Takes the focus from any button, so that Enter follows the current instruction's jump. */
function focusListing() {
  if (!methodView.hidden) getElement(".listing", HTMLElement).focus({ preventScroll: true });
}

/**
 * @param {Element | null | undefined} target A row, or a block whose first row is selected.
 * @param {"pushState" | "replaceState"} operation
 * @param {ScrollLogicalPosition} [alignment]
 * @param {Element | null} [finding] The finding to select as well.
 */
function selectRow(target, operation, alignment, finding) {
  const row = target?.matches(".row") ? target : target?.querySelector(".row");
  if (!row && !finding) return;
  const position = { finding: finding?.id.slice(1) ?? state.finding, at: row?.id.slice(1) };
  navigate({ method: loadedMethodId, ...position }, operation, alignment);
}

/**
 * Selects the next row that matches `selector` or, if `direction` is -1, the previous one.
 * @param {string} selector
 * @param {1 | -1} direction
 * @param {ScrollLogicalPosition} [alignment]
 */
function selectAdjacentRow(selector, direction, alignment) {
  const rows = findAll(`${selector}, .row.current`);
  const index = rows.findIndex((row) => row.matches(".current"));
  selectRow(rows[index + direction], "replaceState", alignment);
}

/** Selects the next step of the current finding, or after its last the first of the next finding. */
function selectNextStep() {
  const steps = findAll(".finding li button");
  const index = steps.findLastIndex((step) => step.closest(".current") && findTarget(step) === findCurrentRow());
  const step = index < 0 ? methodView.querySelector(".finding.current li button") : steps[(index + 1) % steps.length];
  if (step) selectRow(findTarget(step), "replaceState", "center", step.closest(".finding"));
  else selectRow(methodView.querySelector(".row.marked"), "replaceState");
}

function followJump() {
  selectRow(findTarget(findCurrentRow()?.querySelector("code")), "pushState");
}

/** @param {Element} element */
function handleMethodClick(element) {
  const [link, row] = [element.closest("[data-target]"), element.closest(".row")];
  // Selecting a jump before following it makes Back return to the jump.
  if (row) selectRow(row, "replaceState", "nearest");
  if (link && (row || element.closest("button, .node"))) {
    selectRow(findTarget(link), "pushState", "center", element.closest(".finding"));
  }
  focusListing();
}

// The theme

/** Storage may be disabled, in which case the theme lasts until the page is closed. */
function findStorage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const preferredTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || preferredTheme) === "dark" ? "light" : "dark";
  findStorage()?.setItem(THEME_KEY, dataset.theme);
  focusListing();
}

// Events

/** @type {Record<"overview" | "filter" | "method", Record<string, (() => void) | undefined>>} */
const KEY_BINDINGS = {
  overview: { "/": () => filterInput.focus(), t: toggleTheme },
  filter: {
    Enter: () => /** @type {HTMLElement | null} */ (tableBody.querySelector("tr:not([hidden]) a"))?.click(),
    Escape: () => overview.focus({ preventScroll: true }),
  },
  method: {
    j: () => selectAdjacentRow(".row", 1, "nearest"),
    k: () => selectAdjacentRow(".row", -1, "nearest"),
    n: () => selectAdjacentRow(".row:has(.dot)", 1),
    p: () => selectAdjacentRow(".row:has(.dot)", -1),
    f: selectNextStep,
    t: toggleTheme,
    Enter: followJump,
    Escape: () => navigate(overviewState, "pushState"),
  },
};

addEventListener("keydown", (event) => {
  const activatesControl = event.key === "Enter" && document.activeElement?.matches("a, button, summary");
  if (event.ctrlKey || event.metaKey || event.altKey || activatesControl) return;
  const context = overview.hidden ? "method" : event.target === filterInput ? "filter" : "overview";
  const action = KEY_BINDINGS[context][event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
methodView.addEventListener("click", ({ target }) => target instanceof Element && handleMethodClick(target));
for (const heading of headings) heading.addEventListener("click", () => sortByColumn(heading));
filterInput.addEventListener("input", () => navigate({ ...overviewState, filter: filterInput.value }, "replaceState"));
moreButton.addEventListener("click", () => navigate({ ...overviewState, all: "1" }, "replaceState"));
getElement("#theme", HTMLButtonElement).addEventListener("click", toggleTheme);
addEventListener("hashchange", renderLocation);

document.documentElement.dataset.theme = findStorage()?.getItem(THEME_KEY) ?? "";
renderLocation();
