"""`aoi add` finds the region of the frame in which the code is printed, and shows what it read."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from aoi.pipeline.annotations.onboarding import Onboarding, tally
from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.splits.assignment import (
    SEEDS,
    SPLITS,
    assign_splits,
    scored_or_all,
    split_by_hash,
)
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.codes.good_frames import FEW_FRAMES, some_of
from aoi.pipeline.tasks.codes.locator.lettering import region_around, suggest_region
from aoi.pipeline.tasks.codes.overview import overview
from aoi.pipeline.tasks.codes.params import CodeParams, RegionParams
from aoi.pipeline.tasks.codes.preparation import read_region
from aoi.pipeline.tasks.codes.reader.learning import UNREADABLE, learn_style
from aoi.pipeline.tasks.codes.reader.networks import shipped_networks
from aoi.pipeline.tasks.codes.reader.reading import CodeReader

_MOST_NAMED = 10


class CodeOnboarding(Onboarding[CodeParams]):
    """The region comes from good frames outside test. If it cannot, the whole frame is used."""

    def suggest(
        self, contents: RawFolder, params: CodeParams, chosen: Collection[str]
    ) -> CodeParams:
        if not any(key.startswith("split.") for key in chosen):
            params = params.model_copy(update={"split": _first_day_split(contents, params.split)})
        good = _good_outside_test(contents, params)
        if "tile.roi" in chosen or len(good.drop_duplicates(["width", "height"])) != 1:
            return params
        try:
            frames, ink = _regions(contents, good, params), params.synthesize.ink
            if style := learn_style(frames, ink):
                roi = region_around(np.array(style.home), style.room, frames[0].shape)
            else:
                roi = suggest_region(frames, ink)
        except InputError:
            return params  # the stages will say what is wrong
        return params.model_copy(update={"tile": RegionParams(roi=roi)})

    def describe(self, contents: RawFolder, params: CodeParams) -> dict[str, str]:
        return {
            "frames": tally(contents.annotations.labels["verdict"].fillna("with no verdict")),
            "region": str(params.tile.roi or "the whole frame"),
        }

    def illustrate(
        self, contents: RawFolder, params: CodeParams, added: Sequence[str], picture: Path
    ) -> dict[str, str]:
        if not params.train.read_text:
            return {}
        try:
            frames = _regions(contents, _good_outside_test(contents, params), params)
        except InputError:
            return {}
        if not (style := frames and learn_style(frames, params.synthesize.ink)):
            return {"code": UNREADABLE}
        reader, readings = CodeReader(shipped_networks(), style), {}
        for name in progress(added, "read"):
            try:
                reading = reader.read(read_region(contents.path / name, params.tile).pixels)
            except InputError:
                continue  # the stages will say what is wrong
            readings[name] = reading.code if reading.is_good else None, reading.text
        if not readings:
            return {}
        with files.atomic(picture) as scratch:
            scratch.write_bytes(overview(contents.path, readings, params.tile.roi))
        lacking = [name for name, (code, _) in readings.items() if not code]
        frames_read = counted(len(readings), "frame")
        found = f"a legible code in {len(readings) - len(lacking):,} of {frames_read}"
        return {"code": style.describe(), "found": found + _named(lacking), "picture": str(picture)}


def _named(lacking: Sequence[str]) -> str:
    more = len(lacking) - _MOST_NAMED
    listed = ", ".join(lacking[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
    return f"; none in {listed}" if lacking else ""


def _good_outside_test(contents: RawFolder, params: CodeParams) -> pd.DataFrame:
    labels = contents.annotations.labels
    split = assign_splits(contents.images, labels, params.split)["split"]
    return contents.images[(labels["verdict"] != "defective") & (split != "test")]


def _regions(contents: RawFolder, images: pd.DataFrame, params: CodeParams) -> list[np.ndarray]:
    names = some_of(images["image"].tolist())
    return [read_region(contents.path / name, params.tile).pixels for name in names]


def _first_day_split(contents: RawFolder, split: SplitParams) -> SplitParams:
    """Too few days are split by hash, and few frames by the seed that best meets the shares."""
    if split.method == "date" and not split.val_from:
        split = split.model_copy(update={"method": "hash"})
    groups = scored_or_all(contents.images, contents.annotations.labels)["group"].unique()
    if split.method != "hash" or len(groups) >= FEW_FRAMES:
        return split
    shares = np.array([1 - split.val_share - split.test_share, split.val_share, split.test_share])

    def imbalance(own: SplitParams) -> tuple[bool, float]:
        drawn = [split_by_hash(group, own) for group in groups]
        counts = np.array([drawn.count(name) for name in SPLITS])
        return not counts.all(), float(np.abs(counts - shares * len(groups)).sum())

    return min((split.model_copy(update={"seed": seed}) for seed in SEEDS), key=imbalance)
