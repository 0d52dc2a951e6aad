"""Learns from good frames which barcodes a line has, where they lie, and what they must hold."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from aoi.pipeline.images.raster import Raster
from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.tasks.codes.barcodes.checking import BarcodeProfile, BarcodeSettings
from aoi.pipeline.tasks.codes.barcodes.contents import GTINS, BarcodeContents, contents_of
from aoi.pipeline.tasks.codes.barcodes.decoding import FILTERS, centre_of, read_barcodes, size_of
from aoi.pipeline.tasks.codes.barcodes.links import LinkExample, learn_links
from aoi.pipeline.tasks.codes.barcodes.spellings import KNOWN_MONTHS, Months
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.pattern import WHOLE

# Set by hand.
_FRAMES_SEARCHED = 16  # whole and with every filter; the others only at the place that those give
_FRAMES_WITH_NONE = 5  # after which the line is taken to have no barcode
_ONE_PRODUCT = 0.8  # share of the good frames with one value, for the rest to be taken for strays
_REACH_OF_SYMBOL, _REACH_OF_CODE, _REACH_OF_SPREAD = 0.75, 0.5, 0.5  # of the size of each
_ALIKE = 0.5  # difflib's ratio, from which two contents of one length differ only as serials do


class GoodFrame(NamedTuple):
    """Functions that give a whole frame, and its printed code and lines, when they are needed."""

    pixels: Callable[[], Raster]
    printed: Callable[[], tuple[Code | None, Sequence[str]]]


class _Searched(NamedTuple):
    """A frame's own barcodes, and its printed code."""

    barcodes: list[Barcode]
    code: Code


def learn_barcodes(
    frames: Sequence[GoodFrame], months: Sequence[Months] = ()
) -> BarcodeSettings | None:
    """A profile for each barcode that at least half of `frames` have; None if none has any.

    `months` are the user's own names for them.
    """
    frames = [frames[index] for index in np.random.default_rng(0).permutation(len(frames))]
    seen: list[tuple[list[Barcode], np.ndarray]] = []
    for frame in frames[:_FRAMES_SEARCHED]:
        raster = frame.pixels()
        seen.append((read_barcodes(raster.window(0, 0, *raster.size)), np.divide(raster.size, 2)))
        if len(seen) == min(_FRAMES_WITH_NONE, len(frames)) and not any(each for each, _ in seen):
            return None
    printed = [frame.printed() for frame in frames]
    settings = BarcodeSettings()
    if poses := [(*code.centre, code.angle) for code, _ in printed if code]:
        settings.usual_code = tuple(np.median(poses, 0).round(3).tolist())
    codes = [settings.placed(code) for code, _ in printed]
    searched = [
        _Searched(_own(barcodes, middle, code.centre if poses else middle), code)
        for (barcodes, middle), code in zip(seen, codes)
    ]
    settings.profiles = list(_places(searched))
    formats = {barcode.format for barcodes, _ in searched for barcode in barcodes}
    settings.unchecked = sorted(formats - {profile.format for profile in settings.profiles})
    for profile in settings.profiles:
        examples, votes = [], Counter[str]()
        for index, (frame, code, (_, lines)) in enumerate(zip(frames, codes, printed)):
            raster = frame.pixels()
            if index < _FRAMES_SEARCHED:
                votes.update(name for name in FILTERS if settings.look(profile, raster, code, name))
            if barcode := settings.find(profile, raster, code):
                examples.append(LinkExample(contents_of(barcode), lines))
        profile.filter = max(FILTERS, key=votes.__getitem__)
        _learn_contents(profile, examples, [*months, *KNOWN_MONTHS])
    return settings if formats else None


def _own(barcodes: Sequence[Barcode], middle: np.ndarray, code: np.ndarray) -> list[Barcode]:
    """Leave out the next parts': of two alike, the one further from the code and the middle."""

    def distance(barcode: Barcode) -> float:
        return math.dist(centre_of(barcode), middle) + math.dist(centre_of(barcode), code)

    kept: list[Barcode] = []
    for barcode in sorted(barcodes, key=distance):
        if not any(_are_alike(barcode, other) for other in kept):
            kept.append(barcode)
    return kept


def _are_alike(one: Barcode, other: Barcode) -> bool:
    ours, theirs = contents_of(one), contents_of(other)
    if one.format != other.format or ours.values.keys() != theirs.values.keys():
        return False
    ratio = SequenceMatcher(None, one.text, other.text).ratio()
    return ours.is_valid_gs1 or (len(one.text) == len(other.text) and ratio >= _ALIKE)


def _places(searched: Sequence[_Searched]) -> Iterator[BarcodeProfile]:
    """A profile with only a format and a place, for each barcode that half of the frames have."""
    by_format: dict[str, list[_Searched]] = defaultdict(list)
    for barcodes, code in searched:
        for kind in dict.fromkeys(barcode.format for barcode in barcodes):
            by_format[kind].append(_Searched([b for b in barcodes if b.format == kind], code))
    for frames in by_format.values():
        counts = sorted((len(barcodes) for barcodes, _ in frames), reverse=True)
        if 2 * len(frames) < len(searched):
            continue
        count = counts[(len(searched) - 1) // 2]
        full = [frame for frame in frames if len(frame.barcodes) >= count]
        for barcode in full[0].barcodes[:count]:
            offset = _beside(barcode, full[0].code)
            yield _place(
                [
                    (min(barcodes, key=lambda b: math.dist(_beside(b, code), offset)), code)
                    for barcodes, code in full
                ]
            )


def _beside(barcode: Barcode, code: Code) -> np.ndarray:
    return code.axes @ (centre_of(barcode) - code.centre)


def _place(found: Sequence[tuple[Barcode, Code]]) -> BarcodeProfile:
    """It moves and turns with the printed code, unless it plainly keeps its place in the frame."""
    size = float(np.median([size_of(barcode) for barcode, _ in found]))
    beside = np.array([_beside(barcode, code) for barcode, code in found])
    in_frame = np.array([centre_of(barcode) for barcode, _ in found])
    follows_code = bool(np.ptp(beside, 0).max() <= np.ptp(in_frame, 0).max() + size / 2)
    centres = beside if follows_code else in_frame
    length = float(np.median([code.size.max() for _, code in found]))
    spread = _REACH_OF_SPREAD * float(np.ptp(centres, 0).max())
    return BarcodeProfile(
        format=found[0][0].format,
        size=round(size, 1),
        follows_code=follows_code,
        area=np.concatenate([centres.min(0), centres.max(0)]).round(1).tolist(),
        reach=round(max(_REACH_OF_SYMBOL * size, _REACH_OF_CODE * length, spread), 1),
    )


def _learn_contents(
    profile: BarcodeProfile, examples: Sequence[LinkExample], months: Sequence[Months]
) -> None:
    """Fill in the fields that it must have, those in the print, and those of the product."""
    every = [example.contents for example in examples]
    counts = Counter(key for contents in every for key in contents.values if key != WHOLE)
    keys = [key for key, count in counts.items() if count >= _ONE_PRODUCT * len(every)]
    profile.is_gs1 = 2 * sum(contents.is_valid_gs1 for contents in every) > len(every)
    profile.fields = [key for key in keys if key.isdigit()]
    # A word without digits, such as LOT, is a caption and no value.
    values = [
        k for k in keys if k.isdigit() or not all(c.values.get(k, "A").isalpha() for c in every)
    ]
    profile.links = learn_links([each for each in examples if each.lines], values, months)
    if profile.fields:
        naming = [key for key in keys if key in GTINS]
    else:
        dated = {key for key in keys if all(_is_plainly_dated(each, key) for each in every)}
        varying = dated | {link.key for link in profile.links}
        naming = [key for key in keys if key not in varying] + [WHOLE] * (not varying)
    for key in naming:
        seen = Counter(contents.values[key] for contents in every if key in contents.values)
        if seen and seen.most_common(1)[0][1] >= _ONE_PRODUCT * len(every):
            profile.fixed[key] = [value for value, _ in seen.most_common()]
    if WHOLE in profile.fixed:
        profile.fixed = {WHOLE: profile.fixed[WHOLE]}


def _is_plainly_dated(contents: BarcodeContents, key: str) -> bool:
    """Six digits may as well be an article number."""
    forms = contents.dates.get(key, {})
    return any("%Y" in form or not contents.values[key].isalnum() for form in forms)
