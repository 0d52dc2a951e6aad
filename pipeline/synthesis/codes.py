"""Synthetic frames: good ones with the code damaged, and decoys with the damage beside the code.

A decoy is as much edited as a negative, and is good. So spotting the editing earns a model nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import cv2
import numpy as np

from aoi.pipeline.boxes import XYXY
from aoi.pipeline.codes.lettering import Lettering, NoCodeFound, lettering_of
from aoi.pipeline.codes.sift import SiftLocator
from aoi.pipeline.codes.strokes import Code, ink_of
from aoi.pipeline.params import CodeParams, CodeSynthesis
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.synthesis import Synthetic, code_damage, each_of, made_from
from aoi.pipeline.synthesis.code_damage import METHODS
from aoi.pipeline.tasks import DEFECTIVE

DECOY = "decoy: "
LEAST_CHANGE = 0.11  # share of the code's ink that a negative must lose or gain
_FEWEST_DECOYS = 150
_MOST_HELD_OUT = 1500  # good frames' worth of samples in val or test
_ENOUGH_REAL = 20  # defective frames in val, to choose the threshold on those alone
_TRIES = 12
_LOTS = [method for method, (*_, weight) in METHODS.items() for _ in range(weight)]


def synthesize(
    trainset: Sequence[dict], store: TileStore, dataset: CodeParams, cores: int
) -> Iterator[Synthetic]:
    params = dataset.synthesize
    if params.frames == 0:
        return
    train, val = ([row for row in trainset if row["split"] == split] for split in ("train", "val"))
    lettering = lettering_of(train, store, params.ink)
    # The slightest synthetic faults would pull the threshold down among the good frames.
    needs_val = sum(len(row["boxes"]) for row in val) < _ENOUGH_REAL
    for rows in (train, val) if needs_val else (train,):
        yield from synthesize_split(rows, store, lettering, params, cores)


def synthesize_split(
    rows: Sequence[dict], store: TileStore, lettering: Lettering, params: CodeSynthesis, cores: int
) -> Iterator[Synthetic]:
    """Samples from one split's good frames. By default they even out the two classes."""
    good = [row for row in rows if not len(row["boxes"])]
    if not good:
        return
    split = good[0]["split"]
    share = 1 if split == "train" else min(_MOST_HELD_OUT / len(good), 1)
    if isinstance(params.frames, int):
        total = math.ceil(params.frames * share)
        decoys = total // 4
    else:
        decoys = max(round(share * len(good) / 2), _FEWEST_DECOYS)
        total = decoys + max(decoys + round(share * (2 * len(good) - len(rows))), 0)

    locate = _locator(good, store, lettering, params.locator)

    @cache
    def code_in(index: int) -> Code | None:
        return locate(store.read_window(good[index])[0])

    def make(number: int) -> Synthetic | None:
        rng = np.random.default_rng([params.seed, *split.encode(), number])
        method, is_decoy = _LOTS[number % len(_LOTS)], number < decoys
        for index in rng.integers(len(good), size=20 * _TRIES).tolist():
            if code := code_in(index):
                frame = store.read_window(good[index])[0]
                if (edited := damage(frame, code, lettering, method, is_decoy, rng)) is not None:
                    whole = {"label": DEFECTIVE, **dict(zip(XYXY, (0, 0, *frame.shape[::-1])))}
                    boxes = [] if is_decoy else [whole | {"painted": True}]
                    return made_from(good[index], DECOY * is_decoy + method, boxes), [edited]
        return None

    if not any(map(code_in, range(len(good)))):
        raise NoCodeFound(
            f"synthesize.locator {params.locator} finds no code in {split}'s good frames"
        )
    yield from each_of(total, make, cores)


def damage(
    frame: np.ndarray,
    code: Code,
    lettering: Lettering,
    method: str,
    is_decoy: bool,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """The edited frame, or None if no try did to the ink what it should."""
    operation, area_of, _ = METHODS[method]
    x, y, right, bottom = np.maximum(
        code.box + np.array([-1, -1, 1, 1]) * 1.2 * code.size[1], 0
    ).astype(int)
    near = np.s_[y:bottom, x:right]
    grey, unit = lettering.dark(frame[near]), lettering.shrink
    code = Code(code.centre - (x, y), code.size, code.angle)
    on_code, ground = code_damage.code_mask(code, grey.shape), code_damage.ground_of(grey, unit)
    ink, covered = ground - grey, on_code > 0
    if is_decoy:
        # It must not drag the code's own ink along, nor erase print that the locator missed.
        source, strokes = code_damage.apply(grey, ground, on_code), ink_of(grey)
        limit = 0.06 * (strokes * on_code).sum()
    else:
        source, own = grey, ink[covered]
        limit = LEAST_CHANGE * own[own > np.quantile(own, 0.6)].sum()
    for _ in range(_TRIES):
        area = code_damage.beside(area_of(rng), rng) if is_decoy else area_of(rng)
        mask = code_damage.mask_of(area, code, grey.shape) * (~covered if is_decoy else 1)
        edited = code_damage.apply(grey, operation(source, unit, rng), mask.astype(np.float32))
        if is_decoy:
            fits = mask.any() and (strokes * mask).sum() < limit
        else:
            change = cv2.absdiff(edited, grey)[covered]
            fits = change[change > own.mean()].sum() > limit
        if fits:
            result = frame.copy()
            result[near] = lettering.dark(edited)
            return result
    return None


def _locator(
    good: Sequence[dict], store: TileStore, lettering: Lettering, name: str
) -> Callable[[np.ndarray], Code | None]:
    def by_strokes(frame: np.ndarray) -> Code | None:
        """A code of an unusual size was taken with part of its ground, or only in part."""
        code = lettering.locate(frame)
        usual = code and np.allclose(code.box[2:] - code.box[:2], lettering.size, rtol=0.25)
        return code if usual else None

    if name == "sift":
        for row in good:
            template = store.read_window(row)[0]
            if code := by_strokes(template):
                return SiftLocator(template, code).locate
    return by_strokes
