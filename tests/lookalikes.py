"""Planted copies, and lines whose frames all look alike. Tests and benchmarks share them."""

import cv2
import numpy as np

from aoi.pipeline.catalog.images import catalog_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.duplicates.result_cache import open_cache
from aoi.pipeline.duplicates.search import find_duplicates
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import IngestParams, SplitParams
from aoi.pipeline.system.workers import Workers


def shifted(image, dx, dy):
    return cv2.warpAffine(image, np.float32([[1, 0, dx], [0, 1, dy]]), image.shape[1::-1])


def as_jpeg(image, quality):
    data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(data, cv2.IMREAD_UNCHANGED)


# Each takes an image and a distance in px.
EDITS = {
    "roll": lambda image, px: np.roll(image, (px, -px), (0, 1)),
    "crop": lambda image, px: image[px:, px:],
    "shift": lambda image, px: shifted(image, px, 0),
    "part of a pixel": lambda image, px: shifted(image, px - 0.5, 0.3),
    "far": lambda image, px: shifted(image, 4 * px, -2 * px),
    "jpeg": lambda image, px: as_jpeg(shifted(image, px, px), 75),
    "brighter": lambda image, px: cv2.convertScaleAbs(shifted(image, 0, px), alpha=1.2, beta=5),
    "gamma": lambda image, px: (255 * (shifted(image, px, 0) / 255) ** 1.3).astype(np.uint8),
    "flip": lambda image, px: shifted(image, px, 1)[:, ::-1],
    "quarter turn": lambda image, px: np.rot90(image[px:], 1 + 2 * (px % 2)),
    "resize": lambda image, px: cv2.resize(
        image, None, fx=0.4 + px / 10, fy=0.4 + px / 10, interpolation=cv2.INTER_AREA
    ),
}

# The settings of `alike_frames` for each kind of line.
ALIKE_LINES = {
    "still": {},
    "still and grainy": {"grain": 12, "noise": 1},
    "hardly any noise": {"grain": 6, "noise": 0.4},
    "shaking": {"grain": 12, "noise": 1, "shake": 3},
    "turning": {"noise": 1.5, "shake": 3, "turn": 2},
    "turning and grainy": {"grain": 12, "noise": 1, "shake": 3, "turn": 2},
    "sliding on a belt": {"grain": 10, "noise": 1, "slide": 6},
    "serial numbers": {"grain": 8, "noise": 1, "serial": True},
    "serial numbers and no noise": {"grain": 8, "noise": 0, "serial": True},
}


def alike_frames(count, grain=0, noise=2, shake=0, turn=0, slide=0, serial=False, size=(320, 240)):
    """Separate exposures of one product before a fixed backdrop.

    The whole view moves by `shake` px and `turn` degrees, and the product alone by `slide` px.
    """
    rng, (width, height) = np.random.default_rng(0), size
    texture = cv2.GaussianBlur(rng.normal(0, 3 * grain, (height, width)), (0, 0), 0.9)
    for number in range(count):
        scene = (70 + texture).astype(np.float32)
        x, y = (np.array(size) // 4 + rng.normal(0, slide, 2)).astype(int).tolist()
        product = np.s_[y : y + height // 2, x : x + width // 2]
        scene[product] = 170 + texture[: height // 2, : width // 2]
        text = f"LOT {number if serial else 17:04}"
        cv2.putText(scene, text, (x + 10, y + 50), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 30, 2)
        warp = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, turn), 1)
        warp[:, 2] += rng.normal(0, shake, 2)
        scene = cv2.warpAffine(scene, warp, size, borderMode=cv2.BORDER_REFLECT)
        frame = cv2.GaussianBlur(scene, (0, 0), 0.7) * rng.normal(1, 0.01 * noise)
        yield (frame + rng.normal(0, noise, frame.shape)).round().clip(0, 255).astype(np.uint8)


def on_backdrop(board, rng, textured=True, size=(800, 600), zoom=0.5, turn=180):
    """A photo of `board` in a random pose and light, on a backdrop that all such photos share."""
    backdrop = np.random.default_rng(0).uniform(30, 220, (size[1] // 12, size[0] // 12))
    photo = cv2.resize(backdrop if textured else backdrop * 0 + 200, size, interpolation=0)
    middle = np.array(board.shape[::-1]) / 2
    scale = zoom * size[0] / board.shape[1] * rng.uniform(0.9, 1.1)
    warp = cv2.getRotationMatrix2D(middle, rng.uniform(-turn, turn), scale)
    warp[:, 2] += np.array(size) / 2 - middle + rng.normal(0, 25, 2)
    smooth = cv2.GaussianBlur(board.astype(float), (0, 0), 0.4 / scale)
    cv2.warpAffine(smooth, warp, size, photo, borderMode=cv2.BORDER_TRANSPARENT)
    light = cv2.resize(rng.uniform(0.7, 1.15, (2, 2)), size)
    photo = cv2.GaussianBlur(photo, (0, 0), 0.7) * light + rng.normal(0, 2, photo.shape)
    return photo.clip(0, 255).astype(np.uint8)


def likeness_of(folder, task, memory, workers=None):
    """The `images` table of a folder with no labels, and the likeness that is found in it."""
    rows = catalog_images(list_folder(folder, []), IngestParams(), task).rows
    images = tables.from_rows(rows, tables.IMAGES)
    with open_cache(memory, "code", Workers(workers)) as opened:
        return images, find_duplicates(images, folder, SplitParams(), task, opened)


def sets_of(images, keys):
    """The sets of two or more image names that share one of `keys`, which are by hash."""
    groups = images["image"].groupby(images["hash"].map(keys))
    return {frozenset(names) for _, names in groups if len(names) > 1}
