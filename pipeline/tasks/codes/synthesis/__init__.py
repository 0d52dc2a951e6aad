"""Synthetic frames: good ones with the code damaged, and decoys with the damage beside the code.

A decoy is edited as much as a defective sample, and is good. So a model cannot get by on spotting
traces of the editing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.samples.sample import Sample, in_split
from aoi.pipeline.samples.synthesis import SyntheticSample, generate, painted
from aoi.pipeline.schema.params import DEFECTIVE
from aoi.pipeline.schema.rows import Rectangle
from aoi.pipeline.tasks.codes.good_frames import good_frames
from aoi.pipeline.tasks.codes.locator.lettering import Lettering, NoCodeFound, learn_lettering
from aoi.pipeline.tasks.codes.locator.sift import SiftLocator
from aoi.pipeline.tasks.codes.locator.strokes import Code, ink_of
from aoi.pipeline.tasks.codes.params import CodeParams, CodeSynthesis
from aoi.pipeline.tasks.codes.reader.learning import learn_style
from aoi.pipeline.tasks.codes.reader.networks import shipped_networks
from aoi.pipeline.tasks.codes.reader.reading import CodeReader
from aoi.pipeline.tasks.codes.synthesis import operations
from aoi.pipeline.tasks.codes.synthesis.operations import METHODS
from aoi.pipeline.tiles.shards import TileStore

DECOY = "decoy: "
LEAST_CHANGE = 0.11  # share of the code's ink that a defective sample must lose or gain
_FEWEST_DECOYS = 150
# Good frames' worth of samples. A training has a fixed length, and so no use for more.
_MOST_IN_TRAIN, _MOST_HELD_OUT = 10_000, 1500
_ENOUGH_REAL = 20  # defective frames in val, to choose the threshold on those alone
_TRIES, _FRAMES_TRIED = 12, 6  # for one sample; on a busy label no decoy may ever fit
_METHOD_CYCLE = [method for method, (*_, weight) in METHODS.items() for _ in range(weight)]


def synthesize(
    trainset: Sequence[Sample], store: TileStore, params: CodeParams, cores: int
) -> Iterator[SyntheticSample]:
    """Yield samples for train, and for val if it has few real defects."""
    settings = params.synthesize
    if settings.frames == 0:
        return
    train, val = in_split(trainset, "train"), in_split(trainset, "val")
    look = learn_look(train, store, settings.ink)
    # The slightest synthetic faults would pull the threshold down among the good frames.
    needs_val = sum(len(sample.boxes) for sample in val) < _ENOUGH_REAL
    for samples in (train, val) if needs_val else (train,):
        yield from synthesize_split(samples, store, look, settings, cores)


class Look(NamedTuple):
    """What a line's codes are like, and how a sound one is outlined in a frame."""

    lettering: Lettering
    locate: Callable[[np.ndarray], Code | None]


def learn_look(samples: Sequence[Sample], store: TileStore, ink: str) -> Look:
    """From the good frames among `samples`. Print that cannot be read is outlined by its strokes.

    Raises NoCodeFound if most of them show no code.
    """
    frames, _ = good_frames(samples, store)
    style = learn_style(frames, ink)
    lettering = style.lettering if style else learn_lettering(frames, ink)
    reader = style and CodeReader(shipped_networks(), style)

    def locate(frame: np.ndarray) -> Code | None:
        """Refuses a code of an unusual size, which was found in part or with its ground."""
        code = reader.read(frame).code if reader else lettering.locate(frame)
        if code is None:
            return None
        size = code.size if reader else code.box[2:] - code.box[:2]
        return code if np.allclose(size, lettering.size, rtol=0.25) else None

    return Look(lettering, locate)


def synthesize_split(
    samples: Sequence[Sample],
    store: TileStore,
    look: Look,
    params: CodeSynthesis,
    cores: int,
) -> Iterator[SyntheticSample]:
    """Samples from one split's good frames. By default they even out the two classes."""
    good = [sample for sample in samples if not sample.boxes]
    if not good:
        return
    split = good[0].split
    share = min((_MOST_IN_TRAIN if split == "train" else _MOST_HELD_OUT) / len(good), 1)
    if isinstance(params.frames, int):
        total = params.frames if split == "train" else math.ceil(params.frames * share)
        decoys = total // 4
    else:
        decoys = max(round(share * len(good) / 2), _FEWEST_DECOYS)
        total = decoys + max(decoys + round(share * (2 * len(good) - len(samples))), 0)

    locate = _locator(good, store, look, params.locator)

    @cache
    def code_in(index: int) -> Code | None:
        return locate(store.read_window(good[index].window)[0])

    def make(number: int) -> SyntheticSample | None:
        rng = np.random.default_rng([params.seed, *split.encode(), number])
        method, is_decoy = _METHOD_CYCLE[number % len(_METHOD_CYCLE)], number < decoys
        drawn = rng.integers(len(good), size=20 * _TRIES).tolist()
        located = ((good[index], code) for index in drawn if (code := code_in(index)))
        for source, code in islice(located, _FRAMES_TRIED):
            frame = store.read_window(source.window)[0]
            edited = damage(frame, code, look.lettering, method, is_decoy, rng)
            if edited is not None:
                x, y, width, height = cv2.boundingRect(cv2.absdiff(edited, frame))
                changed = Rectangle(x=x, y=y, width=max(width, 1), height=max(height, 1))
                whole = painted(DEFECTIVE, (0, 0, *frame.shape[::-1]))
                name, boxes = (DECOY + method, []) if is_decoy else (method, [whole])
                return SyntheticSample(source, name, boxes, [edited], changed)
        return None

    if not any(map(code_in, range(len(good)))):
        raise NoCodeFound(
            f"synthesize.locator {params.locator} finds no code in {split}'s good frames"
        )
    yield from generate(total, make, cores)


def damage(
    frame: np.ndarray,
    code: Code,
    lettering: Lettering,
    method: str,
    is_decoy: bool,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """The frame with one of METHODS applied on the code, or beside it for a decoy.

    None if no try changed enough of the code's ink, or for a decoy little enough of any print.
    """
    operation, area_of, _ = METHODS[method]
    x, y, right, bottom = np.maximum(
        code.box + np.array([-1, -1, 1, 1]) * 1.2 * code.size[1], 0
    ).astype(int)
    near = np.s_[y:bottom, x:right]
    grey, unit = lettering.with_dark_ink(frame[near]), lettering.shrink
    code = Code(code.centre - (x, y), code.size, code.angle)
    on_code, ground = operations.code_mask(code, grey.shape), operations.ground_of(grey, unit)
    ink, covered = ground - grey, on_code > 0
    if is_decoy:
        # It must not drag the code's own ink along, nor erase print that the locator missed.
        source, strokes = operations.apply(grey, ground, on_code), ink_of(grey)
        limit = 0.06 * (strokes * on_code).sum()
    else:
        source, own = grey, ink[covered]
        limit = LEAST_CHANGE * own[own > np.quantile(own, 0.6)].sum()
    for _ in range(_TRIES):
        area = operations.beside(area_of(rng), rng) if is_decoy else area_of(rng)
        mask = operations.mask_of(area, code, grey.shape) * (~covered if is_decoy else 1)
        edited = operations.apply(grey, operation(source, unit, rng), mask.astype(np.float32))
        if is_decoy:
            fits = mask.any() and (strokes * mask).sum() < limit
        else:
            change = cv2.absdiff(edited, grey)[covered]
            fits = change[change > own.mean()].sum() > limit
        if fits:
            result = frame.copy()
            result[near] = lettering.with_dark_ink(edited)
            return result
    return None


def _locator(
    good: Sequence[Sample], store: TileStore, look: Look, name: str
) -> Callable[[np.ndarray], Code | None]:
    if name == "sift":
        for sample in good:
            template = store.read_window(sample.window)[0]
            if code := look.locate(template):
                return SiftLocator(template, code).locate
    return look.locate
