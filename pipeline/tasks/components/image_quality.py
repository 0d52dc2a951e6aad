"""Whether a photo is fit to count parts on, or is blank, dark, blurred or of no board."""

import cv2
import numpy as np

from aoi.pipeline.images.blur import edge_blur, subsampled
from aoi.pipeline.samples.sample import boxes_within, group_by_image, whole_window
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system.errors import counted
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training.context import TrainingContext

# Set by hand. FICS-PCB's photos have a blur of at most 2.0 px, and use nearly all tones.
_USUAL_BLUR_LIMIT = 3.0  # px, for a model that has not noted how sharp its photos were
_LEAST_BLUR_LIMIT, _BLUR_ROOM = 2.2, 1.3  # px, and times the softest training photo's blur
_PARTS_ROOM, _SURELY_A_BOARD = 3, 4  # other scenes get a false call or two
_DARK, _BLANK = 60, 24  # grey levels: of the brightest tone, and of the range of tones
_TONES = 0.001, 0.999  # the quantiles that count as the darkest and the brightest


def quality_problem(photo: np.ndarray, parts: int, settings: JsonObject) -> str | None:
    """Why a BGR photo is unfit, if a model with these `settings` found so many `parts` on it."""
    blur_limit = settings.get("blur_limit", _USUAL_BLUR_LIMIT)
    darkest, brightest = np.quantile(np.maximum.reduce(cv2.split(subsampled(photo))), _TONES)
    if brightest < _DARK:
        return f"is too dark: its brightest tone is {brightest:.0f} of 255; check the light"
    if brightest - darkest < _BLANK:
        return "is blank; check that the camera sees a board"
    if (blur := edge_blur(photo)) > blur_limit:
        return f"is blurred by {blur:.1f} px, and the limit is {blur_limit:.1f}; check the focus"
    if parts < settings.get("fewest_parts", 1):
        return f"shows no board like those that the model learnt: it has {counted(parts, 'part')}"
    return None


def quality_limits(context: TrainingContext[PartParams]) -> JsonObject:
    """The limits for `quality_problem`, from the softest and the emptiest training photo."""
    photos = group_by_image(context.real_samples).values()
    softest = max(edge_blur(context.store.read_window(whole_window(tiles))[0]) for tiles in photos)
    emptiest = min(len(boxes_within(tiles)) for tiles in photos)
    return {
        "blur_limit": round(max(_LEAST_BLUR_LIMIT, _BLUR_ROOM * softest), 2),
        "fewest_parts": min(max(emptiest // _PARTS_ROOM, 1), _SURELY_A_BOARD),
    }
