"""The rules by which a task reads a raw folder: its templates, masks and verdict folders."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.folder_verdicts import Folder, FolderVerdicts
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.manifest import ManifestRow
from aoi.pipeline.schema.params import IngestParams, folder_parts
from aoi.pipeline.system.errors import Finding


@dataclass(frozen=True)
class Pairing:
    """The result of matching each image with its template."""

    # By image. None means that it needs a template, and none was found.
    template_of: Mapping[str, str | None] = field(default_factory=dict)
    templates: Collection[str] = ()  # images that only serve as templates
    findings: Collection[Finding] = ()
    only_templates: bool = False  # whether each image is a template, paired with itself
    split_if_paired: str | None = None  # of an image with a template, unless the data gives one


class Cataloguing:
    """The base class of a task's rules for a raw folder. By default no image is a template."""

    # The folder names that give a verdict. `clean` or `defects` too often mean something else.
    verdict_folders: Collection[str] = ("good", "defective")
    # The role of verdicts in this task. It decides which folders are reported for giving none.
    verdicts_are: Literal["the labels", "optional", "unused"] = "optional"
    # Whether a model is meant for unseen designs, so that a test on a seen one is a leak.
    groups_by_design = False

    def pair_templates(
        self, listing: Listing, finder: ImageFinder, stated: Mapping[str, str], params: IngestParams
    ) -> Pairing:
        """Find each image's template. `stated` has the templates that manifests name, by image."""
        return Pairing()

    def claimed_masks(self, listing: Listing) -> Collection[str]:
        """The `listing.masks` that the task reads. The audit notes the others as unused."""
        return ()

    def implied_by_folders(self, listing: Listing, params: IngestParams) -> dict[str, ManifestRow]:
        """For each folder of images, the default verdict and columns that its path implies."""
        images = chain(listing.images, listing.excluded_images)
        folders = {path: folder_parts(path) for path in {i.rpartition("/")[0] for i in images}}
        present = set(folders.values())
        verdicts = FolderVerdicts(present, self.verdict_folders, params)
        return {
            path: self.implied_by_folder(folder, verdicts, present)
            for path, folder in folders.items()
        }

    def implied_by_folder(
        self, folder: Folder, verdicts: FolderVerdicts, folders: Collection[Folder]
    ) -> ManifestRow:
        """The default verdict and columns for the images in `folder`, one of all `folders`."""
        given = verdicts.of(folder)
        return ManifestRow(verdict=given.verdict if given else None)
