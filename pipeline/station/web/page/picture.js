// Draws a window of a part's picture into an <svg>, with its boxes. A window is [x1, y1, x2, y2].

const FAULT = "#ff5a60";
// Boxes on a part that is no reject are things that were counted, so none of these is red.
const PALETTE = ["#4cc9f0", "#ffd166", "#80ed99", "#c8a2ff", "#ffffff", "#2ec4b6", "#f7a8d8", "#7aa2ff"];
const LEAST_BOX = 18; // px on the screen
const FONT = 15; // px on the screen
const MOST_NAMED = 12; // boxes in view; more have only their class's colour
const CONTEXT = 3; // a close-up's size, in sizes of its box
const LEAST_WINDOW = 120; // px of the picture

export function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const key in attributes) element.setAttribute(key, attributes[key]);
  element.textContent = text;
  return element;
}

// Each class with its count and colour, in the order of the alphabet.
export function classesOf(part) {
  const counts = new Map();
  for (const {label} of part.line.detections) counts.set(label, (counts.get(label) ?? 0) + 1);
  return new Map([...counts.keys()].sort().map((label, index) => [label, {
    count: counts.get(label),
    colour: ["pass", "counted"].includes(part.line.verdict) ? PALETTE[index % PALETTE.length] : FAULT,
  }]));
}

export const whole = part => [0, 0, ...part.size];

// A window about a centre, in the shape of `svg`, moved and cut to lie within the picture.
export function windowAt(part, svg, [x, y], width) {
  const aspect = svg.clientHeight / svg.clientWidth;
  const sides = [width, width * aspect].map((side, axis) => Math.round(Math.min(side, part.size[axis])));
  const [left, top] = [x, y].map((centre, axis) =>
    Math.round(Math.max(0, Math.min(centre - sides[axis] / 2, part.size[axis] - sides[axis]))));
  return [left, top, left + sides[0], top + sides[1]];
}

export function closeUp(part, svg, index) {
  const box = part.line.detections[index]?.box;
  if (!box) return whole(part);
  const [x1, y1, x2, y2] = box, aspect = svg.clientHeight / svg.clientWidth;
  const width = Math.max(CONTEXT * (x2 - x1), CONTEXT * (y2 - y1) / aspect, LEAST_WINDOW);
  return windowAt(part, svg, [(x1 + x2) / 2, (y1 + y2) / 2], width);
}

export function showWords(svg, words, isAwaited = false) {
  if (!isAwaited) svg.dataset.request = "";
  svg.removeAttribute("viewBox");
  svg.replaceChildren(shape("text", {x: "50%", y: "50%", "text-anchor": "middle"}, words));
}

// Loads a picture, and returns a function that shows it. It appears together with its boxes, so
// that no box is ever seen on another part. `marks` gives what is drawn in place of the boxes.
export async function load(svg, part, view, {side = "picture", region = null, marks = null} = {}) {
  if (!part.size) return () => showWords(svg, ["pass", "counted"].includes(part.line.verdict) ? "Its picture was not kept" : "No picture");
  const address = `parts/${part.part}/${side}.jpg?frame=${part.frame}&${view.map(edge => `window=${edge}`).join("&")}`;
  svg.dataset.request = address;
  const answer = await fetch(address).catch(() => null);
  const href = answer?.ok && URL.createObjectURL(await answer.blob());
  if (href) await Object.assign(new Image(), {src: href}).decode();
  return () => {
    if (svg.dataset.request !== address) return URL.revokeObjectURL(href); // another was asked for since
    if (!href) return showWords(svg, `No ${side}`);
    URL.revokeObjectURL(svg.dataset.href);
    svg.dataset.href = href;
    const [x, y, width, height] = [view[0], view[1], view[2] - view[0], view[3] - view[1]];
    const scale = Math.max(width / (svg.clientWidth || width), height / (svg.clientHeight || height));
    svg.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
    svg.replaceChildren(
      shape("image", {href, x, y, width, height, preserveAspectRatio: "none"}),
      ...region ? [shape("rect", {class: "box region", x: region[0], y: region[1], width: region[2], height: region[3]})] : [],
      ...marks ? marks(scale) : boxes(part, view, scale, side === "picture"));
  };
}

export const draw = async (...what) => (await load(...what))();

// `scale` is the picture's pixels to one on the screen.
function boxes(part, view, scale, withNames) {
  const classes = classesOf(part);
  const seen = part.line.detections.filter(({box}) =>
    box[0] < view[2] && box[1] < view[3] && box[2] > view[0] && box[3] > view[1]);
  return seen.flatMap(({label, name: designator, box: [x1, y1, x2, y2]}) => {
    const [width, height] = [x2 - x1, y2 - y1].map(side => Math.max(side, LEAST_BOX * scale));
    const [x, y] = [(x1 + x2 - width) / 2, (y1 + y2 - height) / 2], {colour} = classes.get(label);
    const outline = shape("rect", {class: "box call", x, y, width, height, stroke: colour});
    if (!withNames || seen.length > MOST_NAMED) return [outline];
    const size = FONT * scale, top = Math.max(y - size / 3, view[1] + size);
    const name = shape("text", {x: Math.max(x, view[0]), y: top, "font-size": size, "stroke-width": size / 4}, [designator, label].filter(Boolean).join(" "));
    name.style.fill = colour;
    return [outline, name];
  });
}
