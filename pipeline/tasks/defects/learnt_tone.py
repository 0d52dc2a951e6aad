"""Finds out which tone a trained model takes for copper, by showing it painted defects."""

from typing import Literal
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.kinds import EATS_COPPER, learnt_classes

Tone = Literal["dark", "bright"]

_SIDE = 256  # px of the probe
_CLEAR_MAJORITY = 0.5  # the votes' lead, as a share of them all
_ASKED: WeakKeyDictionary[Runner, Tone | None] = WeakKeyDictionary()


def learnt_tone(runner: Runner, manifest: ModelManifest) -> Tone | None:
    """Copper's tone in the tiles that the model learnt from. None if its answers do not tell.

    A model that calls a bright cut through a dark line `open` takes dark for copper, and one that
    calls it `short` takes bright for copper.
    """
    if runner not in _ASKED:
        _ASKED[runner] = _ask(runner, manifest)
    return _ASKED[runner]


def _ask(runner: Runner, manifest: ModelManifest) -> Tone | None:
    kinds = learnt_classes(manifest)
    # 1 for a class that removes copper, -1 for one that adds it, and 0 for one that merges both.
    effects = [{EATS_COPPER[k] for k in kinds if kinds[k] == name} for name in manifest.classes]
    eats_copper = np.array([(True in own) - (False in own) for own in effects])
    scan, template = _probe(min(_SIDE, manifest.grid.size))
    votes = []
    for pair in ((scan, template), (~scan, ~template)):
        found = runner.detect(pair)
        brighter = pair[0].astype(int) - pair[1]
        boxes = geometry.around(geometry.centres(found.boxes), geometry.sizes(found.boxes) + 2)
        for (x1, y1, x2, y2), vote in zip(
            boxes.clip(0).astype(int), found.scores * (found.class_probs @ eats_copper)
        ):
            votes.append(vote * np.sign(brighter[y1:y2, x1:x2].sum()))
    if abs(sum(votes)) <= _CLEAR_MAJORITY * np.abs(votes).sum():
        return None
    return "dark" if sum(votes) > 0 else "bright"


def _probe(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A scan and its template: dark lines, with a cut through one and a dot beside them."""
    template = np.full((_SIDE, _SIDE), 255, np.uint8)
    for x in (20, 46, 72):
        template[:, x : x + 13] = 0
    scan = template.copy()
    scan[34:44, 46:59] = 255
    cv2.circle(scan, (110, 90), 7, 0, cv2.FILLED)
    return scan[:side, :side], template[:side, :side]
