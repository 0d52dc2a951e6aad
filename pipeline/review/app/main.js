// Adapts FiftyOne's App to the review. Its bundle is minified, but the names of methods are not,
// so its classes are found by the methods that they have.

import { adaptEditorBoxes, adaptViewerBoxes } from "./drawing.js";
import { block } from "./notices.js";
import { saveEditsOf } from "./saving.js";

localStorage.setItem("fiftyone-enterprise-tooltip-seen", "true");

try {
  await import(document.querySelector("script[src*='assets/index']").src);
  const chunks = [...document.querySelectorAll("link[rel=modulepreload]")];
  const modules = await Promise.all(chunks.map((link) => import(link.href)));
  const prototypes = modules.flatMap(Object.values).map((exported) => exported?.prototype);

  const prototypeWith = (...methods) => {
    const found = prototypes.find((each) => each && methods.every((name) => name in each));
    if (!found) throw new Error(`no class has ${methods.join(" and ")}`);
    return found;
  };

  saveEditsOf(prototypeWith("writeLabel", "restoreTransient"));
  adaptEditorBoxes(prototypeWith("getResizeRegion", "getDrawnBBox"));
  adaptViewerBoxes(prototypeWith("loadOverlays", "pluckOverlays"));
} catch (error) {
  block(`The review does not work with this version of FiftyOne: ${error.message}.`);
}
