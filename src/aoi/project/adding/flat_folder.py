"""Moves a new dataset of unlabelled images into the task's default folder, such as `good`."""

import posixpath
from itertools import filterfalse
from pathlib import Path

from aoi.pipeline.catalog.listing import is_stray
from aoi.pipeline.catalog.verdict_words import verdicts_mentioned
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project.adding.add_plan import NOTHING_ADDED, is_same, link_together
from aoi.project.adding.image_reader import ImageReader
from aoi.project.dataset import Dataset, say


def place_unlabelled(
    dataset: Dataset,
    source: Path,
    new: dict[str, str],
    reader: ImageReader,
    scratch: Path,
    *,
    is_new: bool,
) -> dict[str, str]:
    """`new`, with its paths under the task's `unlabelled_into` folder where that applies.

    It applies to a new dataset whose images are in one folder and have no labels. Files that are
    already there are left out. Raises InputError if the name of `source` suggests defects.
    """
    if not (home := dataset.task.onboarding.unlabelled_into):
        return new
    rest = {p: file for p, file in new.items() if not is_same(file, f"{dataset.raw}/{home}/{p}")}
    if not is_new or not rest:
        return rest
    present = filterfalse(is_stray, files.walk(dataset.raw) if dataset.raw.is_dir() else ())
    if set(present) - {f"{home}/{path}" for path in new.keys() - rest.keys()}:
        return rest
    try:
        view = link_together(scratch / "nothing", new, scratch / "view")
        contents = reader.read_view(view, dataset.params)
    except InputError:  # a later read reports it
        return rest
    folders = {posixpath.dirname(image) for image in contents.images["image"].tolist()}
    if len(folders) != 1 or contents.annotations.labels["state"].ne("unlabelled").any():
        return rest
    # Photos from a folder such as `rejects` must not be learnt as good.
    if any("defective" in verdicts_mentioned(name) for name in (source.resolve().name, *folders)):
        if folders != {""}:
            return rest
        raise InputError(
            f"the images in {source} have no label, and its name suggests faults. {NOTHING_ADDED} "
            f"Say what they are with `--into {home}` or `--into defective`."
        )
    say(f"{dataset.name}: no image has a label, so all of them go into the folder {home}")
    return {f"{home}/{path}": file for path, file in rest.items()}
