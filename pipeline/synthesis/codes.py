"""Synthetic frames: good ones with the code damaged, and decoys with the damage beside the code.

A decoy is as much edited as a negative, and is good. So spotting the editing earns a model nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pipeline.boxes import XYXY
from pipeline.codes.lettering import Lettering, lettering_of
from pipeline.codes.sift import SiftLocator
from pipeline.codes.strokes import Code, ink_of
from pipeline.errors import InputError
from pipeline.params import CodeParams, CodeSynthesis
from pipeline.scans.shards import TileStore
from pipeline.synthesis import Sample, code_damage, made_from
from pipeline.synthesis.code_damage import METHODS
from pipeline.tasks import DEFECTIVE
from pipeline.workers import progress

DECOY = "decoy: "
LEAST_CHANGE = 0.11  # share of the code's ink that a negative must lose or gain
_FEWEST_DECOYS = 150
_MOST_HELD_OUT = 1500  # good frames' worth of samples in val or test
_ENOUGH_REAL = 20  # defective frames in val, to choose the threshold on those alone
_TRIES = 12
_LOTS = [method for method, (*_, weight) in METHODS.items() for _ in range(weight)]


def synthesize(trainset: Sequence[dict], store: TileStore, dataset: CodeParams) -> Iterator[Sample]:
    params = dataset.synthesize
    if params.frames == 0:
        return
    train, val = ([row for row in trainset if row["split"] == split] for split in ("train", "val"))
    lettering = lettering_of(train, store, params.ink)
    # The slightest synthetic faults would pull the threshold down among the good frames.
    needs_val = sum(len(row["boxes"]) for row in val) < _ENOUGH_REAL
    for rows in (train, val) if needs_val else (train,):
        yield from synthesize_split(rows, store, lettering, params)


def synthesize_split(
    rows: Sequence[dict], store: TileStore, lettering: Lettering, params: CodeSynthesis
) -> Iterator[Sample]:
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
    codes: dict[int, Code | None] = {}
    for number in progress(range(total), "synthesize"):
        rng = np.random.default_rng([params.seed, *split.encode(), number])
        method, is_decoy = _LOTS[number % len(_LOTS)], number < decoys
        for index in rng.integers(len(good), size=20 * _TRIES).tolist():
            if index in codes and codes[index] is None:
                continue
            frame = store.read_window(good[index])[0]
            code = codes[index] = codes.get(index) or locate(frame)
            edited = damage(frame, code, lettering, method, is_decoy, rng) if code else None
            if edited is not None:
                whole = {"label": DEFECTIVE, **dict(zip(XYXY, (0, 0, *frame.shape[::-1])))}
                boxes = [] if is_decoy else [whole | {"painted": True}]
                yield made_from(good[index], DECOY * is_decoy + method, boxes), [edited]
                break
        if len(codes) == len(good) and not any(codes.values()):
            raise InputError(
                f"synthesize.locator {params.locator} finds no code in {split}'s good frames"
            )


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
    ink = ground - grey
    amount = float((ink * (on_code > 0) * (ink > np.quantile(ink[on_code > 0], 0.6))).sum())
    for _ in range(_TRIES):
        area = code_damage.beside(area_of(rng), rng) if is_decoy else area_of(rng)
        mask = code_damage.mask_of(area, code, grey.shape) * (on_code == 0 if is_decoy else 1)
        # A decoy must not drag the code's own ink along, nor erase print that the locator missed.
        source = code_damage.apply(grey, ground, on_code) if is_decoy else grey
        edited = code_damage.apply(grey, operation(source, unit, rng), mask.astype(np.float32))
        if is_decoy:
            strokes = ink_of(grey)
            fits = mask.any() and (strokes * mask).sum() < 0.06 * (strokes * on_code).sum()
        else:
            change = np.abs(edited.astype(int) - grey) * (on_code > 0)
            fits = change[change > ink[on_code > 0].mean()].sum() > LEAST_CHANGE * amount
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
