"""Reads each image's header and hash once, and caches them from `aoi add` to `ingest`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from aoi.pipeline.annotations.raw_folder import RawFolder, read_raw_folder
from aoi.pipeline.catalog.images import Describe, FileInfo, describe_file
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project.adding.add_plan import LinkedFolder
from aoi.project.dataset import Dataset
from aoi.stages.ingest import file_info_cache


class ImageReader:
    """Gives the cached `FileInfo` of a raw folder's images, and of the `new` ones to be added."""

    def __init__(self, raw: Path, cached: Describe, described: dict[str, FileInfo]) -> None:
        self.new: Collection[str] = ()
        self._raw, self._cached, self._described = raw, cached, described

    def describe(self, folder: Path, path: str) -> FileInfo:
        """The `FileInfo` of `path` in `folder`, which is the raw folder or a `LinkedFolder`."""
        name = path.removeprefix(f"{folder}/")
        if name not in self.new:
            return self._cached(f"{self._raw}/{name}")
        if name not in self._described:
            self._described[name] = describe_file(path)
        return self._described[name]

    def read_view(
        self, view: LinkedFolder, params: DatasetParams, *, open_classes: bool = False
    ) -> RawFolder:
        """Read the images and labels of the linked folder `view`, without corrections."""
        describe = partial(self.describe, view.folder)
        return read_raw_folder(
            view.folder, params, {}, describe=describe, open_classes=open_classes, paths=view.paths
        )


@contextmanager
def image_reader(dataset: Dataset) -> Iterator[ImageReader]:
    """An `ImageReader`. After the block copies the new images, their `FileInfo` is cached."""
    described: dict[str, FileInfo] = {}
    prefix = f"{dataset.raw}/"

    def describe_copy(path: str) -> FileInfo:
        known = described.get(path.removeprefix(prefix))
        return known if known and known.hash == files.hash_file(path) else describe_file(path)

    with file_info_cache(dataset, describe_copy, prune=False) as cached:
        yield ImageReader(dataset.raw, cached, described)
        for name in list(described):
            with suppress(InputError, OSError):  # the stage `ingest` reports it
                cached(prefix + name)
            del described[name]
