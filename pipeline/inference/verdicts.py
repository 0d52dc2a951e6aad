"""The plug-in `verdicts`: how a model is run over an image, and when the image passes."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from aoi.pipeline.boxes import Box
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.rows import ImageRow, JsonObject, ScoredBox, Verdict
from aoi.pipeline.scans.windows import PreparedImage, View, Window

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.scans.shards import TileStore


class Expected(NamedTuple):
    """What the caller knows of one image: the text that it must show, and when it was taken."""

    text: str | None = None
    time: date | None = None  # a datetime, if the time of day is known


NOTHING_EXPECTED = Expected()


class Judgement(NamedTuple):
    """What is found in one image, with the reason and the text that its verdict will have."""

    found: Detections
    reason: str | None = None
    text: Sequence[str] | None = None
    flaw: str | None = None  # why the image is unfit to be judged, which makes its verdict `error`


class VerdictRule:
    """The default: the model sees the image in one piece, and any call fails it.

    A call is a prediction whose score reaches the model's threshold.
    """

    def stored_views(self, tiles: Sequence[Window], store: "TileStore") -> Iterator[View]:
        """From an image's stored tiles, the views that `Preparation.prepare` gives of its file."""
        whole = Window.whole(tiles)
        yield View(whole.xyxy, store.read_window(whole))

    def detect(self, runner: Runner, views: Iterable[View], classes: int) -> Detections:
        """Run the model over one image. `classes` is how many it knows."""
        (view,) = views
        assert view.planes is not None
        return runner.detect(view.planes)

    def examine(self, runner: Runner, views: Iterable[View], manifest: ModelManifest) -> Detections:
        """All that a verdict rests on: `detect`, and the task's checks beside the model."""
        return self.detect(runner, views, len(manifest.classes))

    def expected_of(self, image: ImageRow, manifest: ModelManifest) -> Expected:
        """What a dataset says of one of its images, as far as that bears on the verdict."""
        return NOTHING_EXPECTED

    def judge(
        self, runner: Runner, image: PreparedImage, manifest: ModelManifest, expected: Expected
    ) -> Judgement:
        """`examine`, for a task that also reads, or holds the image against what is `expected`."""
        return Judgement(self.examine(runner, image.views, manifest))

    def calls(self, predictions: Sequence[ScoredBox], threshold: float) -> list[ScoredBox]:
        """The predictions that are reported, in their order."""
        return [box for box in predictions if box["score"] >= threshold]

    def decide(
        self, calls: Sequence[ScoredBox], uncovered: Sequence[list[int]]
    ) -> tuple[Verdict, str | None]:
        """The verdict, and its reason if the calls are not. `uncovered` views were not all seen."""
        return "fail" if calls else "pass", None

    def extras(self, calls: Sequence[ScoredBox], classes: Sequence[str]) -> JsonObject:
        """The task's own keys of the JSON line."""
        return {}

    def describe(self, calls: Sequence[ScoredBox], classes: Sequence[str]) -> list[str]:
        """The lines that `aoi inspect` prints under the verdict."""
        return [
            f"{call['label']} {call['score']:.2f} at "
            + " ".join(f"{edge:g}" for edge in Box.of_row(call).xyxy)
            for call in calls
        ]


PLUGIN = VerdictRule()
