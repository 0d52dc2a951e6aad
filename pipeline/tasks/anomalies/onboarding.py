"""`aoi add` keeps as many good photos as it can for learning, and says what the folders meant."""

import statistics
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from aoi.pipeline.annotations.onboarding import Onboarding, tally
from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.evaluation.results import stated_kinds
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.anomalies import survey
from aoi.pipeline.tasks.anomalies.framing import at_size
from aoi.pipeline.tasks.anomalies.models.patch_knn.features import CELL
from aoi.pipeline.tasks.anomalies.params import (
    FEWEST_PHOTOS,
    LARGEST_SIDE,
    LONGEST_PHOTO,
    AnomalyParams,
)
from aoi.pipeline.tasks.anomalies.preparation import read_photo

_MOST_SHRINKING = 4  # times, by which a large photo is shrunk for the network; set by hand


class AnomalyOnboarding(Onboarding[AnomalyParams]):
    """Val may be empty, since the good photos are left out in turn to set the threshold."""

    unlabelled_into = "good"

    def suggest(
        self, contents: RawFolder, params: AnomalyParams, chosen: Collection[str]
    ) -> AnomalyParams:
        split, changes = params.split, dict[str, object](val_from_train=False)
        is_labelled = contents.annotations.labels["verdict"].notna()
        given = contents.images.loc[is_labelled, "given_split"]
        if not any(key.startswith("split.") for key in chosen):
            if len(given) and given.notna().all() and given.eq("train").any():
                changes |= {"method": "given", "val_from": None, "test_from": None}
                changes["rest_is_train"] = True  # so that more good photos need no split
            elif split.method == "date" and not split.test_from:  # too few days
                changes["method"] = "hash"
        changes = {key: value for key, value in changes.items() if f"split.{key}" not in chosen}
        sections = {"split": split.model_copy(update=changes)}
        return _for_large_photos(contents, params.model_copy(update=sections), chosen)

    def describe(self, contents: RawFolder, params: AnomalyParams) -> dict[str, str]:
        lines = {"photos": tally(contents.annotations.labels["verdict"].fillna("with no verdict"))}
        if kinds := stated_kinds(contents.images):
            lines["kinds"] = tally(pd.Series(kinds))
        if formats := contents.raw_labels.formats:
            lines["labels"] = ", ".join(f"{count:,} {name}" for name, count in formats.items())
        return lines

    def illustrate(
        self, contents: RawFolder, params: AnomalyParams, added: Sequence[str], picture: Path
    ) -> dict[str, str]:
        """What the good photos are taken for, and how small a fault will show. Draws nothing."""
        good = _good_photos(contents).sort_values("hash").head(survey.SURVEYED)
        if len(good) < FEWEST_PHOTOS or params.train.model != "places":
            return {}
        try:
            photos = {n: read_photo(contents.path / n, params.tile)[0] for n in good["image"]}
        except InputError:  # the stage `tile` reports it
            return {}
        size = statistics.mode(photo.shape[1::-1] for photo in photos.values())
        side = params.train.side
        product = survey.learn_product(list(photos), lambda n: at_size(photos[n], size), side)
        cell = product.cell_size((side / CELL) ** 2) * good["width"].median() / size[0]
        return {
            "product": product.in_words(),
            "faults": f"show from about {np.ceil(cell):.0f} px across; for smaller ones, raise "
            f"train.side from {side}",
        }


def _good_photos(contents: RawFolder) -> pd.DataFrame:
    labels = contents.annotations.labels
    good = labels.loc[labels["verdict"].eq("good").fillna(False), "image"]
    return contents.images[contents.images["image"].isin(good)]


def _for_large_photos(
    contents: RawFolder, params: AnomalyParams, chosen: Collection[str]
) -> AnomalyParams:
    """`params` with a `side`, and stored photos, that keep a large photo's detail."""
    if (good := _good_photos(contents)).empty or params.train.model != "places":
        return params
    width, height = good[["width", "height"]].median()
    tile, train = params.tile, params.train
    side = min(int(np.sqrt(width * height) / _MOST_SHRINKING), LARGEST_SIDE)
    if "train.side" not in chosen and side > 1.2 * train.side:
        train = train.model_copy(update={"side": side})
    if "tile.longest_side" not in chosen and max(width, height) > tile.longest_side:
        tile = tile.model_copy(update={"longest_side": LONGEST_PHOTO})
    return params.model_copy(update={"tile": tile, "train": train})
