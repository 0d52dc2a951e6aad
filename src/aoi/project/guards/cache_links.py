"""Keeps an edit in the raw folder from rewriting history, where DVC links files to its cache.

With `cache.type` hardlink or symlink, a raw file and its committed version are one file on disk.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES
from aoi.pipeline.system import files
from aoi.project.dataset import Dataset, say


def copy_out_labels(raw: Path, paths: Iterable[str]) -> None:
    """Replace each link to DVC's cache among `paths` with a writable copy, except for images.

    Images stay linked and read-only, since they are large and are not edited.
    """
    for path in paths:
        if path.lower().endswith(IMAGE_SUFFIXES) or not _is_linked(raw / path):
            continue
        if not (raw / path).stat().st_mode & stat.S_IWUSR:  # DVC's links are read-only
            _replace_with_copy(raw / path)


def drop_overwritten(dataset: Dataset, touched: Iterable[str], versions: Iterable[str]) -> None:
    """Delete each object from DVC's cache that an edit through a link has overwritten.

    Only the `touched` paths of the folder's `versions` are checked. The edit stays in the raw
    folder, and DVC can fetch the committed content again.
    """
    linked = [path for path in touched if _is_linked(dataset.raw / path)]
    if not linked:
        return
    from aoi.project.dvc_store import DvcStore

    store = DvcStore(dataset.root)
    here = store.folder(dataset.raw)[1]
    for listing in filter(None, map(store.listing, versions)):
        edited = [path for path in linked if path in listing and here.get(path) != listing[path]]
        for path in edited:
            cached = store.cached(listing[path])
            if cached is None or _md5(cached) == listing[path]:
                continue
            # Files of equal content shared one link, so the edit has reached them all.
            sharing = [other for other in edited if listing[other] == listing[path]]
            for other in sharing:
                _replace_with_copy(dataset.raw / other)
            cached.unlink()
            say(
                f"Warning: an edit through a link to DVC's cache changed {', '.join(sharing)} "
                f"in {dataset.raw}, and overwrote the earlier content in the cache. "
                "`dvc fetch --all-commits` gets that back, if it was pushed."
            )


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def _is_linked(path: Path) -> bool:
    status = os.lstat(path)
    return (stat.S_ISLNK(status.st_mode) or status.st_nlink > 1) and path.is_file()


def _replace_with_copy(path: Path) -> None:
    with files.atomic(path) as scratch:
        shutil.copy2(path, scratch)
        scratch.chmod(scratch.stat().st_mode | stat.S_IWUSR)
