"""Whether a place on a board holds a part, by the model's score and by the board's own look.

A model's miss is no missing part. So the middle of the place is also compared with the board
around it, and the whole with the board's other parts.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.placement.naming import boxes_of

# A crop lies on its long side, and has the part's box in `_PART` and the board around in `_AROUND`.
_CROP, _PART = (28, 20), (20, 12)
_AROUND = np.pad(np.zeros((14, 22), bool), 3, constant_values=True)
_BODY, _INSIDE, _ACROSS = np.s_[7:13, 11:17], np.s_[5:15, 5:23], np.s_[5:15, 11:17]
_LAB_WEIGHTS = np.array([0.5, 1, 1])  # shadows change the lightness
# A logistic regression on `cues`, from `benchmarks/assembly.py cues` on FICS-PCB's train and val.
_WEIGHTS, _BIAS = np.array([3.0, 8.0, 2.0, 3.0, -1.0]), -22.0
_SAME_PLACE = 0.3  # IoU


class PartLooks:
    """The parts at `boxes` of a BGR picture, as examples of what this board's parts look like."""

    def __init__(self, picture: np.ndarray, boxes: np.ndarray) -> None:
        self._boxes = boxes
        crops = [_crop(picture, box) for box in boxes]
        self._patterns = np.array([[_pattern(c), _pattern(c[::-1, ::-1])] for c in crops])

    def odds(self, picture: np.ndarray, box: np.ndarray, score: float, usual: float) -> float:
        """The log odds that `box` of `picture` holds a part.

        `score` is the model's for it, and `usual` the model's for the same place on a good board.
        """
        return float(self.cues(picture, box, score, usual) @ _WEIGHTS + _BIAS)

    def cues(self, picture: np.ndarray, box: np.ndarray, score: float, usual: float) -> np.ndarray:
        """What `odds` rests on."""
        crop = _crop(picture, box)
        lab = cv2.cvtColor(crop, cv2.COLOR_BGR2Lab).astype(np.float32)
        body = np.median(lab[_BODY], (0, 1))
        from_board = np.quantile(np.linalg.norm((lab[_AROUND] - body) * _LAB_WEIGHTS, axis=1), 0.1)
        others = self._patterns[geometry.iou(self._boxes, box) < 0.5]
        likeness = (others @ _pattern(crop)).max() if len(others) else 0
        side_edges = np.abs(np.diff(lab[_ACROSS].mean(1), axis=0)).sum()
        return np.array([np.log(from_board + 2), likeness, np.log(side_edges + 5), score, usual])


def model_scores(found: Sequence[Detection], boxes: np.ndarray) -> np.ndarray:
    """For each of `boxes`, the best score among `found` at that place, or 0."""
    is_there = geometry.iou(boxes[:, None], boxes_of(found)[None]) > _SAME_PLACE
    return (is_there * np.array([each.score for each in found])).max(1, initial=0)


def _crop(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    size = geometry.sizes(box)
    is_lying = size[0] >= size[1]
    extent = np.maximum(size * np.divide(_CROP, _PART)[:: 1 if is_lying else -1], 2).round()
    near = cv2.getRectSubPix(
        picture, extent.astype(int).tolist(), (geometry.centres(box) - 0.5).tolist()
    )
    return cv2.resize(
        near if is_lying else cv2.transpose(near), _CROP, interpolation=cv2.INTER_AREA
    )


def _pattern(crop: np.ndarray) -> np.ndarray:
    """A vector whose product with another is their correlation, or less if either is plain."""
    values = crop[_INSIDE].astype(np.float32).ravel()
    values -= values.mean()
    return values / (np.linalg.norm(values) + 60)
