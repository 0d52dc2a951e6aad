"""Tells from a template how many times larger it is than the working scale.

Designs differ in trace width at one resolution, so a wide range of widths is left alone.
"""

import math

from aoi.pipeline.tasks.defects.registration.template import Template
from aoi.pipeline.tasks.defects.templates.feature_size import edge_step, feature_size
from aoi.pipeline.tasks.defects.templates.sampling import sample_windows

# Set on DeepPCB's val split. Widths are of the finest features, in px.
_NARROWEST, _WIDEST = 5, 14  # the range that is left alone
_AFTER_ENLARGING, _AFTER_SHRINKING = 6, 11
_LEAST_SCALE = 0.5
_ARTWORK_CONTRAST = 200  # grey levels; in a photo, texture and print pass for fine features
_MIN_WIDTHS_ACROSS = 40  # a template with fewer may just show a coarse corner of a fine board
_MIN_ENLARGEMENT = 1.3  # by the edges' steps
_TILE_SIDE = 640  # px
_WHOLE_BOARD_SIDE = 1024


def guess_scale(template: Template) -> float:
    """The factor by which to shrink `template`: 1 to leave it alone, and below 1 to enlarge it.

    A tile's worth of pattern says little of a board. So no template is shrunk to less than a tile,
    and a small one is not enlarged to more.
    """
    side = math.sqrt(math.prod(template.size))
    least = _LEAST_SCALE if side >= _WHOLE_BOARD_SIDE else max(side / _TILE_SIDE, _LEAST_SCALE)
    least, most = min(least, 1), max(side / _TILE_SIDE, 1)
    if least == most:
        return 1
    windows = sample_windows(template)
    width = feature_size(windows)
    step = edge_step(windows, width)
    scale = step if step >= _MIN_ENLARGEMENT else 1
    is_artwork = (template.levels.bright - template.levels.dark).mean() >= _ARTWORK_CONTRAST
    if width and width < _NARROWEST and is_artwork and scale == 1:
        scale = width / _AFTER_ENLARGING
    elif width and _WIDEST * scale < width < side / _MIN_WIDTHS_ACROSS:
        scale = width / _AFTER_SHRINKING
    return round(min(max(scale, least), most), 2)
