"""Lets the nets name a call: a short joins two nets, and an open parts one.

Nets are traced close to the call, so a cut through a large loop is an open too.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from aoi.pipeline.images.kernels import square
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.copper.nets import joins
from aoi.pipeline.tasks.defects.kinds import KINDS, MISSING_COPPER, UNEXPLAINED
from aoi.pipeline.tasks.defects.pixels.difference import without_hairlines
from aoi.pipeline.tiles.windows import Planes

# Set on DeepPCB's trainval list. Lengths are in px.
_SLACK, _CONTEXT = 4, 16  # around a box: where the scan counts, and then where nets are traced
_LEAST_PIECE = 100  # square px of a piece of a net that lies wholly within the box
_BEYOND_WEIGHT = 16.0  # for each pixel of a piece that reaches beyond it
_WIDE = 13  # a cut through such copper is an open even if the copper goes on around a hole
# A doubtful call on an edge is dropped if it goes no deeper than so many pixels of that edge do
# nearby. Of DeepPCB's 3,400 defects that were tried, this lost one.
_DOUBTFUL, _LEAST_RUN, _RAGGED, _MOST_MOVED = 0.75, 8, 1.1, 5
CREDIBLE = 1 / 3  # of the threshold, for a weak detection to give a finding its box
_OVERRULED = 0.5  # the probability that is left to the model's own class, as the runner-up
_FIRST = 0.99  # the score above which only opens and shorts lie


class LocalNets:
    """The template's copper around a box, and the same with the scan's within the box.

    `copper` are the masks of a tile's copper in the scan and in the template.
    """

    def __init__(self, copper: Planes, box: np.ndarray) -> None:
        x1, y1, x2, y2 = map(round, box.tolist())
        x1, y1, x2, y2 = max(x1 - _SLACK, 0), max(y1 - _SLACK, 0), x2 + _SLACK, y2 + _SLACK
        left, top = max(x1 - _CONTEXT, 0), max(y1 - _CONTEXT, 0)
        window = np.s_[top : y2 + _CONTEXT, left : x2 + _CONTEXT]
        self._scan, self.drawn = copper[0][window], copper[1][window]
        self._box = np.s_[y1 - top : y2 - top, x1 - left : x2 - left]
        self.seen, self._weights = self.drawn.copy(), np.full(self.drawn.shape, _BEYOND_WEIGHT)
        self.seen[self._box], self._weights[self._box] = self._scan[self._box], 1

    def is_short(self) -> bool:
        """Whether the scan joins two nets."""
        return joins(self.drawn, self.seen, _LEAST_PIECE, self._weights)

    def is_open(self, nearly: bool = False) -> bool:
        """Whether the scan parts a net. `nearly` also counts what hangs by a thread or a detour."""
        if joins(self.seen, self.drawn, _LEAST_PIECE, self._weights, connectivity=4):
            return True
        if not nearly:
            return False
        lost = self.drawn & ~self.seen
        crumbled = self.seen & ~cv2.morphologyEx(lost, cv2.MORPH_CLOSE, square(3))
        solid = cv2.morphologyEx(crumbled, cv2.MORPH_OPEN, square(3))
        is_thread = joins(solid, cv2.erode(self.drawn, square(3)), _LEAST_PIECE, self._weights)
        around = cv2.dilate(~self.drawn, square(_WIDE))
        return is_thread or joins(around, around | ~crumbled, _LEAST_PIECE)

    def is_moved_edge(self) -> bool:
        """Whether the edges are only a little out of place in the box, and as much beyond it."""
        depth = sum(
            cv2.distanceTransform(t, cv2.DIST_L2, 3).clip(0, 99) for t in (self.drawn, ~self.drawn)
        )
        for changed in (self._scan > self.drawn, self._scan < self.drawn):
            depths = depth * changed
            within, depths[self._box] = depths[self._box].max(initial=0), 0
            beyond = np.sort(depths, axis=None)[-_LEAST_RUN:][0]
            if within > min(beyond + _RAGGED, _MOST_MOVED):
                return False
        return not (self.is_open() or self.is_short())

    def shape(self, lost: bool) -> Literal["edge", "clear"]:
        """Whether the copper that is lost, or gained, touches an edge of the template."""
        drawn, seen = (self.drawn, self.seen) if lost else (~self.drawn, ~self.seen)
        changed = cv2.dilate(without_hairlines(drawn & ~seen), square(3))
        return "edge" if cv2.hasNonZero(changed & ~drawn) else "clear"


def named_by_nets(
    found: Detections,
    least: float,
    copper: Planes,
    manifest: ModelManifest,
    classes: Mapping[str, str],
) -> Detections:
    """A model's detections in a tile, with those from the score `least` on named by the nets.

    `classes` has the class of each kind of defect. A class of any other kind is left alone.
    """
    kinds = {
        manifest.classes.index(name): kind
        for kind, name in classes.items()
        if name in manifest.classes
    }
    class_probs, names = found.class_probs.copy(), found.own_names.copy()
    scores, best_scores = found.scores.copy(), found.best_scores
    for row in np.flatnonzero(best_scores >= least).tolist():
        if not (kind := kinds.get(own := int(class_probs[row].argmax()))):
            continue
        nets = LocalNets(copper, found.boxes[row])
        right = _right_kind(kind, nets)
        if KINDS[right][0] == "edge" and best_scores[row] < _DOUBTFUL and nets.is_moved_edge():
            scores[row] *= CREDIBLE * manifest.threshold
            continue
        if right == kind or classes.get(right) == manifest.classes[own]:
            continue
        scores[row], class_probs[row] = best_scores[row], 0
        class_probs[row, own] = _OVERRULED
        if classes.get(right) in manifest.classes:
            class_probs[row, manifest.classes.index(classes[right])] = 1
        else:
            shape, lost = KINDS[right]
            names[row] = right if shape == "across" else MISSING_COPPER if lost else UNEXPLAINED
    return Detections(found.boxes, scores, class_probs, names)


def _right_kind(kind: str, nets: LocalNets) -> str:
    """What a defect is that the model takes for `kind`."""
    shape, lost = KINDS[kind]
    if nets.is_open(nearly=shape == "across") if lost else nets.is_short():
        return "open" if lost else "short"
    if shape != "across":
        return kind
    if nets.is_short() if lost else nets.is_open():
        return "short" if lost else "open"
    look = nets.shape(lost), lost
    return next(other for other in KINDS if KINDS[other] == look)


def opens_and_shorts_first(
    found: Detections, manifest: ModelManifest, classes: Mapping[str, str]
) -> Detections:
    """Rescale the calls' scores, in their order, so that opens and shorts lie above all others."""
    least, scores = manifest.threshold, found.best_scores
    if not len(scores) or least >= _FIRST:
        return found
    first = [classes.get(kind, kind) for kind in ("open", "short")]
    labels = (manifest.classes[number] for number in found.class_probs.argmax(1).tolist())
    is_first = [(name or label) in first for name, label in zip(found.own_names, labels)]
    share = (scores - least) / (1 - least)
    ranked = np.where(is_first, _FIRST + (1 - _FIRST) * share, least + (_FIRST - least) * share)
    ranked = np.ceil(ranked * 1e6) / 1e6  # as scores are stored
    return replace(
        found, scores=np.where(share >= 0, ranked / found.class_confidence, found.scores)
    )
