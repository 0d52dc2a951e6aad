"""The test split's mistakes, each with its kind, for the report's galleries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.matching import UNMATCHED, headline_match, match
from aoi.pipeline.evaluation.results import Results, stated_kinds
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.report import pictures
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import PredictionRow, TileRow
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.windows import Window

MOST_LISTED = 1000  # mistakes listed in one gallery; `aoi review` shows them all
_TOUCHING_IOU = 0.1


@dataclass(frozen=True)
class Mistake:
    """One entry of a gallery."""

    title: str  # the class, or the kind of defect
    cause: str
    score: float
    place: str  # the image, and where in it
    picture: bytes | None  # PNG


@dataclass(frozen=True)
class Gallery:
    """Mistakes of one sort, the worst first. Only the first few have a picture."""

    title: str
    mistakes: Sequence[Mistake]  # at most MOST_LISTED
    total: int
    if_none: str = "None."
    queue: str | None = None  # the name of the saved view in `aoi review` that shows them all

    @property
    def pictured(self) -> list[Mistake]:
        """The mistakes that have a picture."""
        return [mistake for mistake in self.mistakes if mistake.picture]

    @property
    def listed(self) -> list[Mistake]:
        """The mistakes that have no picture."""
        return [mistake for mistake in self.mistakes if not mistake.picture]


class _Explained(PredictionRow):
    cause: str


@dataclass(frozen=True)
class Galleries:
    """Makes the galleries of one model's results, from the tables `tiles` and `alignments`."""

    results: Results
    tiles: pd.DataFrame
    alignments: pd.DataFrame
    store: TileStore
    most_pictures: int

    def all(self) -> list[Gallery]:
        """The galleries of misses and false calls, and of other wrong verdicts if there are any."""
        test, task = self.results.test, self.results.task
        nothing = f"Not measured: the test split has no labelled {task.object_noun}."
        misses = self._gallery(_misses(test), pictures.MISSED)
        false_calls = self._gallery(self._false_calls(), pictures.FALSE_CALL)
        unboxed = self._gallery(self._unboxed_passed(), pictures.MISSED)
        uncalled = self._gallery(self._rejected_with_no_call(), pictures.FALSE_CALL)
        no_image = f"Not measured: the test split has no labelled {task.image_noun}."
        if_no_miss = "None." if len(test.labels) else nothing
        if_no_false_call = "None." if test.per_image.images.any() else no_image
        galleries = [
            Gallery("Misses", *misses, if_no_miss, "misses"),
            Gallery("Bad parts with no box that passed", *unboxed),
            Gallery("False calls", *false_calls, if_no_false_call, "false calls"),
            Gallery("Good parts that were rejected with no call", *uncalled),
        ]
        return [gallery for gallery in galleries if gallery.total or gallery.queue]

    def _false_calls(self) -> pd.DataFrame:
        calls = _stray_boxes(self.results.test)
        if self.results.task.scoring.class_ap:
            return calls
        # Where a label is a verdict, the cause is why the whole image failed.
        return calls.assign(cause=self._reasons(calls, "scored above the threshold"))

    def _unboxed_passed(self) -> pd.DataFrame:
        images, test = self.results.scored("test"), self.results.test
        passed = self._whole(images[images["unboxed"] & (test.per_image.bad_passed > 0)])
        return passed.assign(label="defective", cause="passed").sort_values("score", kind="stable")

    def _rejected_with_no_call(self) -> pd.DataFrame:
        tally = self.results.test.per_image
        images = self.results.scored("test")[(tally.good_rejected > 0) & (tally.calls == 0)]
        return self._whole(images).assign(label="good", cause=self._reasons(images, "rejected"))

    def _whole(self, images: pd.DataFrame) -> pd.DataFrame:
        """`images`, each with a box over all of it and with its highest score."""
        best = self.results.predictions.groupby("image")["score"].max()
        scores = best.reindex(images["image"], fill_value=0).to_numpy()
        return images.assign(score=scores, x1=0, y1=0, x2=images["width"], y2=images["height"])

    def _reasons(self, rows: pd.DataFrame, default: str) -> list[str]:
        """For each row, the reason that its image's verdict gives, or else `default`."""
        if (answers := self.results.inspections) is None:
            return [default] * len(rows)
        reasons = answers.set_index("image")["reason"].reindex(rows["image"])
        return reasons.fillna(default).tolist()

    def _gallery(self, boxes: pd.DataFrame, colour: pictures.Colour) -> tuple[list[Mistake], int]:
        rows = tables.records(boxes.head(MOST_LISTED), _Explained)
        images = self.results.images
        kinds = stated_kinds(images[images["image"].isin(boxes["image"].head(MOST_LISTED))])
        mistakes = []
        for number, row in enumerate(rows):
            image, box = row["image"], corners_of([row])[0]
            title = f"{row['label']} ({kinds[image]})" if image in kinds else row["label"]
            title = f"{row['part']} {title}" if row.get("part") else title
            place = f"{image} at {box[0]:.0f}, {box[1]:.0f}" if box[:2].any() else image
            picture = self._picture(image, box, colour) if number < self.most_pictures else None
            mistakes.append(Mistake(title, row["cause"], row["score"], place, picture))
        return mistakes, len(boxes)

    def _picture(self, image: str, box: np.ndarray, colour: pictures.Colour) -> bytes | None:
        tiles = tables.records(self.tiles[self.tiles["image"] == image], TileRow)
        if not tiles:  # another tool may have predictions for a scan that we cannot register
            return None
        warp = self.alignments.loc[self.alignments["image"] == image, "warp"].iloc[0]
        windows = list(map(Window.of_tile, tiles))
        return pictures.error_picture(box, colour, windows, Warp.from_bytes(warp), self.store)


def _misses(scorer: Scorer) -> pd.DataFrame:
    """The missed labels, each with the `score` that it got and the `cause`; the lowest first."""
    missed = scorer.labels[~scorer.labels["found"]]
    weak = scorer.predictions.drop(scorer.calls.index)
    wrong = scorer.calls[~scorer.calls["correct"]]
    scores, causes = np.zeros(len(missed)), np.full(len(missed), "not seen", object)
    matches = headline_match(weak, missed, scorer.scoring.match)
    scores[matches[matches != UNMATCHED]] = weak["score"][matches != UNMATCHED]
    causes[scores > 0] = "scored below the threshold"
    labels = missed["label"].to_numpy()
    for called, number in zip(wrong["label"], match(wrong, missed, [_TOUCHING_IOU], ["image"])[0]):
        if number != UNMATCHED:
            same = called == labels[number] or not scorer.scoring.match.by_class
            causes[number] = "its box is too far off" if same else f"called {called}"
    return missed.assign(score=scores, cause=causes).sort_values("score", kind="stable")


def _stray_boxes(scorer: Scorer) -> pd.DataFrame:
    """The calls that match no label, each with its `cause`; the highest score first."""
    wrong = scorer.calls[~scorer.calls["correct"]]
    under = match(wrong, scorer.labels, [_TOUCHING_IOU], ["image"])[0]
    causes = np.append("on a label of " + scorer.labels["label"].to_numpy(object), "no label there")
    return wrong.assign(cause=causes[under])
