// The operator's page. All that it shows comes from the station, so a restart changes nothing.
import {openDetail} from "./detail.js";
import {classesOf, closeUp, draw, shape, showWords, whole} from "./picture.js";
import {ask, byId, clock, element, titleOf} from "./shared.js";

const POLL_EVERY = 250; // ms
const CONFIRM_WITHIN = 3000; // ms
const MOST_ALARMS = 4;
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
  for (const id of ["verdict", "detail-now"]) Object.assign(byId(id), {className: kind, textContent: words});
  byId("frame").classList.toggle("dimmed", kind === "stale" || kind === "stopped");
}

function showVerdict({last, is_stale, is_late, idle, waiting}) {
  if (!last) showBanner("waiting");
  else if (is_stale) showBanner("stale", `NO ${waiting ? "VERDICT" : "FRAME"} FOR ${duration(idle)}`);
  else if (is_late && last.verdict === "pass") showBanner("late", "LATE: AN EARLIER PART PASSED");
  else showBanner(last.verdict);
}

async function showLatest(last, region) {
  const part = last && await ask(`parts/${last.part}`);
  if (part) await draw(byId("frame"), part, part.size && whole(part), {region});
  else showWords(byId("frame"), "No frame yet");
  const text = part?.line.text?.join(" | "), name = part?.image?.split(/[\\/]/).pop();
  const barcodes = part?.line.barcodes?.map(barcode => barcode.text) ?? [];
  byId("about").textContent = part ? [`Part ${part.part}`, clock(part.time), text, ...barcodes, name].filter(Boolean).join(" · ") : "";
  byId("classes").replaceChildren(...[...part ? classesOf(part) : []].map(([label, {count, colour}]) => {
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
    const lines = [`Part ${reject.part}`, clock(reject.time), reject.cause, mark];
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
}

function show(state) {
  showVerdict(state);
  byId("line").textContent = state.line;
  byId("model").textContent = `${state.model} · threshold ${state.threshold.toFixed(3)}`;
  for (const verdict in state.counts) byId(verdict).textContent = state.counts[verdict].toLocaleString();
  for (const [verdict, isGiven] of [["pass", state.can_pass], ["fail", state.can_pass], ["counted", !state.can_pass]])
    byId(verdict).parentElement.hidden = !isGiven && !state.counts[verdict];
  const since = new Date(1000 * state.since);
  byId("since").textContent = `since ${clock(since)}\n${since.toLocaleDateString([], {dateStyle: "medium"})}`;
  onChange("alarms", state.alarms, () => showAlarms(state.alarms));
  onChange("trend", [state.trend, state.can_pass], () => showTrend(state.trend, state.can_pass));
  onChange("rejects", state.rejects, () => showRejects(state.rejects));
  onChange("latest", state.last, () => showLatest(state.last, state.region));
  onChange("reject", [state.rejects[0]?.part, state.rejects[0]?.time], () => showLastReject(state.rejects[0]));
}

async function poll() {
  try {
    show(await ask("state"));
  } catch {
    showBanner("stopped");
  }
  setTimeout(poll, POLL_EVERY);
}

// A sleeve can brush a touch screen, so this takes two taps.
byId("new-shift").onclick = ({target}) => {
  const ready = () => Object.assign(target, {textContent: "New shift", ariaPressed: false});
  if (target.ariaPressed === "true") return ask("shift", "POST").finally(ready);
  Object.assign(target, {textContent: "Tap again", ariaPressed: true});
  setTimeout(ready, CONFIRM_WITHIN);
};
poll();
