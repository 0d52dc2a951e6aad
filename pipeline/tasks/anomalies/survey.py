"""Works out from good photos alone how to frame a product: registered, or as whole photos."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.anomalies.framing import (
    ABSENT,
    Cutout,
    Framer,
    Registration,
    WholeFraming,
    overall_look,
)
from aoi.pipeline.tasks.anomalies.golden import Golden, learn_golden
from aoi.pipeline.tasks.anomalies.pose_limits import PoseLimits
from aoi.pipeline.tasks.anomalies.registration import Pyramid, fine_detail

SURVEYED = 21  # photos
# Of ten products, the two that are registered have a correlation of 0.88 and fill under 0.4 of the
# photo. Castings and cookies, on which registration did harm, have 0.71 and 0.56.
_RIGID = 0.8  # the median correlation with the golden picture
_SMALL = 0.5  # share of the photo
_CLEARLY_BETTER = 0.4  # by which registering must raise the correlation of a larger part
# Set by hand.
_STRANGERS = 0.03  # share of the photos that may show something else, and be no further variant
_BLANK = 0.2  # share of the usual strength of edges, below which a photo shows nothing


@dataclass(frozen=True)
class ProductSurvey:
    """`names` are the good photos that show it. `cutouts` is empty unless it is registered.

    If it is not, the golden picture is the most typical photo.
    """

    golden: Golden
    names: list[str]
    cutouts: dict[str, Cutout]
    photo_size: list[int]
    looks: dict[str, np.ndarray]

    def framing(self, names: Sequence[str]) -> Registration | WholeFraming:
        """How a model that has learnt the photos `names` frames another."""
        if not self.cutouts:
            return WholeFraming.of([self.looks[name] for name in names])
        correlation = float(np.median([self.cutouts[name].pose.correlation for name in names]))
        return Registration(self.photo_size, self.golden.scale, correlation, self._limits(names))

    def misplaced(self, names: Sequence[str]) -> list[bool]:
        """Whether each of the photos lies outside the pose limits of the others."""
        return [
            name in self.cutouts
            and not self._limits([n for n in names if n != name]).allows(
                self.cutouts[name].placement
            )
            for name in names
        ]

    def cell_size(self, cells: float) -> float:
        """The side in the photos' px of each of so many `cells` that cover what the model sees."""
        return self.golden.scale * float(np.sqrt(self.golden.mat.size / cells))

    def in_words(self) -> str:
        """What the product was taken for, as `aoi add` and the report say it."""
        if self.cutouts:
            return "a rigid part, which is found in each photo and cut out"
        return "a surface, or parts that vary or fill the photo, so each photo is compared whole"

    def _limits(self, names: Sequence[str]) -> PoseLimits:
        return PoseLimits.of([self.cutouts[name].placement for name in names])


def learn_product(
    names: Sequence[str], read: Callable[[str], np.ndarray], side: int
) -> ProductSurvey:
    """Frame the good photos `names` at about `side` squared pixels. Blank ones are left out."""
    looks = {name: overall_look(read(name)) for name in names}
    faintest = np.median([look[0] for look in looks.values()]) + np.log(_BLANK)
    names = [name for name in names if looks[name][0] >= faintest]
    surveyed = [read(name) for name in names[:SURVEYED]]
    thumbnails = np.array([_thumbnail(photo) for photo in surveyed])
    typical = surveyed[np.abs(thumbnails - np.median(thumbnails, 0)).sum((1, 2, 3)).argmin()]
    size = list(typical.shape[1::-1])
    if golden := _golden_if_rigid(surveyed, side):
        framer = Framer(golden)
        cutouts = {name: framer.cut(Pyramid(read(name))) for name in progress(names, "register")}
        correlations = np.array([own.pose.correlation for own in cutouts.values()])
        matches = correlations >= ABSENT * np.median(correlations)
        if (~matches).sum() <= max(1, _STRANGERS * len(names)):
            shown = [name for name, is_match in zip(names, matches) if is_match]
            return ProductSurvey(golden, shown, cutouts, size, looks)
    scale = max(1, float(np.sqrt(np.prod(size))) / side)
    shrunk = np.round(np.divide(size, scale)).astype(int).tolist()
    pixels = cv2.resize(typical, shrunk, interpolation=cv2.INTER_AREA)
    golden = Golden(pixels, np.zeros(pixels.shape[:2], bool), scale)
    return ProductSurvey(golden, names, {}, size, looks)


def _golden_if_rigid(photos: Sequence[np.ndarray], side: int) -> Golden | None:
    """The golden picture, if the part is rigid, and moves about or fills little of the photos."""
    with suppress(InputError):  # the photos show no part in common
        golden = learn_golden(pyramids := list(map(Pyramid, photos)), side)
        registered = np.median([own.pose.correlation for own in map(Framer(golden).cut, pyramids)])
        details = np.array([fine_detail(_thumbnail(photo)).ravel() for photo in photos])
        with np.errstate(invalid="ignore"):
            unregistered = np.median(np.corrcoef(np.median(details, 0), details)[0, 1:])
        is_small = golden.mat.size * golden.scale**2 < _SMALL * pyramids[0].size.prod()
        if registered >= _RIGID and (is_small or registered > unregistered + _CLEARLY_BETTER):
            return golden
    return None


def _thumbnail(photo: np.ndarray) -> np.ndarray:
    return cv2.resize(photo, (128, 128), interpolation=cv2.INTER_AREA)
