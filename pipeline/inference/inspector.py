"""The one way from an image to its verdict, for `predict`, `compare`, the API and a station."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import ClassVar

import numpy as np

from aoi.pipeline.images.raster import ImageSource
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.result import Result, as_row
from aoi.pipeline.inference.runner import Runner, open_session
from aoi.pipeline.schema.model_manifest import ModelManifest, read_graphs, read_model_manifest
from aoi.pipeline.schema.rows import ImageRow, ScoredBox
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.prefetch import prefetch_map
from aoi.pipeline.system.workers import cores
from aoi.pipeline.tiles.windows import PreparedImage, View

# One template, a folder of them, or a list of files and folders.
Templates = ImageSource | Sequence[str | os.PathLike[str]]
_IMAGES_PER_HELPER = 4  # with fewer images for each process, threads within one scan are faster


@dataclass(frozen=True)
class Request:
    """One image to inspect, with its template, text and time. See `aoi.Model.inspect`."""

    image: ImageSource
    template: Templates | None = None
    expect: str | None = None
    time: date | None = None  # a datetime, if the time of day is known
    name: str | None = None
    is_in_dataset: bool = False  # if so, the file's modification time is not the capture time

    @property
    def image_name(self) -> str | None:
        """What the result calls the image: `name`, or else its path. None for a bare array."""
        return self.name or (None if isinstance(self.image, np.ndarray) else os.fspath(self.image))


class Inspector:
    """A loaded model with its task's rules for a verdict. Threads may share it.

    By default the model sees the image in one piece, and any prediction that reaches the threshold
    fails it. A task overrides `judge` and whatever else differs.
    """

    options: ClassVar[Collection[str]] = ()  # the keyword arguments that `__init__` takes

    def __init__(self, manifest: ModelManifest, runner: Runner) -> None:
        self.manifest, self.runner = manifest, runner
        self.name, self.threshold = manifest.name, manifest.threshold

    def check(self, request: Request) -> None:
        """Raise InputError if the request's arguments do not suit this model. Reads no pixels."""
        check_source(request.image)
        self.templates_for(request)
        self.check_expected(request)

    def templates_for(self, request: Request) -> ImageSource | list[Path] | None:
        """The template, or the paths to search for it. By default None, and giving one raises."""
        if request.template is not None:
            raise InputError("this model takes no template; leave out --template")
        return None

    def could_pass(self, request: Request) -> bool:
        """False if the best verdict for such a request is `counted`."""
        return True

    def check_expected(self, request: Request) -> None:
        """Raise InputError if the model cannot check the expected text."""
        if request.expect is not None:
            raise InputError("this model reads no text; leave out --expect")

    def request_for(self, row: ImageRow, image: Path, template: Path | None) -> Request:
        """The request for a row of a dataset's table `images`, whose files lie at these paths."""
        return Request(image, template, name=row["image"], is_in_dataset=True)

    def inspect(self, request: Request) -> Result:
        """The verdict. It is `error` if the image cannot be judged; only `check` raises."""
        self.check(request)
        try:
            result = self._inspect(request)
        except InputError as error:
            result = self.refuse(str(error))
        return replace(result, image=request.image_name)

    def _inspect(self, request: Request) -> Result:
        return self.judge(self.prepare(request))

    def prepare(self, request: Request) -> PreparedImage:
        """Read the image, and register and tile it as the task's `Preparation` requires."""
        return self.manifest.task.preparation.prepare(request.image, None, self.manifest.tile)

    def judge(self, image: PreparedImage) -> Result:
        """The verdict on a prepared image."""
        return self._result(self.detect(image.views), image)

    def detect(self, views: Iterable[View]) -> Detections:
        """The model's detections, without the task's checks, in the prepared image's pixels."""
        (view,) = views
        assert view.planes is not None
        return self.runner.detect(view.planes)

    def predict(self, views: Iterable[View]) -> list[ScoredBox]:
        """`detect` as rows of the table `predictions`, on which training chooses the threshold."""
        return list(map(as_row, self.detect(views).ranked(self.manifest.classes)))

    def refuse(self, reason: str) -> Result:
        """The verdict `error`, for an image that was not inspected."""
        return Result(None, "error", None, reason=reason, model=self.name, threshold=self.threshold)

    @property
    def draws_heat_maps(self) -> bool:
        """Whether `heat_map` may be called."""
        return False

    def heat_map(self, image: ImageSource) -> np.ndarray:
        """An RGB picture of where the image differs from good ones, if `draws_heat_maps`."""
        raise InputError("this model draws no heat maps")

    def describe(self, result: Result) -> str:
        """A result in words, as `aoi inspect` prints it."""
        heading = f"{result.image or 'image'}: {result.verdict}"
        heading += f" against {result.template}" if result.template else ""
        heading += f" ({result.reason})" if result.reason else ""
        text = [f"reads {line}" for line in result.text or ()]
        text += [f"{barcode.format} {barcode.text}" for barcode in result.barcodes or ()]
        return "\n  ".join([heading, *text, *self._describe_calls(result)])

    def _describe_calls(self, result: Result) -> list[str]:
        return [
            (f"{call.part} " if call.part else "")
            + f"{call.label} {call.score:.2f} at "
            + " ".join(f"{edge:g}" for edge in call.box)
            for call in result.detections
        ]

    def _result(self, found: Detections, image: PreparedImage) -> Result:
        """Map `found` to raw-image pixels. The verdict is `fail` if any reaches the threshold."""
        boxes = np.clip(image.warp.boxes_to_scan(found.boxes), 0, np.tile(image.size, 2)).round()
        predictions = replace(found, boxes=boxes).ranked(self.manifest.classes)
        calls = tuple(each for each in predictions if each.score >= self.threshold)
        return Result(
            None,
            "fail" if calls else "pass",
            predictions[0].score if predictions else 0.0,
            calls,
            model=self.name,
            threshold=self.threshold,
            predictions=tuple(predictions),
        )


def check_source(image: object) -> None:
    """Raise InputError unless `image` is a path or an array."""
    if not isinstance(image, str | os.PathLike | np.ndarray):
        raise InputError(f"an image is a path or a NumPy array, not {type(image).__name__}")


def load_inspector(folder: Path, **options: object) -> Inspector:
    """Read and check a model folder. `options` are the task's own; one that is None is left out."""
    manifest = read_model_manifest(folder)
    return make_inspector(manifest, read_graphs(folder, manifest), **options)


def make_inspector(
    manifest: ModelManifest, graphs: Mapping[str, bytes], **options: object
) -> Inspector:
    """As `load_inspector`, for a model whose ONNX files are in memory, by name."""
    task = manifest.task
    options = {name: value for name, value in options.items() if value is not None}
    if unused := [f"--{name}" for name in options if name not in task.inspector.options]:
        raise InputError(f"this model is for {task.name}; leave out {' and '.join(unused)}")
    try:
        code = task.load_model(manifest.model)
    except KeyError:
        raise InputError(f"the model {manifest.model!r} is unknown; upgrade aoi-pipeline") from None
    sessions = {name: open_session(graph) for name, graph in graphs.items()}
    return task.inspector(manifest, code.runner(sessions, manifest), **options)


def inspect_all(
    inspect: Callable[[Request], Result], requests: Sequence[Request], workers: int | None = None
) -> Iterator[Result]:
    """The results in order, from up to `workers` processes: by default one for each core."""
    helpers = min(workers or cores(), len(requests) // _IMAGES_PER_HELPER)
    return prefetch_map(inspect, requests, helpers)
