"""Names the flaws of the copper, and adds those that no call explains to a model's detections."""

from collections.abc import Sequence

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import MIN_SCORE, Detections
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.copper.flaw import Flaw
from aoi.pipeline.tasks.defects.copper.naming import CREDIBLE, LocalNets
from aoi.pipeline.tasks.defects.kinds import (
    MISSING_COPPER,
    OVER_ETCH,
    UNDER_ETCH,
    UNEXPLAINED,
    learnt_classes,
)
from aoi.pipeline.tasks.defects.params import Tone
from aoi.pipeline.tiles.windows import Planes

# Set on DeepPCB's trainval list.
_MARGIN = 3  # px around a flaw's box; a blob is found short by as much
_REACH = {"connection": 12, "other": _MARGIN}  # px around it, in which the scan names it
_LEAST_SIDE = 24  # px
_CERTAIN_AREA = 4000  # square px, from which a finding scores 1
_CERTAIN_REGION = 300  # likewise, if it is a whole region of the template
_EXPLAINED = 0.5  # the share of a finding's box that a detection must cover to be of it


def name_of(flaw: Flaw, copper: Planes, tone: Tone) -> str:
    """What a flaw is, by the masks of a tile's copper in the scan and the template."""
    gained = flaw.brighter == (tone == "bright")
    if flaw.change == "width":
        return UNDER_ETCH if gained else OVER_ETCH
    if flaw.change != "gone":
        # A connection's box is only the middle of its bridge or cut.
        place = LocalNets(copper, geometry.grown(flaw.box, _REACH[flaw.change]))
        if place.is_short() if gained else place.is_open():
            return "short" if gained else "open"
    return UNEXPLAINED if gained else MISSING_COPPER


def as_findings(
    flaws: Sequence[Flaw], size: np.ndarray, names: Sequence[str], manifest: ModelManifest
) -> Detections:
    """The flaws of an image of `size` (width, height), under `names` or the classes for those.

    Each score reaches the threshold, and grows with the flaw's area.
    """
    class_names = {class_key(name): name for name in manifest.classes} | learnt_classes(manifest)
    boxes = np.array([flaw.box for flaw in flaws], float)
    sizes = np.maximum(geometry.sizes(boxes) + 2 * _MARGIN, _LEAST_SIDE)
    certain = [_CERTAIN_REGION if flaw.change == "gone" else _CERTAIN_AREA for flaw in flaws]
    certainty = np.minimum(np.divide([flaw.area for flaw in flaws], certain), 1)
    least = max(manifest.threshold, MIN_SCORE)
    return Detections(
        np.clip(geometry.around(geometry.centres(boxes), sizes), 0, np.tile(size, 2)),
        np.ceil((least + (1 - least) * certainty).round(9) * 1e6) / 1e6,  # as scores are stored
        np.zeros((len(flaws), len(manifest.classes))),
        np.array([class_names.get(class_key(name), name) for name in names], object),
    )


def with_findings(found: Detections, findings: Detections, threshold: float) -> Detections:
    """A model's detections in one image, joined by the findings that none of its calls explains.

    A finding that a weak detection agrees with takes that one's place. A certain finding stands for
    the detections within it, since a model's answer means little on what it has never seen.
    """
    if not len(findings.scores):
        return found
    finding, detection = geometry.overlapping(findings.boxes, found.boxes)
    shared = geometry.areas(geometry.intersection(findings.boxes[finding], found.boxes[detection]))
    covers = shared >= _EXPLAINED * geometry.areas(findings.boxes[finding])
    scores = found.best_scores[detection]
    is_new, is_kept = np.ones(len(findings.scores), bool), np.ones(len(found.scores), bool)
    is_new[finding[covers & (scores >= threshold) & (findings.scores[finding] < 1)]] = False

    boxes, names = findings.boxes.copy(), findings.own_names.copy()
    class_probs = findings.class_probs.copy()
    agrees = covers & is_new[finding] & (scores >= CREDIBLE * threshold) & (scores < threshold)
    for pair in sorted(np.flatnonzero(agrees), key=lambda pair: -scores[pair]):
        row, weak = finding[pair], detection[pair]
        if not is_kept[weak]:
            is_new[row] = class_probs[row].any()  # it is part of a finding that has this box
        elif not class_probs[row].any():
            is_kept[weak], boxes[row] = False, found.boxes[weak]
            class_probs[row, found.class_probs[weak].argmax()] = 1
            if names[row] in (MISSING_COPPER, UNEXPLAINED):
                names[row] = found.own_names[weak]

    is_within = shared >= _EXPLAINED * geometry.areas(found.boxes[detection])
    is_kept[detection[is_within & (findings.scores[finding] == 1)]] = False
    findings = Detections(boxes, findings.scores, class_probs, names)
    return Detections.joined([found.only(is_kept), findings.only(is_new)])


def with_marks(
    found: Detections, marks: np.ndarray, size: np.ndarray, manifest: ModelManifest
) -> Detections:
    """Add a finding for each of the boxes `marks` that no call explains, in an image of `size`."""
    if not len(marks):
        return found
    calls = found.boxes[found.best_scores >= manifest.threshold]
    mark, call = geometry.overlapping(marks, calls)
    shared = geometry.areas(geometry.intersection(marks[mark], calls[call]))
    left = np.bincount(mark, shared, len(marks)) < _EXPLAINED * geometry.areas(marks)
    if not (flaws := [Flaw("other", False, box, int(geometry.areas(box))) for box in marks[left]]):
        return found
    return Detections.joined(
        [found, as_findings(flaws, size, [UNEXPLAINED] * len(flaws), manifest)]
    )
