// The history: a search of the parts, the yield, the causes with their places, and the changes.
import {openDetail} from "./detail.js";
import {draw, shape, showWords, whole} from "./picture.js";
import {ask, byId, dayAndClock, element, openView, styled} from "./shared.js";

const PATIENCE = 20000; // ms
const AT_A_TIME = 100; // parts
const DOT = 5; // px on the screen
const PERIOD = ["lot", "recipe", "since", "until"];
const FILTERS = {parts: [...PERIOD, "part", "serial", "verdict", "cause"], yield: [...PERIOD, "by"], causes: [...PERIOD, "cause"], changes: []};
const form = byId("filters"), results = byId("results");
let tab = "parts", searches = 0;

const percent = (count, total) => total ? `${(100 * count / total).toFixed(1)}%` : "not measured";
const number = count => styled("number", "td", typeof count === "number" ? count.toLocaleString() : count);
const cell = words => element("td", words ?? "");
const get = (route, query) => ask(`${route}?${new URLSearchParams(query)}`, "GET", undefined, PATIENCE);

function table(headings, rows, numbersFrom = Infinity) {
  const head = element("tr", ...headings.map((words, n) => styled(n >= numbersFrom ? "number" : "", "th", words)));
  return element("table", element("thead", head), element("tbody", ...rows));
}

function bar(share) {
  const filled = element("div");
  filled.style.width = `${100 * share}%`;
  return styled("share", "td", filled);
}

function opening(row, action) {
  return Object.assign(row, {tabIndex: 0, onclick: action, onkeydown: ({key}) => key === "Enter" && action()});
}

function partRow(part) {
  const verdict = element("td", styled(`tag ${part.verdict}`, "span", part.verdict));
  const row = element("tr", cell(String(part.part)), cell(dayAndClock(part.time)), verdict, ...[part.serial, part.lot, part.recipe].map(cell),
    styled("cause", "td", part.cause ?? ""), cell(part.mark && `${part.mark} reject`));
  row.dataset.part = part.part;
  return opening(row, () => openDetail(part.part));
}

async function parts(query) {
  const found = table(["Part", "Time", "Verdict", "Serial", "Lot", "Recipe", "Cause", "Mark"], []), older = element("button", "Older parts");
  const add = async before => {
    const page = await get("history", {...query, most: AT_A_TIME, ...before && {before}});
    found.tBodies[0].append(...page.map(partRow));
    Object.assign(older, {hidden: page.length < AT_A_TIME, onclick: () => { older.hidden = true; add(page.at(-1).part); }});
  };
  await add();
  return found.tBodies[0].rows.length ? [found, older] : [element("p", "No part in the store matches.")];
}

async function yieldBy(query) {
  const {total, groups} = await get("summary", query);
  const nameOf = key => ({hour: () => dayAndClock(1000 * key).slice(0, -3), shift: () => key ? `from ${dayAndClock(1000 * key)}` : "earlier"}[query.by]?.() ?? (key || "none"));
  const row = (name, {pass, fail, error, counted, marked_true, marked_false}) => {
    const marked = marked_true + marked_false, judged = pass + fail + error;
    return element("tr", cell(name), ...[judged + counted, pass, fail, error, percent(pass, pass + fail ? judged : counted ? 0 : judged)].map(number), bar(pass / (judged || 1)),
      ...[`${marked_false} of ${marked}`, percent(marked_false, marked && pass + marked_false)].map(number));
  };
  const headings = [form.by.selectedOptions[0].textContent, "Parts", "Pass", "Fail", "Error", "Yield", "", "Marked false", "False reject rate"];
  const note = "The false reject rate is the rejects marked false, as a share of those and the passes. A reject that nobody has marked counts as true.";
  return [table(headings, [Object.assign(row("All", total), {className: "total"}), ...groups.map(group => row(nameOf(group.key), group))], 1), styled("quiet", "p", note)];
}

async function mapOf({part, camera, points}, svg) {
  const shown = part && await ask(`parts/${part}`);
  const nth = shown ? shown.frames.findLastIndex(([name]) => name === camera) : 0;
  const frame = nth > 0 ? await ask(`parts/${part}?frame=${nth}`) : shown;
  if (!frame?.size) return showWords(svg, "No picture was kept");
  await draw(svg, frame, whole(frame), {marks: scale => points.map(([cx, cy]) => shape("circle", {class: "place", cx, cy, r: DOT * scale}))});
}

async function causes(query) {
  const {causes: all, maps} = await get("summary", query), total = all.reduce((sum, each) => sum + each.rejects, 0);
  if (!total) return [element("p", "No reject in the store matches.")];
  let sum = 0;
  const most = Math.max(...all.map(each => each.rejects));
  const rows = all.map(({cause, rejects, marked_false}) => {
    const row = element("tr", styled("cause", "td", cause ?? "all others"), bar(rejects / most), ...[rejects, percent(sum += rejects, total), marked_false].map(number));
    row.classList.toggle("total", cause === query.cause);
    return cause ? opening(row, () => { form.cause.value = cause; search(); }) : row;
  });
  const figures = maps.map(map => {
    const svg = shape("svg", {class: "map"}), name = [map.recipe, map.camera].filter(Boolean).join(", ");
    setTimeout(() => mapOf(map, svg).catch(() => showWords(svg, "No picture")));
    return element("figure", svg, styled("quiet", "figcaption", `${name && `${name}: `}where the latest ${map.points.length.toLocaleString()} faults lay`));
  });
  return [styled("pareto", "div", element("div", table(["Cause", "", "Rejects", "Running share", "Marked false"], rows, 2)), element("div", ...figures))];
}

async function changes() {
  const text = expect => expect && typeof expect === "object" ? Object.entries(expect).map(each => each.join(": ")).join("; ") : expect;
  const rows = (await get("changes", {most: 10 * AT_A_TIME})).map(({time, after_part, by, recipe, lot, expect, problem}) =>
    element("tr", ...[dayAndClock(time), String(after_part), by, recipe, lot, text(expect), problem].map(cell)));
  return [table(["Time", "After part", "By", "Recipe", "Lot", "Expected text", "Problem"], rows)];
}

async function search() {
  const own = ++searches, query = Object.fromEntries(FILTERS[tab].map(name => [name, form[name].value]).filter(([, value]) => value));
  for (const label of form.querySelectorAll("label")) label.hidden = !FILTERS[tab].includes(label.control.name);
  for (const button of byId("tabs").children) button.ariaPressed = button.dataset.tab === tab;
  form.hidden = !FILTERS[tab].length;
  Object.assign(byId("export"), {hidden: tab !== "parts", href: `history.csv?${new URLSearchParams(query)}`});
  const shown = await {parts, yield: yieldBy, causes, changes}[tab](query).catch(error =>
    [element("p", error.name === "Error" ? error.message : "The station did not answer.")]);
  if (own === searches) results.replaceChildren(...shown);
}

export function openHistory({recipes}) {
  const chosen = form.recipe.value;
  form.recipe.replaceChildren(new Option("Any", ""), ...recipes.map(name => new Option(name, name, false, name === chosen)));
  results.replaceChildren();
  openView("history");
  search();
}

for (const button of byId("tabs").children) button.onclick = () => { tab = button.dataset.tab; search(); };
for (const list of form.querySelectorAll("select")) list.onchange = search;
form.onsubmit = event => { event.preventDefault(); search(); };
form.onreset = () => setTimeout(search);
// A row shows its new mark, and the list stays where it was.
document.addEventListener("marked", ({detail: {part, mark}}) => {
  const row = results.querySelector(`tr[data-part="${part}"]`);
  if (row) row.lastChild.textContent = mark ? `${mark} reject` : "";
});
