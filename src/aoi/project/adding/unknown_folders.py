"""Tells the user which folders give their images no verdict, and how to give them one."""

import json
import posixpath
import shlex
from collections import Counter

import pandas as pd

from aoi.pipeline.catalog.sampling_columns import KEPT_FOR
from aoi.pipeline.catalog.verdict_words import verdicts_mentioned
from aoi.pipeline.schema import tables
from aoi.pipeline.system.errors import counted
from aoi.project.dataset import Dataset, say

_MOST_NAMED = 10


def report_unknown_folders(dataset: Dataset, images: pd.DataFrame, labels: pd.DataFrame) -> None:
    """Print the folders whose images have neither a verdict nor a label, and how to set one.

    In a task that relies on label files, only folders with a name such as `good2` or `NG` are
    printed. Frames from `aoi collect` are not counted: they wait for the review.
    """
    role = dataset.task.cataloguing.verdicts_are
    waiting = labels["image"][labels["state"].eq("unlabelled") & labels["verdict"].isna()]
    unknown = images[tables.is_in(images["image"], waiting) & images["given_verdict"].isna()]
    counts = Counter(
        posixpath.dirname(image)
        for image, columns in zip(unknown["image"], unknown["columns"])
        if KEPT_FOR not in dict(columns)
    )
    if counts[""] and role == "the labels":
        say(
            f"{dataset.name}: no verdict for {counted(counts[''], dataset.task.image_noun)} in no "
            "folder. Give it in `aoi review`, or add a manifest.csv with the columns image and "
            "verdict. Next time, add `--into good` or `--into defective`."
        )
    folders = [
        folder
        for folder in sorted(filter(None, counts))
        if role == "the labels" or (role == "optional" and verdicts_mentioned(folder))
    ]
    if not folders:
        return
    named = ", ".join(f"{folder} ({counts[folder]:,})" for folder in folders[:_MOST_NAMED])
    if len(folders) > _MOST_NAMED:
        named += f" and {len(folders) - _MOST_NAMED:,} more"
    total = counted(sum(counts[folder] for folder in folders), dataset.task.image_noun)
    command = f"aoi add {dataset.name} {shlex.quote(str(dataset.raw))}"
    say(
        f"{dataset.name}: no verdict for {total} in {named}. Such images are neither learnt from "
        "nor scored. To give whole folders a verdict, put their names in place of FOLDER,...:"
    )
    for key in ("good_folders", "defective_folders"):
        listed = (json.dumps(n, ensure_ascii=False) for n in getattr(dataset.params.ingest, key))
        setting = f"ingest.{key}={','.join([*listed, 'FOLDER,...'])}"  # --set replaces the list
        # Always in quotes, as the names that the user puts in may have spaces.
        say(f"  {command} --set '" + setting.replace("'", r"'\''") + "'")
