"""`aoi add` keeps as many good photos as it can for learning, and says what the folders meant."""

from collections.abc import Collection

import pandas as pd

from aoi.pipeline.annotations.onboarding import Onboarding, tally
from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.evaluation.results import stated_kinds
from aoi.pipeline.tasks.anomalies.params import AnomalyParams


class AnomalyOnboarding(Onboarding[AnomalyParams]):
    """Val may be empty, since each good photo is left out in turn to set the threshold."""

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
        return params.model_copy(update={"split": split.model_copy(update=changes)})

    def describe(self, contents: RawFolder, params: AnomalyParams) -> dict[str, str]:
        lines = {"photos": tally(contents.annotations.labels["verdict"].fillna("with no verdict"))}
        if kinds := stated_kinds(contents.images):
            lines["kinds"] = tally(pd.Series(kinds))
        if formats := contents.raw_labels.formats:
            lines["labels"] = ", ".join(f"{count:,} {name}" for name, count in formats.items())
        return lines
