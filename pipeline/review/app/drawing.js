// Makes boxes easy to see and to click, in the viewer (Explore) and in the editor (Annotate).

import { wrap } from "./wrap.js";

const CROWD = 12; // above this many boxes, only the one under the pointer has a caption
// How far outside its true place each layer is drawn, in line widths, so that no label covers it.
const OUTSET = { predictions: 1.7, proposals: 1.7, weak_predictions: 3.4 };
// Widths are multiples of the App's own. Half of the line around a whole frame is out of sight.
const HALO = { colour: "#000000", width: 1.6 }; // a dark edge sets a line off from any background
const THUMBNAIL = { box: 1.5, frame: 10 };
const GRIP = 6; // px on screen around a box that still count as a click on it
const RESIZE_BAND = { px: 10, share: 0.25 }; // the App's on screen, and at most this of a box

// In the grid, a name at the left would cover part of the scan's panel.
const style = document.createElement("style");
style.textContent = "[class*=lookerTags] { text-align: right; }";
document.head.append(style);

/** Adapt the viewer's boxes, given the prototype of the class that loads them. */
export function adaptViewerBoxes(viewerPrototype) {
  const adapted = new Set();
  wrap(ownerOf("loadOverlays", viewerPrototype), "loadOverlays", function (load, ...args) {
    load(...args);
    const boxes = this.sampleOverlays.filter((overlay) => overlay.strokeRect);
    const crowded = boxes.filter((box) => box.field !== "weak_predictions").length > CROWD;
    for (const box of boxes) {
      box.captioned = !crowded && box.field !== "weak_predictions";
      const prototype = Object.getPrototypeOf(box);
      if (!adapted.has(prototype)) adaptViewerBox(prototype);
      adapted.add(prototype);
    }
  });
}

function adaptViewerBox(prototype) {
  wrap(prototype, "strokeRect", function (stroke, context, state, colour, dash) {
    const widened = (factor) => ({ ...state, strokeWidth: state.strokeWidth * factor });
    drawnAt(this, outset(this, state), () => {
      if (state.config.thumbnail) {
        const isFrame = this.label.bounding_box.slice(2).every((side) => side > 0.99);
        return stroke(context, widened(THUMBNAIL[isFrame ? "frame" : "box"]), colour, dash);
      }
      if (!dash) stroke(context, widened(HALO.width), HALO.colour);
      stroke(context, state, colour, dash);
    });
  });
  wrap(prototype, "getDrawnBBox", function (measure, state) {
    return drawnAt(this, outset(this, state), () => measure(state));
  });
  // A label's caption stands above it, and any other below. The tooltip names a box without one.
  wrap(prototype, "drawLabelText", function (draw, context, state) {
    if (!this.captioned) return;
    const [x, y, width, height] = outset(this, state);
    const caption = (state.fontSize + 3 * state.textPad + state.strokeWidth) / state.canvasBBox[3];
    const top = this.field in OUTSET ? y + height + caption : y;
    drawnAt(this, [x, top, width, height], () => draw(context, state));
  });
  prototype.isInHeader = () => false; // a caption takes no clicks
}

function outset(box, state) {
  const [x, y, width, height] = box.label.bounding_box;
  const margin = (OUTSET[box.field] ?? 0) * state.strokeWidth;
  const [dx, dy] = [margin / state.canvasBBox[2], margin / state.canvasBBox[3]];
  return [x - dx, y - dy, width + 2 * dx, height + 2 * dy];
}

function drawnAt(box, place, action) {
  const label = box.label;
  box.label = { ...label, bounding_box: place };
  try {
    return action();
  } finally {
    box.label = label;
  }
}

/** Adapt the editor's boxes, given the prototype of their class. */
export function adaptEditorBoxes(prototype) {
  const onScreen = new Set();
  wrap(prototype, "setRenderer", function (attach, renderer) {
    onScreen.add(this);
    attach(renderer);
  });
  wrap(prototype, "destroy", function (destroy) {
    onScreen.delete(this);
    destroy();
  });
  wrap(prototype, "renderImpl", function (render, renderer, ...rest) {
    const captioned = onScreen.size <= CROWD || this.isHoveredState || this.isSelected();
    const drawing = {
      drawText: (...args) => void (captioned && renderer.drawText(...args)),
      drawRect: (bounds, style, container) => {
        const halo = { strokeStyle: HALO.colour, lineWidth: style.lineWidth * HALO.width };
        if (!style.dashPattern) renderer.drawRect(bounds, halo, container);
        renderer.drawRect(bounds, style, container);
      },
    };
    const get = (_, name) => drawing[name] ?? renderer[name]?.bind?.(renderer) ?? renderer[name];
    render(new Proxy(renderer, { get }), ...rest);
  });
  // A click goes to the box itself and never to a caption; of several boxes, to the smallest.
  prototype.containsPoint = function (point) {
    if (!this.renderer) return false;
    const { x, y, width, height } = this.bounds;
    const grip = (this.isSelected() ? GRIP : GRIP / 3) / this.renderer.getScale();
    const within = { x: x - grip, y: y - grip, width: width + 2 * grip, height: height + 2 * grip };
    return this.isPointInRect(this.renderer.screenToWorld(point), within);
  };
  // The App resizes on a drag that starts near an edge, which in a small box is everywhere.
  wrap(prototype, "getResizeRegion", function (region, point, scale) {
    const side = Math.min(this.bounds.width, this.bounds.height);
    return region(point, Math.max(scale, RESIZE_BAND.px / (RESIZE_BAND.share * side) || 0));
  });
  wrap(prototype, "getSelectionPriority", function (priority) {
    return priority() + 1 - this.relativeBounds.width * this.relativeBounds.height;
  });
}

function ownerOf(method, prototype) {
  const parent = Object.getPrototypeOf(prototype);
  return method in parent ? ownerOf(method, parent) : prototype;
}
