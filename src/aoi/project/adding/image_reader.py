"""Reads each image's header only once, from `aoi add` to the stage `ingest`."""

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
    """Describes the images of a raw folder, and the `new` ones that are to join them."""

    def __init__(self, raw: Path, cached: Describe, described: dict[str, FileInfo]) -> None:
        self.new: Collection[str] = ()
        self._raw, self._cached, self._described = raw, cached, described

    def describe(self, folder: Path, path: str) -> FileInfo:
        """`describe_file` for a `path` in `folder`, which is the raw folder or a view of it."""
        name = path.removeprefix(f"{folder}/")
        if name not in self.new:
            return self._cached(f"{self._raw}/{name}")
        if name not in self._described:
            self._described[name] = describe_file(path)
        return self._described[name]

    def read_view(
        self, view: LinkedFolder, params: DatasetParams, *, open_classes: bool = False
    ) -> RawFolder:
        """What `view` holds, without corrections."""
        describe = partial(self.describe, view.folder)
        return read_raw_folder(
            view.folder, params, {}, describe=describe, open_classes=open_classes, paths=view.paths
        )


@contextmanager
def image_reader(dataset: Dataset) -> Iterator[ImageReader]:
    """A reader. The block is to copy the new images in; what was read of them is then kept."""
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
