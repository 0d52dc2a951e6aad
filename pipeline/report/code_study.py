"""What only the report on codes has: results with synthetic frames, and a look inside the model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from aoi.pipeline import tables
from aoi.pipeline.codes.lettering import NoCodeFound, lettering_of
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.models.detector import Detector
from aoi.pipeline.models.frame_runner import FrameRunner
from aoi.pipeline.params import CodeSynthesis
from aoi.pipeline.report.pictures import png
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.synthesis import Synthetic
from aoi.pipeline.synthesis.codes import synthesize_split
from aoi.pipeline.tasks import CODES

_KIND_COLUMNS = ("kind", "defect")  # of the manifest
_MAP_WIDTH = 120


@dataclass(frozen=True)
class CodeStudy:
    results: Results
    detector: Detector
    tiles: pd.DataFrame
    store: TileStore
    params: CodeSynthesis
    cores: int

    def metrics(self) -> dict:
        """For metrics.json. The synthetic frames are made here, from test's good frames."""
        test, kinds = self.results.test, self._kinds()
        synthetic, methods = self._synthetic()
        calls = pd.concat([test.calls, synthetic.calls])
        labels = pd.concat([test.labels, synthetic.labels])
        both = Scorer(
            [*test.images, *synthetic.images], calls, labels, self.results.threshold, CODES
        )
        return {
            "by_kind": _by(kinds, test),
            "synthetic": synthetic.summary() | {"by_kind": _by(methods, synthetic)},
            "with_synthetic": both.summary(),
        }

    def looks(self) -> list[dict]:
        """For a good frame, a defective one and the closest call: feature maps and a heat map."""
        runner = self.detector.run
        if not isinstance(runner, FrameRunner):
            return []  # only a network has maps
        test, scores = self.results.test, self.results.predictions.set_index("image")["score"]
        frames = pd.DataFrame(
            {
                "score": scores.reindex(test.images, fill_value=0),
                "bad": test.images.isin(test.labels["image"]),
            }
        )
        good, bad = (
            frames.loc[frames["bad"] == is_bad, "score"].sort_values(kind="stable").index
            for is_bad in (False, True)
        )
        chosen = {
            "A good frame": good[:1],
            "A defective frame": bad[len(bad) // 2 :][:1],
            "The defective frame with the lowest score": bad[:1],
        }
        looks = []
        for title, names in chosen.items():
            for tile in tables.records(self.tiles[self.tiles["image"].isin(names)]):
                view, stages, heat = runner.explain(self.store.read_window(tile)[0])
                pictures = {"heat": png(_heat_map(view, heat)), "maps": png(_mosaic(stages))}
                looks.append(
                    {
                        "title": title,
                        "image": tile["image"],
                        "score": frames["score"][tile["image"]],
                    }
                    | pictures
                )
        return looks

    def _kinds(self) -> list[str | None]:
        images, test = self.results.scored("test"), self.results.test
        defective = test.found + test.escapes
        named = (
            next((v for k, v in pairs if k.casefold() in _KIND_COLUMNS), None)
            for pairs in images["columns"]
        )
        return [
            (kind or "not stated") if is_bad else None for kind, is_bad in zip(named, defective)
        ]

    def _synthetic(self) -> tuple[Scorer, list[str | None]]:
        test = self.results.test
        good = self.tiles[self.tiles["image"].isin(test.images.difference(test.labels["image"]))]
        rows = [tile | {"split": "test", "boxes": []} for tile in tables.records(good)]
        names, methods, predictions, truth = [], [], [], []
        for number, (row, (pixels,)) in enumerate(self._samples(rows) if rows else ()):
            found, name = self.detector.run(pixels), {"image": f"/synthetic-{number}"}
            predictions += [call | name for call in self.detector.name(found, found.boxes)]
            truth += [box | name for box in row["boxes"]]
            names.append(name["image"])
            methods.append(row["method"])
        scored = (
            tables.from_rows(predictions, tables.PREDICTIONS),
            tables.from_rows(truth, tables.BOXES),
        )
        return Scorer(names, *scored, self.results.threshold, CODES), methods

    def _samples(self, good: list[dict]) -> Iterator[Synthetic]:
        balanced = self.params.model_copy(update={"frames": "balanced"})
        with suppress(NoCodeFound):  # then there is nothing to damage, and the counts show none
            lettering = lettering_of(good, self.store, self.params.ink)
            yield from synthesize_split(good, self.store, lettering, balanced, self.cores)


def _by(kinds: Sequence[str | None], scorer: Scorer) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"frames": 0, "wrong": 0})
    for kind, wrong in zip(kinds, (scorer.escapes + scorer.false_calls).tolist()):
        if kind:
            counts[kind]["frames"] += 1
            counts[kind]["wrong"] += wrong
    return dict(sorted(counts.items()))


def _heat_map(view: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Red where the model sees a fault, the deeper the surer."""
    size = 2 * view.shape[1], 2 * view.shape[0]
    strength = cv2.resize(heat.clip(0) / max(heat.max(), 4), size, interpolation=cv2.INTER_CUBIC)
    weight = 0.55 * strength.clip(0, 1)[..., None]
    grey = cv2.resize(view, size)[..., None]
    return (grey * (1 - weight) + weight * (0, 0, 255)).astype(np.uint8)


def _mosaic(stages: Sequence[np.ndarray]) -> np.ndarray:
    """A row for each stage, from the first down."""

    def cell(values: np.ndarray) -> np.ndarray:
        size = _MAP_WIDTH, _MAP_WIDTH * values.shape[0] // values.shape[1]
        grey = cv2.normalize(values, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return np.pad(
            cv2.resize(grey, size, interpolation=cv2.INTER_NEAREST), 1, constant_values=255
        )

    shown = min(map(len, stages))
    return np.vstack([np.hstack([cell(values) for values in maps[:shown]]) for maps in stages])
