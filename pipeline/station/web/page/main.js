// The operator's page. All that it shows comes from the station, so a restart changes nothing.
import {openDetail} from "./detail.js";
import {openHistory} from "./history.js";
import {openJob} from "./job.js";
import {classesOf, closeUp, draw, load, shape, showWords, whole} from "./picture.js";
import {ask, byId, clock, closeView, element, openView} from "./shared.js";

const POLL_EVERY = 250; // ms
const PICTURE_WITHIN = 500; // ms that a verdict waits for its picture
const MOST_ALARMS = 4;
const DRIFTS = ["brightness", "sharpness", "rejects"];
let state, pictured = null; // the station's last answer, and the part whose picture is shown
const shown = new Map(), busy = new Set();

// Runs `update` if `value` has changed since it last ran to its end, and is not running now.
async function onChange(name, value, update) {
  const key = JSON.stringify(value);
  if (shown.get(name) === key || busy.has(name)) return;
  busy.add(name);
  try {
    await update();
    shown.set(name, key);
  } catch {
    // The next poll tries again.
  }
  busy.delete(name);
}

function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

function showBanner(kind, words = kind.toUpperCase()) {
  Object.assign(byId("verdict"), {className: kind, textContent: words});
  Object.assign(byId("line-now"), {className: kind, textContent: `Line now: ${words}`});
  byId("frames").classList.toggle("dimmed", kind === "stale" || kind === "stopped");
}

function showVerdict() {
  if (!state) return showBanner("stopped");
  const {last, is_stale, idle, uptime, stale_after, waiting} = state;
  if (!last && uptime <= stale_after) showBanner("waiting");
  else if (is_stale) showBanner("stale", `NO ${waiting ? "VERDICT" : "FRAME"} FOR ${duration(idle ?? uptime)}`);
  else if (!pictured) showBanner("waiting");
  else if (pictured.is_late && pictured.verdict === "pass") showBanner("late", "LATE: AN EARLIER PART PASSED");
  else showBanner(pictured.verdict);
}

// One figure for each camera. The first has the id `frame`.
function figuresFor(count) {
  const frames = byId("frames");
  while (frames.children.length > count) frames.lastChild.remove();
  while (frames.children.length < count) frames.append(element("figure", shape("svg", {}), element("figcaption")));
  frames.classList.toggle("several", count > 1);
  return [...frames.children];
}

// The verdict and its pictures change together. If those are slow, the old ones go first.
async function showLatest({last, is_late}) {
  const announce = () => {
    pictured = last && {...last, is_late};
    byId("about").textContent = last ? [`Part ${last.part}`, clock(last.time), last.serial].filter(Boolean).join(" · ") : "";
    byId("classes").replaceChildren();
    Object.assign(byId("now"), {disabled: !last, onclick: () => openDetail(byId("now").dataset.pressed ?? last.part)});
    showVerdict();
  };
  const clear = words => {
    for (const figure of byId("frames").children) {
      showWords(figure.firstChild, words, true);
      Object.assign(figure.lastChild, {className: "", textContent: ""});
    }
    announce();
  };
  if (!last) return clear("No frame yet");
  const impatient = setTimeout(clear, PICTURE_WITHIN, "Loading");
  const worst = await ask(`parts/${last.part}`);
  // The last entry of a camera is its picture, and the first is its verdict.
  const cameras = [...new Map(worst.frames.map(([camera], nth) => [camera, nth]))].filter(([camera], _, all) => camera || all.length === 1).sort();
  const frames = await Promise.all(cameras.map(([, nth]) => nth ? ask(`parts/${last.part}?frame=${nth}`) : worst));
  if (frames.length !== byId("frames").children.length) clear("Loading");
  const figures = figuresFor(frames.length);
  const loaded = await Promise.all(frames.map((part, n) => load(figures[n].firstChild, part, part.size && whole(part), {region: part.region})));
  clearTimeout(impatient);
  announce();
  cameras.forEach(([camera], n) => {
    const [, verdict] = worst.frames.find(([name]) => name === camera);
    Object.assign(figures[n].lastChild, {className: verdict, textContent: `${camera}: ${verdict}`});
    loaded[n]();
  });
  const read = frames.flatMap(({line}) => [line.text?.join(" | "), ...(line.barcodes ?? []).map(barcode => barcode.text)]);
  const name = frames.length === 1 && worst.image?.split(/[\\/]/).pop();
  byId("about").textContent = [byId("about").textContent, ...read, name].filter(Boolean).join(" · ");
  byId("classes").replaceChildren(...[...classesOf(worst)].map(([label, {count, colour}]) => {
    const entry = element("span", `■\u00a0${count}\u00a0${label} `);
    entry.style.color = colour;
    return entry;
  }));
}

async function showLastReject(reject) {
  const svg = byId("reject-frame");
  Object.assign(byId("last-reject"), {disabled: !reject, onclick: () => openDetail(reject.part)});
  Object.assign(byId("reject-title"), {className: reject?.verdict ?? "", textContent: reject ? `Last reject: part ${reject.part}, ${clock(reject.time)}` : "No reject"});
  byId("reject-cause").textContent = reject?.cause ?? "";
  showWords(svg, "");
  if (!reject) return;
  const part = await ask(`parts/${reject.part}`);
  await draw(svg, part, part.size && closeUp(part, svg, 0));
}

// The buttons stay, and a tap opens the part that was under the finger when it came down.
function showRejects(rejects) {
  const list = byId("rejects");
  while (list.children.length > rejects.length) list.lastChild.remove();
  while (list.children.length < rejects.length) {
    const button = list.appendChild(element("button"));
    button.onpointerdown = button.onkeydown = () => { button.dataset.pressed = button.dataset.part; };
    button.onclick = () => openDetail(button.dataset.pressed ?? button.dataset.part);
  }
  rejects.forEach((reject, index) => {
    const button = list.children[index], mark = reject.mark ? `${reject.mark} reject` : "not marked";
    const lines = [`${reject.part} · ${clock(reject.time)} · ${mark}`, reject.kind];
    button.replaceChildren(...lines.map(words => element("span", words)));
    button.className = reject.verdict;
    button.dataset.part = reject.part;
  });
}

// Parts that were only counted are not in the trend, so a line that counts has no rate.
function showTrend(trend, canPass) {
  const most = Math.max(1, ...trend.map(([parts]) => parts));
  const bar = (kind, x, count) => {
    const height = count && Math.max(100 * count / most, 4);
    return shape("rect", {class: kind, x, y: 100 - height, width: 0.85, height});
  };
  byId("trend").replaceChildren(...trend.flatMap(([parts, rejects], x) => [bar("parts", x, parts), bar("rejects", x, rejects)]));
  const [parts, rejects] = [0, 1].map(column => trend.reduce((sum, minute) => sum + minute[column], 0));
  const rate = parts ? `${(100 * rejects / parts).toFixed(1)}% rejected` : "no parts";
  byId("trend-caption").textContent = `Last hour: ${canPass ? rate : `${rejects.toLocaleString()} rejected`}`;
}

function showAlarms(alarms) {
  const all = Object.entries(alarms), rest = all.slice(MOST_ALARMS).map(([kind]) => kind);
  const lines = all.slice(0, MOST_ALARMS).map(([, cause]) => `Alarm: ${cause}`);
  if (rest.length) lines.push(`Further alarms: ${rest.join(", ")}`);
  byId("alarms").replaceChildren(...lines.map(words => element("li", words)));
  byId("accept").hidden = !DRIFTS.some(kind => kind in alarms);
}

function show() {
  const job = [state.recipe, state.lot && `lot ${state.lot}`, state.expect && `expects ${Object.values(typeof state.expect === "string" ? [state.expect] : state.expect).join(", ")}`].filter(Boolean).join(" · ");
  const models = Object.keys(state.models).length > 1 ? [...new Set(Object.values(state.models))].join(", ") : `${state.model} · threshold ${state.threshold?.toFixed(3)}`;
  byId("line").textContent = state.line;
  byId("job").textContent = state.model ? job : "No recipe is live";
  byId("model").textContent = state.model ? models : "";
  byId("open-job").textContent = state.recipes.length > 1 ? "Recipe" : "Lot";
  for (const verdict in state.counts) byId(verdict).textContent = state.counts[verdict].toLocaleString();
  for (const [verdict, isGiven] of [["pass", state.can_pass], ["fail", state.can_pass], ["counted", !state.can_pass]])
    byId(verdict).parentElement.hidden = !isGiven && !state.counts[verdict];
  const since = new Date(1000 * state.since);
  byId("since").textContent = `since ${clock(since)}\n${since.toLocaleDateString([], {dateStyle: "medium"})}`;
  onChange("alarms", state.alarms, () => showAlarms(state.alarms));
  onChange("trend", [state.trend, state.can_pass], () => showTrend(state.trend, state.can_pass));
  onChange("rejects", state.rejects, () => showRejects(state.rejects));
  onChange("latest", state.last, () => showLatest(state));
  if (!byId("live").hidden) onChange("reject", [state.rejects[0]?.part, state.rejects[0]?.time], () => showLastReject(state.rejects[0]));
}

async function poll() {
  state = await ask("state").catch(() => null);
  setTimeout(poll, POLL_EVERY);
  if (state) show();
  showVerdict();
}

// What cannot be taken back is asked again, in the middle of the page, where no other button lies.
function confirming(question, answer, action) {
  byId("question").textContent = question;
  byId("confirm-problem").textContent = "";
  Object.assign(byId("yes"), {textContent: answer, onclick: () => action().then(closeView, () => {
    byId("confirm-problem").textContent = "The station did not answer.";
  })});
  openView("confirm");
}

byId("new-shift").onclick = () => confirming("Count from 0 for a new shift? The history keeps this shift's counts.", "Start a new shift", () => ask("shift", "POST"));
byId("accept").onclick = () => confirming("Is the line in order as it is now? Its light, focus and rejects will then count as usual.", "It is in order", () => ask("drift", "DELETE"));
byId("open-history").onclick = () => state && openHistory(state);
byId("open-job").onclick = () => state && openJob(state);
byId("now").onpointerdown = byId("now").onkeydown = () => { byId("now").dataset.pressed = pictured?.part; };
for (const button of document.querySelectorAll(".close")) button.onclick = closeView;
document.addEventListener("keydown", ({key}) => key === "Escape" && closeView());
document.addEventListener("view", () => shown.delete("latest")); // a hidden picture has no scale
poll();
