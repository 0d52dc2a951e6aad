// What the page's scripts share. Text from the line is only ever set as text, never as HTML.

const PATIENCE = 2000; // ms that the station has for an answer
const SETTLING = 400; // ms after a change of view, in which a tap is the second of a double tap
const views = ["live"];
let settling;

export const byId = id => document.getElementById(id);
export const clock = time => new Date(time).toLocaleTimeString([], {hourCycle: "h23"});
export const dayAndClock = time => `${new Date(time).toLocaleDateString([], {dateStyle: "medium"})} ${clock(time)}`;
export const titleOf = part => `${part.verdict.toUpperCase()} · part ${part.part} · ${clock(part.time)}`;

export function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

export const styled = (className, name, ...children) => Object.assign(element(name, ...children), {className});

// One view fills the page below the header and the alarms. Closing it returns to the one before.
export function openView(id) {
  views.length = id === "detail" && views.includes("history") ? 2 : 1;
  views.push(id);
  showView();
}

export function closeView() {
  if (views.length > 1) views.pop();
  showView();
}

function showView() {
  for (const view of document.querySelectorAll(".view")) view.hidden = view.id !== views.at(-1);
  byId("line-now").hidden = views.length === 1;
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), SETTLING);
  document.dispatchEvent(new Event("view"));
}

// The station's answer as JSON. Throws if it is late or a refusal, with the station's words.
export async function ask(address, method = "GET", body, patience = PATIENCE) {
  const answer = await fetch(address, {
    method,
    body: JSON.stringify(body),
    headers: {"Content-Type": "application/json"},
    cache: "no-store",
    signal: AbortSignal.timeout(patience),
  });
  if (!answer.ok) {
    const {detail} = await answer.json().catch(() => ({}));
    throw new Error(typeof detail === "string" ? detail : answer.statusText);
  }
  return answer.status === 204 ? null : answer.json();
}
