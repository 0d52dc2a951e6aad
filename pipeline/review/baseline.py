"""What the review showed of one image. An edit is whatever has come to differ from it.

It is stored beside the samples and needs nothing else, so edits can be saved after a rebuild, a
re-tiling or a branch switch.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from aoi.pipeline.boxes import Box

CLEAN, DEFECTIVE, EXCLUDE, ACCEPT = "clean", "defective", "exclude", "accept"
PREDICTION_FIELDS = ("predictions", "weak_predictions")


class Shown(BaseModel):
    """One box as one tile shows it, clipped, in the tile's pixels."""

    subject: str
    label: str
    corners: list[float]
    whole: Box  # what those stand for, in raw-image pixels


class ShownTile(BaseModel):
    window: list[int]  # x1, y1, x2, y2 in the template
    verdict: str | None
    tags: list[str]
    boxes: dict[str, Shown] = {}  # by FiftyOne's id
    predictions: dict[str, Box] = {}  # by FiftyOne's id, in raw-image pixels
    accepted: dict[str, tuple[str, Box | None]] = {}  # the box that each became, and was before


class Baseline(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    task: str
    image: str
    image_hash: str
    size: tuple[int, int]
    warp: bytes
    given_verdict: Literal["good", "defective"] | None
    marked: str | None  # the verdict that a fix has set
    raw: dict[str, Box]  # as the label files have them
    boxes: dict[str, Box]  # as corrected
    standing: dict[str, list[str]]  # by subject, the fixes that a new one replaces
    tiles: dict[str, ShownTile] = {}  # by FiftyOne's id
