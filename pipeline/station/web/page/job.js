// Changes the recipe, the lot and the expected text.
import {ask, byId, closeView, element, openView} from "./shared.js";

const form = byId("job-form");
let chosen, live;

function choose(recipe) {
  chosen = recipe;
  for (const button of byId("recipes").children) button.ariaPressed = button.textContent === recipe;
  const isLive = recipe === live.recipe;
  form.lot.value = isLive && live.lot || "";
  form.expect.value = isLive && typeof live.expect === "string" ? live.expect : "";
  form.expect.dataset.before = form.expect.value;
}

export function openJob(state) {
  live = state;
  byId("recipes").replaceChildren(...state.recipes.map(name =>
    Object.assign(element("button", name), {type: "button", onclick: () => choose(name)})));
  choose(state.recipe ?? (state.recipes.length === 1 ? state.recipes[0] : null));
  byId("job-problem").textContent = "";
  openView("job-form");
}

form.onsubmit = async event => {
  event.preventDefault();
  // Texts by camera, which only a request can set, stay unless a text is typed here.
  const keepsText = live.model && form.expect.value === form.expect.dataset.before;
  try {
    await ask("job?by=page", "PUT", {recipe: chosen, lot: form.lot.value, expect: keepsText ? undefined : form.expect.value});
    closeView();
  } catch (error) {
    live = {...live, model: null};
    byId("job-problem").textContent = error.name === "Error" ? error.message : "The station did not answer.";
  }
};
