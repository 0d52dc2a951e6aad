"""Binarised windows of a template, from which its tone and its feature size are measured."""

import numpy as np

from aoi.pipeline.tasks.defects.registration.template import Template

_SIDE = 640  # px
_ALL_PER_SIDE, _SAMPLED_PER_SIDE = 4, 3  # windows


def sample_windows(template: Template) -> list[np.ndarray]:
    """Evenly spread windows, each 0 or 255. They cover a small template, and sample a large one."""
    width, height = (length if length < 2 * _SIDE else _SIDE for length in template.size)
    xs, ys = (
        np.linspace(0, length - side, _count(length // side), dtype=int).tolist()
        for length, side in zip(template.size, (width, height))
    )
    windows = [
        template.levels.binarise(template.raster.window(x, y, width, height), x, y)
        for y in ys
        for x in xs
    ]
    template.raster.release()
    return windows


def _count(fitting: int) -> int:
    return fitting if fitting <= _ALL_PER_SIDE else _SAMPLED_PER_SIDE
