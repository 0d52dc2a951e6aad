"""Real photos against their artwork or Gerber files, as they are and with painted faults.

DATA has `etched-boards` (N_photo.jpg and N_artwork.png), `gerber/onstep` and `gerber/plant-care`.
Opens and shorts are painted in the colours that substrate and copper have close by.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import report, sized

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import read_colour
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.templates.working import WorkingTemplate

FINISHED = {
    "onstep-top": ("onstep/top.jpg", "onstep/gerber"),
    "onstep-bottom": ("onstep/bottom.jpg", "onstep/gerber"),
    "plant-care": ("plant-care/pcb_photo.jpg", "plant-care"),
}
TRACE = 0.25  # mm; the width of a fault on a finished board
NEAR = 25  # px


def places(copper, clear, width, longest, count, rng):
    """Yields a kind and the corners of a bar across a trace, or across a gap between two nets."""
    nets, taken = (
        cv2.connectedComponents(copper.view(np.uint8))[1],
        np.zeros(copper.shape, np.uint8),
    )
    taken[2 * NEAR : -2 * NEAR, 2 * NEAR : -2 * NEAR] = 1
    for kind, tone in (("open", copper), ("short", ~copper)):
        depth = cv2.distanceTransform(tone.view(np.uint8), cv2.DIST_L2, 5)
        is_middle = (depth >= cv2.dilate(depth, None)) & (depth > 1.4) & (depth < longest / 2)
        left = count
        for centre in rng.permutation(np.argwhere(is_middle & clear)[:, ::-1]):
            if not (left and taken[centre[1], centre[0]]):
                continue
            for way in np.array([(1, 0), (0, 1), (0.707, 0.707), (0.707, -0.707)]):
                along, across = (
                    way * (depth[centre[1], centre[0]] + 2),
                    way[::-1] * (1, -1) * width / 2,
                )
                corners = centre + np.array(
                    [along + across, along - across, -along - across, across - along]
                )
                x, y = corners.round().astype(int).T
                if tone[y, x].any() or not clear[y, x].all():
                    continue
                if kind == "open" or nets[y[0], x[0]] != nets[y[2], x[2]]:
                    cv2.circle(taken, centre.tolist(), 2 * NEAR, 0, cv2.FILLED)
                    left -= 1
                    yield kind, corners
                    break


def painted(photo, warp: Warp, copper, clear, faults):
    photo = photo.astype(np.float32)
    for kind, corners in faults:
        x, y = corners.mean(0).astype(int) - NEAR
        near = np.s_[y : y + 2 * NEAR, x : x + 2 * NEAR]
        tone = cv2.erode((copper[near] == (kind == "short")).view(np.uint8), None) & clear[near]
        u, v = (
            warp.to_scan(np.argwhere(tone)[:, ::-1] + np.array([x, y], float)).round().astype(int).T
        )
        outline = warp.to_scan(corners)
        (left, top), (right, bottom) = (
            outline.min(0).astype(int) - 5,
            outline.max(0).astype(int) + 6,
        )
        cover = np.zeros((4 * (bottom - top), 4 * (right - left)), np.float32)
        cv2.fillPoly(cover, [(4 * (outline - (left, top) + 0.5)).astype(np.int32)], 1)
        cover = cv2.resize(cv2.GaussianBlur(cover, (0, 0), 4), None, None, 0.25, 0.25)[..., None]
        window = photo[top:bottom, left:right]
        window += cover * (np.median(photo[v, u], axis=0) - window)
    return photo.round().astype(np.uint8)


def measure(model: aoi.Model, name: str, image: Path, template: Path, seed: int) -> None:
    start = time.process_time()
    result = model.inspect(image, template)
    figures = {"seconds": time.process_time() - start, "reason": result.reason, **result.extras}
    working = WorkingTemplate.read(template, image, ScanTiling())
    warp, copper = (
        working.align(image).warp,
        working.raw.raster.window(0, 0, *working.raw.size) < 128,
    )
    clear, width, longest, count = np.ones_like(copper), 5.0, 30.0, 4
    if board := working.drawing and working.drawing.finished:
        per_mm = board.frame.pixels_per_mm
        clear, width, longest, count = board.drawing.covered, TRACE * per_mm, 0.7 * per_mm, 40
    faults = list(places(copper, clear, width, longest, count, np.random.default_rng(seed)))
    photo = painted(read_colour(image), warp, copper, clear, faults)
    calls = model.inspect(photo[..., ::-1], template).detections
    boxes, caught, named = np.array([call.box for call in calls]).reshape(-1, 4), 0, 0
    for kind, corners in faults:
        (at,) = np.nonzero(geometry.contains(boxes, np.tile(warp.to_scan(corners).mean(0), 2)))
        caught, named = caught + bool(len(at)), named + any(calls[n].label == kind for n in at)
    labels = [call.label for call in result.detections]
    report(
        name,
        calls=len(labels),
        by_label=Counter(labels),
        first=labels[:1],
        painted=len(faults),
        caught=caught,
        named=named,
        **figures,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    model = aoi.load_model(args.model)
    for photo in sorted((args.data / "etched-boards").glob("*_photo.jpg"))[: sized(None, 2)]:
        number = photo.name.partition("_")[0]
        measure(
            model, f"etched-{number}", photo, photo.with_name(f"{number}_artwork.png"), args.seed
        )
    for name, paths in list(FINISHED.items())[: sized(None, 1)]:
        measure(model, name, *(args.data / "gerber" / path for path in paths), args.seed)


if __name__ == "__main__":
    main()
