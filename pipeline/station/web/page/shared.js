// What the page's scripts share. Text from the line is only ever set as text, never as HTML.

const PATIENCE = 2000; // ms that the station has for an answer

export const byId = id => document.getElementById(id);
export const clock = time => new Date(time).toLocaleTimeString([], {hourCycle: "h23"});
export const titleOf = part => `${part.verdict.toUpperCase()} · part ${part.part} · ${clock(part.time)}`;

export function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

// The station's answer as JSON. Throws if it is late or a refusal.
export async function ask(address, method = "GET", body) {
  const answer = await fetch(address, {
    method,
    body: JSON.stringify(body),
    headers: {"Content-Type": "application/json"},
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE),
  });
  if (!answer.ok) throw new Error(answer.statusText);
  return answer.status === 204 ? null : answer.json();
}
