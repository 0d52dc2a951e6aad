"""The window on the code. Its size follows the code's, so every line looks alike to the network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from pydantic import BaseModel

from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.strokes import LOGARITHM, Code
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tasks.codes.pattern import Text
from aoi.pipeline.tasks.codes.reader.reading import CodeReader, poses, scene_of
from aoi.pipeline.tasks.codes.reader.style import CodeStyle
from aoi.pipeline.tasks.codes.reader.verification import faults_of
from aoi.pipeline.tiles.windows import Planes

SHAPE = 96, 192  # height and width of the input, in px
WINDOW = np.array([1.3, 1.45])  # times the code's width and height
_RUINED = 0.98  # score of the print beyond which no second reading could save a frame
READER = "reader"  # the key of its settings


class ReaderSettings(BaseModel):
    """What a model that reads keeps in model.json."""

    style: CodeStyle
    frame_sizes: list[tuple[int, int]]  # width and height of the frames that it learnt from
    expect: str | None  # the pattern
    clock_tolerance: int  # minutes


class Framing:
    """Places the window, from a model's settings. A model that does not read has no `reader`."""

    def __init__(self, settings: JsonObject) -> None:
        self.lettering = Lettering(**{key: settings[key] for key in settings if key != READER})
        self.reader = ReaderSettings(**settings[READER]) if READER in settings else None

    def pose_in(self, region: np.ndarray) -> Code:
        """The code-sized rectangle with the most strokes. There always is one."""
        if self.reader:
            return next(poses(scene_of(region, self.reader.style), self.reader.style))
        return Code(self.lettering.centre_of(region), np.array(self.lettering.size))

    def cut(
        self, region: np.ndarray, pose: Code, distortion: np.ndarray | None = None
    ) -> np.ndarray:
        """The network's input at `pose`: of SHAPE, with dark ink, in log intensity.

        `distortion` is a 2 x 2 matrix to augment by.
        """
        size, matrix = SHAPE[::-1], self.to_region(pose, distortion) / self.lettering.shrink
        grey, flags = self.lettering.normalised(region), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        window = cv2.warpAffine(grey, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.LUT(window, LOGARITHM)

    def to_region(self, pose: Code, distortion: np.ndarray | None = None) -> np.ndarray:
        """The (2, 3) map from the pixels of what `cut` gives to those of the region."""
        size = np.array(SHAPE[::-1])
        linear = np.diag(WINDOW * self.lettering.size / size)
        linear = pose.axes.T @ (linear if distortion is None else distortion @ linear)
        return np.column_stack([linear, pose.centre - linear @ size / 2])

    def box_at(self, pose: Code) -> np.ndarray:
        """The xyxy box around the window."""
        return replace(pose, size=WINDOW * self.lettering.size).box


@dataclass(frozen=True)
class Judged:
    """One frame's score, from 0 to 1, with its box, its text, and its faults in words."""

    score: float
    box: np.ndarray
    text: list[str]
    faults: list[str]
    pose: Code | None = None  # of the code, if it was found


class SpotterRunner(FrameRunner):
    """Reads the code if the model can, and classifies the window on it."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        super().__init__(sessions, manifest)
        self._framing = Framing(manifest.settings)
        self.settings = self._framing.reader
        self._reader = self.settings and CodeReader(sessions, self.settings.style)
        self._threshold = manifest.threshold

    def crop(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pose = self._framing.pose_in(region)
        return self._framing.cut(region, pose), self._framing.box_at(pose)

    def judged_window(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        read_at = self.judge(region, ()).pose if self._reader else None
        pose = read_at or self._framing.pose_in(region)
        return self._framing.cut(region, pose), self._framing.to_region(pose)

    def detect(self, planes: Planes) -> Detections:
        if not self._reader:
            return super().detect(planes)
        judged = self.judge(planes[0], ())
        return Detections.single(judged.box, judged.score)

    def judge(self, region: np.ndarray, expected: Sequence[Text]) -> Judged:
        """Read and judge a frame, whose code must be one of `expected` if there are any.

        A fault of the text has the score 1. With no code, the box is the whole region.
        """
        assert self._reader

        def score_at(pose: Code) -> float:
            return self.score(self._framing.cut(region, pose))

        ruined = max(_RUINED, self._threshold)
        reading = self._reader.read(region, lambda pose: score_at(pose) > ruined)
        faults = faults_of(reading, expected)
        if not reading.parsed:
            return Judged(1, np.array([0, 0, *region.shape[::-1]]), [], faults)
        pose = reading.parsed.glyphs.pose
        print_score = score_at(pose)
        score = 1 if faults else print_score
        if round(print_score, 6) >= self._threshold:
            flaw = self._reader.flaw(reading)
            faults = [flaw, *faults] if flaw else faults or ["the print is flawed"]
        return Judged(score, self._framing.box_at(pose), reading.text, faults, pose)
