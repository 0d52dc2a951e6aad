"""What the classifier learns from: a crop around each blob of the training tiles."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.defects.models.difference.runner import CROP_SIDE, blob_crops
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.tasks.defects.pixels.colour_difference import ColourDifference
from aoi.pipeline.tasks.defects.scoring import SCORING
from aoi.pipeline.tiles.windows import Planes
from aoi.pipeline.training.batches import Batch
from aoi.pipeline.training.context import TrainingContext

# Set by hand.
_MOST_PER_GROUP = 1500  # crops, of 19 kB each
_MOST_CLEAN_TILES = 400
_WHOLE = 0.8  # a blob is used only if the tile shows this share of its label
_FULL_WEIGHT = 60  # examples, from which a group is drawn as often as any other
_MARGINS = range(65)  # px
_GOOD_MATCH = 1.5  # the margin's score is capped at this times the IoU that a match needs
_CLASS_WEIGHT = 0.5  # in choosing a class's margin, the weight of its labels; all labels have 1
_MOST_TRIM = 6  # px that augmentation may trim from each side of a crop
_OTHER_MASK_CHANCE, _BLUR_CHANCE = 0.3, 0.3


class Example(NamedTuple):
    """One of `blob_crops`, and the width and height in px of the window that it shows."""

    crop: np.ndarray
    extent: np.ndarray


class _Match(NamedTuple):
    blob: np.ndarray
    label: np.ndarray
    number: int  # of the class
    weight: float


@dataclass(frozen=True)
class Examples:
    """Training crops in `groups` by (class number, is synthetic), and each class's margin in px."""

    groups: dict[tuple[int, bool], list[Example]]
    margins: list[int]


def collect_examples(context: TrainingContext[DefectParams]) -> Examples:
    """Crop the blobs of the training tiles, and learn each class's box margin.

    A blob gets the class of the label that holds its centre, or else "no class", the number after
    the last. Synthetic stains and scratches are added as "no class", so that an unknown kind of
    defect is not given a wrong class.
    """
    numbers = {name: number for number, name in enumerate(context.manifest.classes)}
    groups: dict[tuple[int, bool], list[Example]] = defaultdict(list)
    matched: dict[bool, list[_Match]] = defaultdict(list)  # by whether they were painted
    photos = Counter(sample.window.parts[0]["template"] for sample in context.real_samples)
    rng = np.random.default_rng(context.params.train.seed)

    def keep(number: int, painted: bool, planes: Planes, box: np.ndarray) -> None:
        if len(groups[number, painted]) < _MOST_PER_GROUP:
            crops, windows = blob_crops(planes, box[None])
            groups[number, painted].append(Example(crops[0], geometry.sizes(windows[0])))

    for sample in progress(_worth_reading(context.samples, rng), "crop"):
        planes, labels = context.store.read_window(sample.window), geometry.corners_of(sample.boxes)
        tile = np.array([0, 0, sample.window.width, sample.window.height])
        shown = geometry.areas(geometry.intersection(labels, tile)) / geometry.areas(labels)
        for box, label in _blobs_with_labels(planes, labels):
            if label is None:
                keep(len(numbers), False, planes, box)
            elif shown[label] >= _WHOLE:
                painted = bool(sample.boxes[label]["painted"])
                number = numbers[sample.boxes[label]["label"]]
                keep(number, painted, planes, box)
                # Each design has the same total weight, however many photos it has.
                weight = 1 / max(photos[sample.window.parts[0]["template"]], 1)
                matched[painted].append(_Match(box, labels[label], number, weight))
        stained = _stained(planes[0], rng), planes[1]
        for box, label in _blobs_with_labels(stained, labels):
            if label is None:
                keep(len(numbers), True, stained, box)
    if not matched:
        raise InputError(
            "no labelled defect of train differs from its template; check that each photo has the "
            "right template, and that the templates are of good boards"
        )
    return Examples(dict(groups), _best_margins(matched[False] or matched[True], len(numbers)))


def draw_batch(examples: Examples, size: int, rng: np.random.Generator) -> list[Batch]:
    """One batch of augmented crops. A rare class is drawn about as often as a common one."""
    keys = sorted(examples.groups)
    weights = np.sqrt([min(len(examples.groups[key]), _FULL_WEIGHT) for key in keys])
    chosen = [keys[index] for index in rng.choice(len(keys), size, p=weights / weights.sum())]
    groups = [examples.groups[key] for key in chosen]
    drawn = [_augmented(group[rng.integers(len(group))], rng) for group in groups]
    batch = {
        "crops": np.stack([example.crop for example in drawn]),
        "extents": np.array([example.extent for example in drawn], np.float32),
        "labels": np.array([number for number, _ in chosen]),
    }
    return [batch]


def _worth_reading(samples: Sequence[Sample], rng: np.random.Generator) -> list[Sample]:
    """The tiles that have labels, and some of the others, in a random order."""
    shuffled = [samples[index] for index in rng.permutation(len(samples))]
    clean = [sample for sample in shuffled if not sample.boxes]
    return [sample for sample in shuffled if sample.boxes] + clean[:_MOST_CLEAN_TILES]


def _blobs_with_labels(
    planes: Planes, labels: np.ndarray
) -> Iterator[tuple[np.ndarray, int | None]]:
    """Yields (box, label index) for each label's largest blob; (box, None) if on no label."""
    blobs, taken = ColourDifference(*planes).blobs, set()
    for box in blobs.boxes[np.argsort(-blobs.areas, kind="stable")]:
        holding = np.flatnonzero(geometry.contains(labels, np.tile(geometry.centres(box), 2)))
        if len(holding):
            label = int(holding[geometry.iou(labels[holding], box).argmax()])
            if label not in taken:
                taken.add(label)
                yield box, label
        elif not geometry.areas(geometry.intersection(labels, box)).any():
            yield box, None


def _best_margins(matches: Sequence[_Match], classes: int) -> list[int]:
    """For each class, the margin with which the most blobs match their labels well."""
    blobs, labels, numbers, weights = map(np.array, zip(*matches))
    ious = np.array([geometry.iou(geometry.grown(blobs, margin), labels) for margin in _MARGINS])
    scores = np.minimum(ious, _GOOD_MATCH * SCORING.match.iou) + 0.1 * ious

    def mean_score(counted: np.ndarray) -> np.ndarray:
        return scores @ counted / (counted.sum() + 1e-9)

    return [
        _MARGINS[
            (mean_score(weights) + _CLASS_WEIGHT * mean_score(weights * (numbers == n))).argmax()
        ]
        for n in range(classes)
    ]


def _stained(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of a tile with a blot or a thin line of a random colour on it."""
    stained, centre = photo.copy(), (rng.random(2) * photo.shape[1::-1]).tolist()
    length = rng.uniform(12, 160)
    size = length, rng.choice([rng.uniform(2, 5), rng.uniform(0.4, 1) * length])
    grey, saturation = rng.uniform(0, 255), rng.random()
    colour = grey + saturation * (rng.uniform(0, 255, 3) - grey)
    cv2.ellipse(stained, (centre, size, rng.uniform(0, 180)), colour.tolist(), cv2.FILLED)
    opacity = rng.uniform(0.4, 1)
    return cv2.addWeighted(stained, opacity, photo, 1 - opacity, 0)


def _augmented(example: Example, rng: np.random.Generator) -> Example:
    """A randomly trimmed, flipped, blurred and recoloured copy, with a jittered `extent`."""
    left, top, right, bottom = rng.integers(0, _MOST_TRIM + 1, 4) * (rng.random() < 0.7)
    trimmed = example.crop[top : CROP_SIDE - bottom, left : CROP_SIDE - right]
    extent = example.extent * trimmed.shape[1::-1] / CROP_SIDE * np.exp(rng.normal(0, 0.3))
    crop = cv2.resize(trimmed, (CROP_SIDE, CROP_SIDE))
    if rng.random() < _BLUR_CHANCE:
        crop = cv2.GaussianBlur(crop, (3, 3), 0)
    if rng.random() < 0.5:
        crop, extent = cv2.transpose(crop), extent[::-1]
    crop = crop[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    mixing = np.diag(np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.1, 3)))
    if rng.random() < _OTHER_MASK_CHANCE:
        mixing = rng.dirichlet([0.3] * 3, 3) @ mixing
    recoloured = cv2.transform(crop.reshape(CROP_SIDE, -1, 3), mixing)
    return Example(recoloured.reshape(crop.shape), extent)
