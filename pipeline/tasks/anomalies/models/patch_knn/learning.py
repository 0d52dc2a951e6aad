"""Learns a product from its good photos, and scores each with itself left out."""

import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict

import cv2
import numpy as np

from aoi.pipeline.inference.runner import Session, open_session
from aoi.pipeline.networks.resnet import read_weights
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.anomalies.faults import KINDS, paint_fault
from aoi.pipeline.tasks.anomalies.framing import Cutout, Framer, at_size
from aoi.pipeline.tasks.anomalies.golden import Golden, learn_golden
from aoi.pipeline.tasks.anomalies.models.patch_knn.graphs import arrays_graph, features_graph
from aoi.pipeline.tasks.anomalies.models.patch_knn.memory import (
    Bank,
    Memory,
    features_of,
    project,
    score_of,
)
from aoi.pipeline.tasks.anomalies.models.patch_knn.runner import ABSENT, PlaceInspector, Settings
from aoi.pipeline.tasks.anomalies.models.patch_knn.variation import learn_projection, learn_scale
from aoi.pipeline.tasks.anomalies.params import FEWEST_PHOTOS, AnomalyParams, FaultSynthesis
from aoi.pipeline.tasks.anomalies.pose_limits import Habit
from aoi.pipeline.tasks.anomalies.registration import Pyramid
from aoi.pipeline.tasks.anomalies.threshold import Calibrator, outliers
from aoi.pipeline.training.context import TrainedModel, TrainingContext

MOST_REMEMBERED = 256  # photos; any more help to set the threshold
_FOR_GOLDEN, _FOR_PROJECTION, _FOR_QUANTISING = 21, 32, 4  # photos
_MOST_STRANGERS = 0.25  # share of the photos that may be unlike the golden picture
_LEAST_CORRELATION = 0.3  # of the median photo with it


class _GoodParts:
    """Cutouts by the names of their photos, and how far each one's features are from the rest."""

    def __init__(self, cutouts: dict[str, Cutout], golden: Golden, network: Session) -> None:
        self.cutouts, self._golden, self._network = cutouts, golden, network
        pixels = [cutout.pixels for cutout in cutouts.values()]
        first = np.stack([features_of(network, own) for own in pixels[:_FOR_PROJECTION]])
        self._projection = learn_projection(first)
        rest = map(self._embed, progress(pixels[_FOR_PROJECTION:], "learn"))
        self._features = np.stack([*project(first, self._projection), *rest], 2).astype(np.float16)
        self._mat = cv2.resize(
            golden.mat.astype(np.float32), first.shape[2:0:-1], interpolation=cv2.INTER_AREA
        )
        self._compare()

    def scores(self) -> np.ndarray:
        """Each part's score by a model that has not learnt it."""
        return np.array([self._score(own, n) for n, own in enumerate(self._distances)])

    def forget(self, unwanted: np.ndarray) -> None:
        """Drop the parts that a mask selects."""
        self.cutouts = dict(pair for pair, drop in zip(self.cutouts.items(), unwanted) if not drop)
        self._features = self._features[:, :, ~unwanted]
        self._compare()

    def synthetic_scores(self, params: FaultSynthesis) -> dict[str, list[float]]:
        """By kind, the scores of faults that are painted on parts which are then left out."""
        rng, cutouts = np.random.default_rng(params.seed), list(self.cutouts.values())
        scores: dict[str, list[float]] = {}
        for number in range(params.faults):
            kind, source = KINDS[number % len(KINDS)], int(rng.integers(len(cutouts)))
            pixels = paint_fault(cutouts[source].pixels, self._golden.mat, kind, rng)
            distances = self._bank.distances(self._embed(pixels), without=source)
            scores.setdefault(kind, []).append(self._score(distances, source))
        return scores

    def memory(self) -> Memory:
        """What inspection needs of them."""
        scale, golden = learn_scale(self._distances, self._mat), self._golden
        return Memory(golden.pixels, golden.mat, self._projection, self._features, *scale)

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        return project(features_of(self._network, pixels), self._projection)

    def _compare(self) -> None:
        self._bank, parts = Bank(self._features), np.moveaxis(self._features, 2, 0)
        self._distances = np.stack(
            [self._bank.distances(own.astype(np.float32), n) for n, own in enumerate(parts)]
        )

    def _score(self, distances: np.ndarray, without: int) -> float:
        scale = learn_scale(np.delete(self._distances, without, 0), self._mat)
        return float(score_of(scale.heat(distances).max()))


def learn(context: TrainingContext[AnomalyParams]) -> TrainedModel:
    """Photos that stand out from the others are not learnt, and are named in the provenance."""
    params, weights = context.params, read_weights(context.params.train.weights)
    # In the order of their hashes, which is a random one that names have no say in.
    samples = [s for _, s in sorted({s.image_hash or "": s for s in context.samples}.items())]
    size = list(statistics.mode((s.window.width, s.window.height) for s in samples))

    def read(sample: Sample) -> np.ndarray:
        return at_size(context.store.read_window(sample.window)[0], size)

    with single_threaded_blas():
        golden = learn_golden([Pyramid(read(s)) for s in samples[:_FOR_GOLDEN]], params.train.side)
        framer, chosen = Framer(golden), samples[:MOST_REMEMBERED]
        cutouts = {s.image: framer.cut(Pyramid(read(s))) for s in progress(chosen, "register")}
        correlation = statistics.median(cutout.pose.correlation for cutout in cutouts.values())
        cutouts = _of_one_product(cutouts, correlation)

        network = features_graph(weights, _examples(list(cutouts.values()), golden))
        session = open_session(network)
        parts = _GoodParts(cutouts, golden, session)
        odd = outliers(parts.scores())
        if odd.any() and (~odd).sum() >= FEWEST_PHOTOS:
            parts.forget(odd)
        placements = [cutout.placement for cutout in parts.cutouts.values()]
        settings = Settings(size, golden.scale, correlation, Habit.of(placements))
        memory = parts.memory()

        left_out = [
            score if Habit.of(placements[:n] + placements[n + 1 :]).allows(placements[n]) else 1.0
            for n, score in enumerate(parts.scores().tolist())
        ]
        inspector = PlaceInspector(session, memory, settings)
        others = [sample for sample in samples if sample.image not in parts.cutouts]
        left_out += [inspector.detect([read(s)]).scores.max() for s in progress(others, "score")]
        calibrator = Calibrator(left_out, parts.synthetic_scores(params.synthesize), params.train)

    set_aside = sorted(sample.image for sample in chosen if sample.image not in parts.cutouts)
    for name in set_aside:
        print(
            f"{name} shows something that no other good photo does, and was not learnt",
            file=sys.stderr,
        )
    return TrainedModel(
        settings=asdict(settings),
        graphs={"features": network, "memory": arrays_graph(memory._asdict())},
        provenance={"set_aside": set_aside},
        calibrate=calibrator,
    )


def _of_one_product(cutouts: dict[str, Cutout], correlation: float) -> dict[str, Cutout]:
    """Those that show the golden picture's part. Raises InputError if too many do not."""
    least = max(ABSENT * correlation, _LEAST_CORRELATION)
    strangers = sorted(name for name, own in cutouts.items() if own.pose.correlation < least)
    if len(strangers) > min(_MOST_STRANGERS * len(cutouts), len(cutouts) - FEWEST_PHOTOS):
        raise InputError(
            f"the good photos do not show one product: {counted(len(strangers), 'photo')} of "
            f"{len(cutouts):,} cannot be registered to the others, such as {strangers[0]}. Make a "
            "dataset for each product and side, or list them under ingest.exclude"
        )
    return {name: cutout for name, cutout in cutouts.items() if name not in strangers}


def _examples(cutouts: Sequence[Cutout], golden: Golden) -> list[np.ndarray]:
    """Parts to quantise the network on. They have faults, whose features must not be clipped."""
    rng = np.random.default_rng(0)
    pairs = zip(cutouts[:_FOR_QUANTISING], KINDS)
    return [paint_fault(cutout.pixels, golden.mat, kind, rng) for cutout, kind in pairs]
