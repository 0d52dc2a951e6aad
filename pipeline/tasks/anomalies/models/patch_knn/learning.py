"""Learns a product from its photos, and scores each with its neighbours in time left out."""

import re
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import cycle, islice

import numpy as np

from aoi.pipeline.catalog.sampling_columns import COLLECTED
from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.inference.runner import Session, open_session
from aoi.pipeline.networks.dinov2 import arrays_graph, dinov2_graph
from aoi.pipeline.networks.pretrained import DINOV2
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.anomalies import faults, survey
from aoi.pipeline.tasks.anomalies.framing import FramedPart, at_size
from aoi.pipeline.tasks.anomalies.models.patch_knn.comparison import Comparer, Difference, score_of
from aoi.pipeline.tasks.anomalies.models.patch_knn.features import (
    BLOCKS,
    CELL,
    Cells,
    Grid,
    describe,
)
from aoi.pipeline.tasks.anomalies.models.patch_knn.fitting import fit_memory, fit_scale, hottest
from aoi.pipeline.tasks.anomalies.models.patch_knn.runner import Settings
from aoi.pipeline.tasks.anomalies.params import FEWEST_PHOTOS, AnomalyParams, FaultSynthesis
from aoi.pipeline.tasks.anomalies.photo_kind import PhotoKind, shows_colour
from aoi.pipeline.tasks.anomalies.threshold import Calibrator, outliers
from aoi.pipeline.training.context import Calibration, TrainedModel, TrainingContext

_MOST_GOOD, _MOST_CELLS = 256, 500_000  # that are remembered; a cell takes 3 kB while learning
_MOST_FAULTY = 64  # photos that are learnt; any more only help to set the threshold
_FOLDS = 5
_SPOTS, _SPOT_TRIES = (4, 7, 10, 14, 20, 28, 56), 4  # px of the network's input; spots of a size


class _GoodParts:
    """The remembered parts, in the order of their names, and how each differs from the rest.

    Photos that were taken in a row are alike, so a whole fold of neighbours is left out at a time.
    """

    def __init__(
        self, pictures: dict[str, np.ndarray], grid: Grid, mat: np.ndarray, network: Session
    ) -> None:
        self._grid, self._mat, self._network = grid, mat, network
        self._cells = {}
        for name in progress(sorted(pictures, key=_natural), "learn"):
            features, contrast = describe(pictures[name], grid, network)
            self._cells[name] = Cells(features.astype(np.float16), contrast)
        self._fit()
        if (odd := self._odd_ones()) and len(pictures) - len(odd) >= FEWEST_PHOTOS:
            self._cells = {name: own for name, own in self._cells.items() if name not in odd}
            self._fit()

    def compare(self, pixels: np.ndarray, source: str | None = None) -> Difference:
        """If `pixels` were made from the good photo `source`, its fold is left out."""
        cells = describe(pixels, self._grid, self._network)
        return self._comparer.compare(cells, self._fold_of[source] if source else ())

    def _fit(self) -> None:
        self.names = list(self._cells)
        self.memory = fit_memory(list(self._cells.values()), self._grid, self._mat)
        self._comparer = Comparer(self.memory, self._grid)
        folds = np.array_split(np.arange(len(self.names)), _FOLDS)
        self._fold_of = {self.names[n]: fold.tolist() for fold in folds for n in fold}
        self.differences = [
            hottest(self._comparer.compare(self._cells[name], self._fold_of[name]))
            for name in progress(self.names, "compare")
        ]

    def _odd_ones(self) -> list[str]:
        """The photos that stand far out even from their neighbours, so are like no other."""
        scale, heats = fit_scale(self.differences, [])
        for number in np.flatnonzero(outliers(score_of(heats))).tolist():
            alone = self._comparer.compare(self._cells[self.names[number]], [number])
            heats[number] = scale.heat(alone).max()
        return [name for name, is_odd in zip(self.names, outliers(score_of(heats))) if is_odd]


class _Painter:
    """Paints faults on the good pictures `names`. `score` takes a picture and its source's name."""

    def __init__(
        self,
        pictures: dict[str, np.ndarray],
        names: Sequence[str],
        grid: Grid,
        mat: np.ndarray,
        score: Callable[[np.ndarray, str], float],
        params: FaultSynthesis,
    ) -> None:
        self._pictures, self._names, self._score = pictures, names, score
        self._mat, self._count = grid.fit(mat * np.uint8(255)) > 127, params.faults
        self._rng = np.random.default_rng(params.seed)

    def scores_by_kind(self) -> dict[str, list[float]]:
        """The scores of `synthesize.faults` faults."""
        scores: dict[str, list[float]] = {}
        for kind in islice(cycle(faults.KINDS), self._count):
            scores.setdefault(kind, []).append(self._painted(faults.paint_fault, kind))
        return scores

    def smallest_spot(self, threshold: float) -> int | None:
        """The least diameter, in the pictures' px, at which every spot that is tried is caught."""
        for diameter in _SPOTS:
            scores = (self._painted(faults.paint_spot, diameter) for _ in range(_SPOT_TRIES))
            if all(score >= threshold for score in scores):
                return diameter
        return None

    def _painted(self, paint: Callable[..., np.ndarray], what: object) -> float:
        source = self._names[int(self._rng.integers(len(self._names)))]
        return self._score(paint(self._pictures[source], self._mat, what, self._rng), source)


def learn(context: TrainingContext[AnomalyParams]) -> TrainedModel:
    """Photos that stand out from the others are not learnt, and are named in the provenance."""
    with single_threaded_blas():
        return _learn(context, context.params)


def _learn(context: TrainingContext[AnomalyParams], params: AnomalyParams) -> TrainedModel:
    weights, samples = DINOV2.read(params.train.weights), _shuffled(context.samples)
    size = statistics.mode((s.window.width, s.window.height) for s in samples)
    by_name = {sample.image: sample for sample in samples}

    def read(sample: Sample) -> np.ndarray:
        return context.store.read_window(sample.window)[0]

    most = min(_MOST_GOOD, _MOST_CELLS * CELL**2 // params.train.side**2)
    chosen = to_remember(list(by_name), most)
    product = survey.learn_product(
        chosen, lambda n: at_size(read(by_name[n]), size), params.train.side
    )
    grid = Grid.of(product.golden.pixels.shape[1::-1], params.train.side)
    pictures = {
        name: grid.fit(product.cutouts[name].pixels if product.cutouts else read(by_name[name]))
        for name in product.names
    }
    if len(pictures) < FEWEST_PHOTOS:
        raise InputError(
            f"only {counted(len(pictures), 'good photo')} in train can be learnt, and "
            f"{FEWEST_PHOTOS} are needed; {min({*chosen} - {*pictures})} does not show the part"
        )
    network = dinov2_graph(weights, grid.cells, BLOCKS)
    parts = _GoodParts(pictures, grid, product.golden.mat, open_session(network))
    raw_sizes = [by_name[name].image_size or size for name in parts.names]
    has_colour = all(shows_colour(pictures[name]) for name in parts.names)
    settings = Settings(grid, PhotoKind.of(raw_sizes, has_colour), product.framing(parts.names))
    framing = settings.framer(product.golden.pixels, product.golden.mat)

    framed = ((s, framing(read(s))) for s in _shuffled(context.faulty)[:_MOST_FAULTY])
    faulty = {
        sample.image: hottest(_marked(parts.compare(grid.fit(frame.pixels)), sample, frame))
        for sample, frame in framed
        if not frame.finding
    }
    scale, heats = fit_scale(parts.differences, list(faulty.values()))
    good_scores, faulty_scores = np.split(score_of(heats), [len(parts.names)])

    def score(pixels: np.ndarray, source: str | None = None) -> float:
        return float(score_of(scale.heat(parts.compare(pixels, source)).max()))

    left_out = np.where(product.misplaced(parts.names), 1, good_scores).tolist()
    for sample in progress([s for s in samples if s.image not in parts.names], "score"):
        frame = framing(read(sample))
        left_out.append(1.0 if frame.finding else score(grid.fit(frame.pixels)))

    painter = _Painter(pictures, parts.names, grid, product.golden.mat, score, params.synthesize)
    calibrator = Calibrator(left_out, painter.scores_by_kind(), params.train)
    shrunk = np.sqrt(np.median(np.prod(raw_sizes, 1)) / np.prod(size))
    cell = shrunk * product.cell_size(grid.shape[0] * grid.shape[1])

    def calibrate(good: Sequence[float], other_faulty: Sequence[float]) -> Calibration:
        calibration = calibrator(good, [*faulty_scores, *other_faulty])
        with single_threaded_blas():
            spot = painter.smallest_spot(calibration.threshold)
        calibration.evidence["smallest_spot"] = spot and int(np.ceil(spot / CELL * cell))
        return calibration

    set_aside = sorted({*chosen} - {*parts.names})
    for name in set_aside:
        print(
            f"{name} shows something that no other good photo does, and was not learnt",
            file=sys.stderr,
        )
    arrays = {"memory": parts.memory, "scale": scale, "golden": product.golden[:2]}
    return TrainedModel(
        settings=asdict(settings),
        graphs={"features": network} | {name: arrays_graph(own) for name, own in arrays.items()},
        provenance={
            "set_aside": set_aside,
            "faults_learnt": sorted(faulty),
            "product": product.in_words(),
        },
        calibrate=calibrate,
        learnt_from_val=faulty.keys(),
    )


def to_remember(names: Sequence[str], most: int) -> list[str]:
    """`most` of `names`, in their order. Photos from the line have first claim to half the room."""
    collected = {*[name for name in names if name.startswith(f"{COLLECTED}/")][: most // 2]}
    chosen = {*sorted(names, key=lambda name: name not in collected)[:most]}
    return [name for name in names if name in chosen]


def _shuffled(samples: Sequence[Sample]) -> list[Sample]:
    """Without copies, and in the order of their hashes, which is a random one."""
    return [sample for _, sample in sorted({s.image_hash or "": s for s in samples}.items())]


def _natural(name: str) -> tuple[str, str]:
    """A key that sorts 9.png before 10.png."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name


def _marked(difference: Difference, sample: Sample, frame: FramedPart) -> Difference:
    """Without the patch distances of cells that lie away from the photo's box, if it has one."""
    shape = np.array(difference.patch.shape)
    cell = frame.pixels.shape[:2] / shape
    centres = ((np.indices(difference.patch.shape).transpose(1, 2, 0) + 0.5) * cell)[..., ::-1]
    in_photo = centres @ frame.affine[:, :2].T + frame.affine[:, 2]
    reach = np.abs(frame.affine[:, :2]) @ cell[::-1]
    low, high = corners_of(sample.boxes)[0].reshape(2, 2)
    is_near = ((in_photo > low - reach) & (in_photo < high + reach)).all(2)
    return difference._replace(patch=difference.patch * is_near) if is_near.any() else difference
