"""Names the flaws of the copper, and adds those that no call explains to a model's detections."""

from collections.abc import Sequence

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import MIN_SCORE, Detections
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.copper.flaw import Flaw
from aoi.pipeline.tasks.defects.kinds import (
    MISSING_COPPER,
    OVER_ETCH,
    UNDER_ETCH,
    UNEXPLAINED,
    learnt_classes,
)
from aoi.pipeline.tasks.defects.params import Tone

# By change: its name where copper is lost, and where it is gained.
_NAMES = {
    "gone": (MISSING_COPPER, UNEXPLAINED),
    "connection": ("open", "short"),
    "width": (OVER_ETCH, UNDER_ETCH),
    "other": (MISSING_COPPER, UNEXPLAINED),
}
# Set on DeepPCB's trainval list.
_MARGIN = 3  # px around a flaw's box; a blob is found short by as much
_LEAST_SIDE = 24  # px
_CERTAIN_AREA = 4000  # square px, from which a finding scores 1
_CERTAIN_REGION = 300  # likewise, if it is a whole region of the template
_EXPLAINED = 0.5  # the share of a finding's box that a detection must cover to be of it
_CREDIBLE = 1 / 3  # of the threshold, for a weak detection to give a finding its box


def as_findings(
    flaws: Sequence[Flaw], size: np.ndarray, tone: Tone | None, manifest: ModelManifest
) -> Detections:
    """The flaws of a tile of `size` (width, height), in which copper has `tone`.

    Each score reaches the threshold, and grows with the flaw's area.
    """
    class_names = {class_key(name): name for name in manifest.classes} | learnt_classes(manifest)
    names = [
        _NAMES[flaw.change][flaw.brighter == (tone == "bright")] if tone else UNEXPLAINED
        for flaw in flaws
    ]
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
    finding, detection = geometry.overlapping(findings.boxes, found.boxes)
    shared = geometry.areas(geometry.intersection(findings.boxes[finding], found.boxes[detection]))
    covers = shared >= _EXPLAINED * geometry.areas(findings.boxes[finding])
    scores = found.best_scores[detection]
    is_new, is_kept = np.ones(len(findings.scores), bool), np.ones(len(found.scores), bool)
    is_new[finding[covers & (scores >= threshold) & (findings.scores[finding] < 1)]] = False

    boxes, names = findings.boxes.copy(), findings.own_names.copy()
    class_probs = findings.class_probs.copy()
    agrees = covers & is_new[finding] & (scores >= _CREDIBLE * threshold) & (scores < threshold)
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
