"""Frames are often sorted into folders such as `ok` and `ng`, which then give their verdicts."""

from aoi.pipeline.catalog.cataloguing import Cataloguing
from aoi.pipeline.catalog.verdict_words import VERDICTS


class FrameCataloguing(Cataloguing):
    """Every word that a manifest accepts as a verdict also names a folder."""

    verdict_folders = tuple(VERDICTS)
    verdicts_are = "the labels"
