"""Fits the substrate classifier, the vocabulary and the validator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.samples.sample import boxes_within, group_by_image, whole_window
from aoi.pipeline.schema.params import TrainParams
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import cores, progress
from aoi.pipeline.tasks.components.image_quality import quality_limits
from aoi.pipeline.tasks.components.models.classical import words
from aoi.pipeline.tasks.components.models.classical.preparation import SHRINK, prepare
from aoi.pipeline.tasks.components.models.classical.runner import ClassicalRunner
from aoi.pipeline.tasks.components.models.classical.substrate import describe_regions
from aoi.pipeline.tasks.components.params import LARGE_PART, PartParams, PartTraining
from aoi.pipeline.training.context import TrainedModel, TrainingContext
from aoi.pipeline.training.roi_targets import jitter

_MOST_PHOTOS = {"default": 100, "quick": 6}
_WRONG_PER_PHOTO, _REGIONS_PER_PHOTO = 600, 1500
_NO_PART = -1


def learn(context: TrainingContext[PartParams]) -> TrainedModel:
    """Fit random forests, k-means and a linear SVM, and export each as an ONNX graph."""
    params = context.params.train
    rng, graphs = np.random.default_rng(params.seed), {}
    switches = params.model_dump(exclude=set(TrainParams.model_fields) - {"model"})
    settings: JsonObject = {"switches": switches, "smallest_part": LARGE_PART, "named": []}

    def forest(**options: Any) -> RandomForestClassifier:
        return RandomForestClassifier(
            class_weight="balanced", random_state=params.seed, n_jobs=cores(), **options
        )

    if params.remove_background:
        photos = _photos(context, "substrate")
        examples = (_regions(photo, boxes, params, rng) for photo, boxes, _ in photos)
        features, is_substrate = map(np.concatenate, zip(*examples))
        _need_both(is_substrate)
        classifier = forest(n_estimators=60, min_samples_leaf=10)
        graphs["substrate"] = _graph(classifier.fit(features, is_substrate))

    runner = ClassicalRunner(
        {name: open_session(graph) for name, graph in graphs.items()},
        context.manifest.model_copy(update={"settings": settings}),
    )
    candidates = (_candidates(runner, *photo, rng) for photo in _photos(context, "candidates"))
    crops, classes = map(np.concatenate, zip(*candidates))
    is_part = classes != _NO_PART
    _need_both(is_part)
    sample = words.descriptors_of(rng.choice(crops, 1700), params.descriptor)
    vocabulary = MiniBatchKMeans(words.WORDS, random_state=params.seed).fit(sample)
    bags = words.bags_of(crops, params.descriptor, vocabulary.transform)
    graphs["vocabulary"] = _graph(vocabulary)
    if params.validator != "none":
        svm = LinearSVC(C=0.3, class_weight="balanced", random_state=params.seed)
        validator = (
            CalibratedClassifierCV(svm, cv=3, ensemble=False)
            if params.validator == "svm"
            else forest(n_estimators=120, min_samples_leaf=2, max_samples=0.5)
        )
        graphs["validator"] = _graph(validator.fit(bags, is_part.astype(int)))
    settings["named"] = np.unique(classes[is_part]).tolist()
    if len(settings["named"]) > 1:
        namer = forest(n_estimators=40, min_samples_leaf=3)
        graphs["namer"] = _graph(namer.fit(bags[is_part], classes[is_part]))
    settings |= quality_limits(context) | {"fewest_parts": 1}  # it finds only the large ones
    return TrainedModel(settings, graphs, smallest_box=LARGE_PART)


def _photos(
    context: TrainingContext[PartParams], title: str
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Some of the training photos, each with its boxes and their class numbers."""
    images = list(group_by_image(context.real_samples).values())
    step = -(-len(images) // _MOST_PHOTOS[context.params.train.preset])
    for tiles in progress(images[::step], title):
        boxes = boxes_within(tiles)
        numbers = np.array([context.manifest.classes.index(box["label"]) for box in boxes], int)
        yield context.store.read_window(whole_window(tiles))[0], corners_of(boxes), numbers


def _regions(
    photo: np.ndarray, boxes: np.ndarray, params: PartTraining, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Features of regions sampled by area ** 0.8, and whether each is mostly outside all boxes."""
    regions, features = describe_regions(prepare(photo, params.denoise, params.normalise_colour))
    on_parts = np.zeros(regions.shape)
    for x1, y1, x2, y2 in (boxes / SHRINK).clip(0).round().astype(int):
        on_parts[y1:y2, x1:x2] = 1
    area = np.bincount(regions.ravel())
    chosen = rng.choice(len(area), _REGIONS_PER_PHOTO, p=area**0.8 / (area**0.8).sum())
    is_substrate = np.bincount(regions.ravel(), on_parts.ravel()) < area / 2
    return features[chosen], is_substrate[chosen].astype(int)


def _candidates(
    runner: ClassicalRunner,
    photo: np.ndarray,
    truth: np.ndarray,
    numbers: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Training crops and their classes: false candidates as _NO_PART, true ones in 4 rotations."""
    large = truth[geometry.sizes(truth).min(1) >= LARGE_PART]
    boxes = np.concatenate([runner.candidates(photo), large, jitter(large, rng)])
    overlap = geometry.iou(boxes[:, None], np.concatenate([truth, [[0, 0, 1, 1]]])[None])
    classes, fit = np.append(numbers, _NO_PART)[overlap.argmax(1)], overlap.max(1)
    wrong, right = rng.permutation(np.flatnonzero(fit < 0.35))[:_WRONG_PER_PHOTO], fit > 0.55
    parts = words.crops_of(photo, boxes[right])
    turned = [np.rot90(parts, n, (1, 2)) for n in range(4)]
    crops = np.concatenate([words.crops_of(photo, boxes[wrong]), *turned])
    return crops, np.concatenate([np.full(len(wrong), _NO_PART), np.tile(classes[right], 4)])


def _need_both(answers: np.ndarray) -> None:
    if np.bincount(answers, minlength=2).min() < 3:
        raise InputError(
            f"the model classical needs parts of {LARGE_PART} px or more in train, and bare board"
        )


def _graph(estimator: Any) -> bytes:
    options = {"zipmap": False} if hasattr(estimator, "predict_proba") else None
    example = np.zeros((1, estimator.n_features_in_), np.float32)
    return to_onnx(estimator, example, name="classical", options=options).SerializeToString()
