"""With a placement file and no good board: names the parts found, and lists those not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.placement.design import PlacementFile
from aoi.pipeline.placement.naming import boxes_of, named_after
from aoi.pipeline.tasks.components.presence import PartLooks, model_scores

_SURE = 2.0  # log odds, from which a part that the model has missed is not listed; set by hand


def against_design(
    placement: PlacementFile,
    photo: np.ndarray,
    parts: Sequence[Detection],
    found: Sequence[Detection],
    classes: Sequence[str],
) -> tuple[tuple[Detection, ...], list[Detection]]:
    """`parts` with their names, and the design's fitted parts that seem absent, the surest first.

    `found` is all that the model sees in the BGR photo, with what lies below its threshold.
    Raises InputError if the design does not fit.
    """
    named, absent, looks = list(parts), [], PartLooks(photo, boxes_of(parts))
    for located in placement.locate(photo, boxes_of(parts), classes):
        box = np.array(located.detection.box)
        if located.seen is not None:
            named[located.seen] = named_after(parts[located.seen], located.detection)
        elif located.is_fitted:
            score = float(model_scores(found, box[None])[0])
            odds = (
                looks.odds(photo, box, score, 0) if geometry.areas(box) else 0
            )  # beyond the photo
            if odds < _SURE:
                absent.append(
                    replace(located.detection, score=round(1 / (1 + np.exp(odds)).item(), 6))
                )
    return tuple(named), sorted(absent, key=lambda part: -part.score)
