"""The verdicts that folders give to the images in them. An unknown folder gives none."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from aoi.pipeline.catalog.split_names import split_in
from aoi.pipeline.catalog.verdict_words import FOLDER_WORDS, verdicts_mentioned
from aoi.pipeline.schema.params import IngestParams, folder_parts
from aoi.pipeline.system.errors import Finding

Folder = tuple[str, ...]  # the names in a folder's path, in lower case
IDLE_FOLDER = "idle-folder"  # the name of the check
MASK_FOLDER = re.compile(r"masks?|gts?|ground[-_ ]?truths?")


class FolderVerdict(NamedTuple):
    """A verdict, and the subfolders between the folder that gave it and the image."""

    verdict: str
    subfolders: Folder


def without_splits(folder: Folder) -> Folder:
    """`folder` without names such as `train`, so that test/crack lies beside train/good."""
    return tuple(name for name in folder if not ((named := split_in(name)) and named.is_plain))


class FolderVerdicts:
    """Reads the verdicts of a dataset's `folders`.

    A folder gives one if its name is among `words`, or if `params` list it. The innermost counts.
    """

    def __init__(self, folders: Iterable[Folder], words: Collection[str], params: IngestParams):
        self._words, self._listed = words, params.folder_verdicts
        self._parents_of_good = {
            without_splits(folder[:depth])
            for folder in folders
            for depth in range(len(folder))
            if self.given_by(folder[: depth + 1]) == "good"
        }

    def given_by(self, folder: Folder) -> str | None:
        """The verdict that this folder itself gives, ignoring those of the folders above it."""
        return self.listed(folder) or self._word(folder[-1])

    def listed(self, folder: Folder) -> str | None:
        """The verdict from `good_folders` or `defective_folders`, by the longest suffix listed."""
        tails = (folder[start:] for start in range(len(folder)))
        return next((self._listed[tail] for tail in tails if tail in self._listed), None)

    def of(self, folder: Folder) -> FolderVerdict | None:
        """The verdict of the images in `folder`, or None if there is none or it is ambiguous."""
        for depth in range(len(folder), 0, -1):
            if verdict := self.given_by(folder[:depth]):
                below = range(depth + 1, len(folder) + 1)
                if any(self._makes_ambiguous(folder[:end], verdict) for end in below):
                    return None
                return FolderVerdict(verdict, without_splits(folder[depth:]))
        return None

    def _word(self, name: str) -> str | None:
        word = name.removesuffix("_dir")  # as anomalib's normal_dir
        return FOLDER_WORDS[word] if word in self._words else None

    def _makes_ambiguous(self, subfolder: Folder, verdict: str) -> bool:
        """Whether `subfolder` may not share the `verdict` of a folder above it.

        True for good/rejected and good/masks, and for defects/monday beside defects/good.
        """
        name = subfolder[-1]
        if verdicts_mentioned(name) - {verdict} or MASK_FOLDER.fullmatch(name):
            return True
        return verdict == "defective" and without_splits(subfolder[:-1]) in self._parents_of_good


def find_idle_folders(folders: Iterable[str], params: IngestParams) -> list[Finding]:
    """A warning for each of `good_folders` and `defective_folders` that matches no folder."""
    paths = ["/".join(("", *folder_parts(folder), "")) for folder in folders]
    return [
        Finding("warning", IDLE_FOLDER, name, f"is under ingest.{key}, but is no folder of images")
        for key in ("good_folders", "defective_folders")
        for name in getattr(params, key)
        if not any("/".join(("", *folder_parts(name), "")) in path for path in paths)
    ]
