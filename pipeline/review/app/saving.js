// Sends each edit to the review as it is made, with the id of the label that was touched.
//
// Left alone, the App saves every 3 s, drops what is unsaved when a sample closes, and patches
// lists by position. Its own request is now answered here, and only serves to redraw the sample.

import { block, notify } from "./notices.js";
import { wrap } from "./wrap.js";

const STORE_WRITERS = ["setField", "writeLabel", "deleteField", "deleteLabel", "restoreTransient"];
const FOLLOWING_FIELDS = ["tags", "state", "verdict", "conflicts"];

const socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/aoi/edits`);
const opened = new Promise((resolve) => socket.addEventListener("open", resolve));
const awaitingReply = []; // one callback for each edit under way, oldest first
const edited = new Map(); // by sample id: the sample with its edits, for the App to redraw
const outdated = new Set(); // the ids of samples whose boxes on screen are not the stored ones
let allStored = opened;
let redraw = () => {};

socket.addEventListener("message", async (event) => {
  const message = JSON.parse(event.data);
  if (message.samples) return showChanged(message.samples);
  if (!message.end) return awaitingReply.shift()(message);
  document.activeElement?.blur(); // an input hands its value over when it loses the focus
  do await allStored;
  while (awaitingReply.length);
  socket.close();
});

socket.addEventListener("close", () => {
  const outcome = awaitingReply.length ? "Your last edit was not saved" : "Your edits are kept";
  block(`The review has ended. ${outcome}. To go on, run aoi review and reload this page.`);
});

window.addEventListener("beforeunload", (event) => {
  if (awaitingReply.length && socket.readyState !== WebSocket.CLOSED) event.preventDefault();
});

// The App's timer is the only handle on its saving.
wrap(window, "setInterval", (setInterval, callback, ...rest) => {
  if (String(callback).includes("annotation:persistenceRequested")) redraw = callback;
  return setInterval(callback, ...rest);
});

wrap(window, "fetch", async (fetch, resource, options) => {
  const url = new URL(resource.url ?? resource, location.href);
  if (awaitingReply.length) await allStored;
  if (options?.method === "PATCH") {
    const id = url.searchParams.get("generated_sample_id") ?? url.pathname.split("/").pop();
    if (edited.has(id)) return Response.json(edited.get(id));
  }
  let response = await fetch(resource, options);
  const question = response.headers.get("X-Aoi-Question");
  if (question !== null && confirm(decodeURIComponent(question))) {
    url.searchParams.set("confirmed", "");
    response = await fetch(url, options);
  }
  const notice = response.headers.get("X-Aoi-Notice");
  if (notice !== null) notify(decodeURIComponent(notice));
  return response;
});

/** Watch the App's store of an open sample, given the prototype of its class. */
export function saveEditsOf(storePrototype) {
  let writing = false; // the writers call one another
  for (const name of STORE_WRITERS) {
    wrap(storePrototype, name, function (write, ...args) {
      if (writing) return write(...args);
      const before = sampleIn(this);
      writing = true;
      try {
        return write(...args);
      } finally {
        writing = false;
        sendDifference(this, before, sampleIn(this));
      }
    });
  }
}

/** The store's sample with its pending edits, by field path. */
function sampleIn(store) {
  const sample = { ...store.getData() };
  for (const path of store.pendingPaths()) sample[path] = store.getResolved(path);
  return sample;
}

function sendDifference(store, before, after) {
  const sample = after._sample_id ?? after._id; // a patch belongs to a sample
  const edits = Object.keys({ ...before, ...after })
    .filter((field) => before[field] !== after[field])
    .flatMap((field) =>
      editsOf(store, field, before[field], after[field]).map((edit) => ({ sample, field, ...edit })),
    );
  if (!edits.length) return;
  edited.set(after._id, after);
  for (const edit of edits) {
    send(edit).then((reply) => {
      notify(reply.notice);
      if (reply.refused) showStored(store, before);
      else if (!after._sample_id) showConsequences(store, reply);
    });
  }
  setTimeout(redraw);
}

function send(edit) {
  const reply = new Promise((resolve) => awaitingReply.push(resolve));
  opened.then(() => socket.send(JSON.stringify(edit)));
  allStored = reply.then(() => {}); // settles after the handlers of `reply` itself
  return reply;
}

/** Show what else an edit has changed in its sample. */
function showConsequences(store, { stored, redrawn }) {
  for (const field of FOLLOWING_FIELDS) edited.get(stored._id)[field] = stored[field];
  if (redrawn) outdated.add(stored._id);
  const lastEdit = allStored;
  const redrawBoxes = () => {
    if (awaitingReply.length || lastEdit !== allStored || !outdated.delete(stored._id)) return;
    showChanged([stored]);
    showStored(store, stored);
  };
  // A number that is half typed makes a box that nobody meant. It is left until the typing ends.
  const input = document.activeElement;
  if (input?.matches("input[type=number]")) input.addEventListener("blur", redrawBoxes, { once: true });
  else redrawBoxes();
}

/** Drop the edits that the App still holds, and show `sample` as it is stored. */
function showStored(store, sample) {
  edited.set(sample._id, sample);
  if (store.getData()._id !== sample._id) return;
  store.clear();
  store.setData(sample);
}

/** Put samples that changed elsewhere into the App's caches, as its `useUpdateSamples` does. */
function showChanged(samples) {
  const { getCurrentEnvironment, stores } = window.__fos__;
  getCurrentEnvironment().commitUpdate((cache) => {
    for (const sample of samples) {
      const id = sample._id;
      if (edited.has(id)) edited.set(id, sample);
      for (const key of [id, `${id}-modal`]) cache.get(key)?.setValue(JSON.stringify(sample), "sample");
      for (const grid of stores) {
        if (!grid.samples.has(id)) continue;
        grid.samples.set(id, { ...grid.samples.get(id), sample });
        grid.lookers.get(id)?.updateSample(sample);
      }
    }
  });
}

function editsOf(store, field, before, after) {
  if (store.getLabelType(field) === "Unknown") {
    return same(before, after) ? [] : [{ action: "set", value: after ?? null }];
  }
  const [was, now] = [before, after].map((value) => labelsIn(value, store.isListLabel(field)));
  const edits = [];
  for (const [_id, label] of was) {
    if (!now.has(_id)) edits.push({ action: "delete", value: { _id, _cls: label._cls } });
  }
  for (const [_id, label] of now) {
    const old = was.get(_id);
    const names = Object.keys({ ...old, ...label }).filter((key) => !same(old?.[key], label[key]));
    const value = Object.fromEntries(names.map((name) => [name, label[name] ?? null]));
    if (names.length) edits.push({ action: old ? "change" : "add", value: { ...value, _id } });
  }
  return edits;
}

function labelsIn(value, isList) {
  const labels = isList ? (Object.values(value ?? {}).filter(Array.isArray).flat()) : [value];
  return new Map(labels.filter((label) => label?._id).map((label) => [label._id, label]));
}

function same(a, b) {
  return JSON.stringify(a ?? null) === JSON.stringify(b ?? null);
}
