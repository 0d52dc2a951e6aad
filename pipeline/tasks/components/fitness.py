"""Whether a photo is fit to count parts on, or is blank, dark, blurred or of no board."""

import cv2
import numpy as np

from aoi.pipeline.errors import counted
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.samples import boxes_within, group_by_image, whole_window
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training.context import TrainingContext

# Set by hand. FICS-PCB's photos have a blur of at most 2.0 px, and use nearly all tones.
_USUAL_BLUR_LIMIT = 3.0  # px, for a model that has not noted how sharp its photos were
_LEAST_BLUR_LIMIT, _BLUR_ROOM = 2.2, 1.3  # px, and times the softest training photo's blur
_PARTS_ROOM, _SURELY_A_BOARD = 3, 4  # other scenes get a false call or two
_DARK, _BLANK = 60, 24  # grey levels: of the brightest tone, and of the range of tones
_TONES = 0.001, 0.999  # the quantiles that count as the darkest and the brightest
_OVERVIEW_SIDE = 400  # px of its longer side, at least
_PATCH, _PATCHES = 96, 12  # px of the places in which focus is measured, and how many
_REBLUR = 2.0  # px
_STEEPEST = 0.98  # quantile of the slopes
_DIRECTIONS = np.radians([0, 45, 90, 135], dtype=np.float32)


def find_flaw(photo: np.ndarray, parts: int, settings: JsonObject) -> str | None:
    """Why a BGR photo is unfit, if a model with these `settings` found so many `parts` on it."""
    blur_limit = settings.get("blur_limit", _USUAL_BLUR_LIMIT)
    darkest, brightest = np.quantile(np.maximum.reduce(cv2.split(_overview(photo))), _TONES)
    if brightest < _DARK:
        return f"is too dark: its brightest tone is {brightest:.0f} of 255; check the light"
    if brightest - darkest < _BLANK:
        return "is blank; check that the camera sees a board"
    if (blur := blur_of(photo)) > blur_limit:
        return f"is blurred by {blur:.1f} px, and the limit is {blur_limit:.1f}; check the focus"
    if parts < settings.get("fewest_parts", 1):
        return f"shows no board like those that the model learnt: it has {counted(parts, 'part')}"
    return None


def fitness_settings(context: TrainingContext[PartParams]) -> JsonObject:
    """A model's settings for `find_flaw`, from its softest and its emptiest training photo."""
    photos = group_by_image(context.real_samples).values()
    softest = max(blur_of(context.store.read_window(whole_window(own))[0]) for own in photos)
    emptiest = min(len(boxes_within(own)) for own in photos)
    return {
        "blur_limit": round(max(_LEAST_BLUR_LIMIT, _BLUR_ROOM * softest), 2),
        "fewest_parts": min(max(emptiest // _PARTS_ROOM, 1), _SURELY_A_BOARD),
    }


def blur_of(photo: np.ndarray) -> float:
    """The deviation in px of the Gaussian that would make sharp edges as soft as the photo's.

    It comes from how much a further blur flattens the steepest edges (Zhuo and Sim, 2011). Only the
    most detailed places count, so a backdrop does no harm, and the softest direction, for motion.
    """
    grey = cv2.cvtColor(_overview(photo), cv2.COLOR_BGR2GRAY)
    grid = np.maximum(np.array(photo.shape[1::-1]) // _PATCH, 1)
    corners = cv2.cornerMinEigenVal(grey, 3)  # a straight edge shows the blur of one direction only
    detail = cv2.resize(corners, grid, interpolation=cv2.INTER_AREA)
    busiest = np.unravel_index(np.argsort(-detail, None, kind="stable")[:_PATCHES], detail.shape)
    patches = [
        cv2.cvtColor(photo[y:, x:][:_PATCH, :_PATCH], cv2.COLOR_BGR2GRAY).astype(np.float32)
        for y, x in _PATCH * np.transpose(busiest)
    ]

    def steepest(smoothing: float) -> np.ndarray:
        slopes = np.hstack([_slopes(patch, smoothing)[:, ::2].reshape(2, -1) for patch in patches])
        along = np.column_stack([np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)]) @ slopes
        return np.quantile(np.abs(along), _STEEPEST, axis=1) + 1e-3

    # Both are smoothed by 1 px against noise, which is taken off again.
    flattening = (steepest(1) / steepest(np.hypot(1, _REBLUR))).min() ** 2
    return float(np.sqrt(max(_REBLUR**2 / max(flattening - 1, 0.01) - 1, 0)))


def _overview(photo: np.ndarray) -> np.ndarray:
    step = max(1, max(photo.shape[:2]) // _OVERVIEW_SIDE)
    return np.ascontiguousarray(photo[::step, ::step])


def _slopes(grey: np.ndarray, smoothing: float) -> np.ndarray:
    """Along x and along y, (2, height, width), after a Gaussian blur of `smoothing` px."""
    smooth = cv2.GaussianBlur(grey, (0, 0), smoothing)
    return np.stack([cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])
