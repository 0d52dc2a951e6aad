"""Reads masks, the pictures that show where a photo's fault is, as labels."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from aoi.pipeline.annotations.placing import identify
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.catalog.listing import Listing, stem_of
from aoi.pipeline.catalog.masks import image_stem
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.images.raster import read_colour
from aoi.pipeline.schema.params import DEFECTIVE
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system.errors import Finding, InputError
from aoi.pipeline.tasks.anomalies.cataloguing import FolderCataloguing

_JPEG_RIPPLE = 0.25  # share of the mask's contrast that is not yet a mark


def add_masks(labels: RawLabels, listing: Listing, images: Sequence[ImageRow]) -> None:
    """Give each photo that has a mask the box around its marks. A bad mask gives a finding."""
    rows, namesakes = {row["image"]: row for row in images}, defaultdict(list)
    for image in (*rows, *listing.excluded_images):
        namesakes[_name(image)].append(image)
    image_folders = {name for images in namesakes.values() for i in images for name in _folders(i)}
    for mask in FolderCataloguing().claimed_masks(listing):
        if mask in rows:  # a manifest says that it is a photo
            continue
        # The mask ground_truth/crack/5.png is not that of test/hole/5.png.
        shared = _folders(mask) & image_folders
        same_name = namesakes.get(image_stem(mask, namesakes, image_folders), ())
        if not (photos := [photo for photo in same_name if shared <= _folders(photo)]):
            labels.findings.append(
                Finding("warning", "orphan-file", mask, "is the mask of no photo")
            )
            continue
        try:
            image = _photo_of(mask, photos, rows)
            if image in rows and (box := _marked(read_colour(listing.root / mask), rows[image])):
                labels.boxes[image] = identify([*labels.boxes.get(image, {}).values(), box])
                labels.sources.setdefault(image, mask)
                labels.formats["mask"] += 1
        except InputError as error:
            labels.findings.append(Finding.of_error("label-file", mask, error))


def _name(path: str) -> str:
    return stem_of(path.rpartition("/")[2]).casefold()


def _folders(path: str) -> set[str]:
    return set(path.casefold().split("/")[:-1])


def _photo_of(mask: str, namesakes: Sequence[str], rows: dict[str, ImageRow]) -> str:
    """The namesake that is not known to be good, if there are several."""
    suspects = [n for n in namesakes if n in rows and rows[n]["given_verdict"] != "good"]
    first, *rivals = suspects or namesakes
    if rivals:
        raise InputError(f"could be the mask of {first} or {rivals[0]}; use its photo's folders")
    return first


def _marked(mask: np.ndarray, image: ImageRow) -> Box | None:
    """In the photo's pixels, whatever the mask's size. A white ground is Lookout for Vision's."""
    is_white = (mask.min(2) == 255).mean() > 0.5 and mask.max(2).min() > 0
    marks = (255 - mask if is_white else mask).max(2)
    x, y, width, height = cv2.boundingRect((marks > _JPEG_RIPPLE * marks.max()).astype(np.uint8))
    scale = np.tile([image["width"] / mask.shape[1], image["height"] / mask.shape[0]], 2)
    return Box(DEFECTIVE, *(scale * (x, y, x + width, y + height)).tolist()) if width else None
