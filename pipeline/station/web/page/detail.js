// One part on the whole screen: zoom, close-ups beside the template, and the operator's mark.
import {closeUp, draw, showWords, whole, windowAt} from "./picture.js";
import {ask, byId, element, openView, titleOf} from "./shared.js";

const ZOOM = 2.5;
const LEAST_WIDTH = 24; // px of the picture
const TAP = 10; // px on the screen that a finger may move without dragging
const sides = {picture: byId("detail-frame"), template: byId("detail-template")};
const marks = document.querySelectorAll("[data-mark]");
let part, view, shownBox;

export async function openDetail(number, frame = 0) {
  part = await ask(`parts/${number}?frame=${frame}&keep=true`);
  const {serial, lot, recipe, model} = part.line;
  const about = [serial && `serial ${serial}`, lot && `lot ${lot}`, recipe, part.line.image, model];
  Object.assign(byId("detail-title"), {className: part.verdict, textContent: titleOf(part)});
  byId("detail-about").textContent = about.filter(Boolean).join(" · ");
  byId("detail-cameras").replaceChildren(...part.frames.length < 2 ? [] : part.frames.map(([camera, verdict], nth) =>
    Object.assign(element("button", `${camera || "part"}: ${verdict}`), {ariaPressed: nth === frame, onclick: () => openDetail(number, nth)})));
  byId("marks").hidden = !["fail", "error"].includes(part.verdict);
  byId("detail-cause").textContent = part.cause;
  byId("template-side").hidden = !part.has_template;
  byId("next-box").hidden = !part.size || !part.line.detections.length;
  byId("heat").hidden = !part.has_heat_map;
  showHeatMap(false);
  byId("mark-problem").textContent = "";
  for (const svg of Object.values(sides)) showWords(svg, part.size ? "Loading" : "No picture");
  showMark();
  if (byId("detail").hidden) openView("detail");
  showBox(0);
}

function showHeatMap(isShown) {
  document.querySelector(".sides").classList.toggle("heat", isShown);
  byId("heat").ariaPressed = isShown;
  if (isShown) byId("heat-map").src = `parts/${part.part}/heat-map?frame=${part.frame}&of=${encodeURIComponent(part.time)}`;
  else byId("heat-map").removeAttribute("src");
}

function show(next) {
  view = next;
  draw(sides.picture, part, view);
  if (part.has_template) draw(sides.template, part, view, {side: "template"});
}

function showBox(index) {
  const all = part.line.detections;
  if (!part.size) return;
  shownBox = all.length ? index % all.length : 0;
  const box = all[shownBox];
  byId("next-box").textContent = box ? `${shownBox + 1} of ${all.length}: ${box.name ?? box.label} ${box.score.toFixed(2)} ›` : "";
  show(closeUp(part, sides.picture, shownBox));
}

const centre = () => [(view[0] + view[2]) / 2, (view[1] + view[3]) / 2];

function zoom(factor, at) {
  if (!part.size) return;
  const aspect = sides.picture.clientHeight / sides.picture.clientWidth;
  const width = Math.max(view[2] - view[0], (view[3] - view[1]) / aspect) / factor;
  show(windowAt(part, sides.picture, at ?? centre(), Math.max(width, LEAST_WIDTH)));
}

function showMark() {
  for (const button of marks) button.ariaPressed = button.dataset.mark === part.mark;
  byId("mark-none").disabled = !part.mark;
}

for (const button of marks) button.onclick = async () => {
  const marked = part, mark = button.dataset.mark || null;
  try {
    await ask(`parts/${marked.part}/mark`, "PUT", {mark});
    marked.mark = mark;
    document.dispatchEvent(new CustomEvent("marked", {detail: marked}));
    byId("mark-problem").textContent = "";
  } catch {
    byId("mark-problem").textContent = "The mark was not saved.";
  }
  showMark();
};

for (const svg of Object.values(sides)) svg.onpointerdown = down => {
  const inPicture = event => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  svg.setPointerCapture(down.pointerId);
  svg.onpointerup = up => {
    const [from, to] = [down, up].map(inPicture);
    if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < TAP) zoom(ZOOM, [to.x, to.y]);
    else if (part.size) zoom(1, [centre()[0] + from.x - to.x, centre()[1] + from.y - to.y]);
  };
};
for (const id of ["zoom-in", "zoom-out", "whole", "next-box"]) byId(id).addEventListener("click", () => showHeatMap(false));
byId("heat").onclick = () => showHeatMap(byId("heat").ariaPressed !== "true");
byId("zoom-in").onclick = () => zoom(ZOOM);
byId("zoom-out").onclick = () => zoom(1 / ZOOM);
byId("whole").onclick = () => part.size && show(whole(part));
byId("next-box").onclick = () => showBox(shownBox + 1);
byId("heat-map").onload = ({target}) => byId("heat-panels").style.setProperty("--aspect", target.naturalWidth / target.naturalHeight);
