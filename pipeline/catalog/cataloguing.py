"""What the images and folders of a raw folder mean to a task."""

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
    """Which images are templates, and of which other images."""

    # By image. None means that it needs a template, and none was found.
    template_of: Mapping[str, str | None] = field(default_factory=dict)
    templates: Collection[str] = ()  # images that only serve as templates
    findings: Collection[Finding] = ()
    only_templates: bool = False  # whether each image is a golden board, paired with itself


class Cataloguing:
    """The default: no image is a template."""

    # Beside label files, a folder such as `clean` or `defects` too often means something else.
    verdict_folders: Collection[str] = ("good", "defective")
    # This decides which folders are reported for giving no verdict.
    verdicts_are: Literal["the labels", "optional", "unused"] = "optional"
    # Whether a model is meant for unseen designs, so that a test on a seen one is a leak.
    groups_by_design = False

    def pair_templates(
        self, listing: Listing, finder: ImageFinder, stated: Mapping[str, str], params: IngestParams
    ) -> Pairing:
        """Find each image's template. `stated` has those that a manifest names, by image."""
        return Pairing()

    def claimed_masks(self, listing: Listing) -> Collection[str]:
        """Those of `listing.masks` that the task reads. The audit notes the others as unused."""
        return ()

    def implied_by_folders(self, listing: Listing, params: IngestParams) -> dict[str, ManifestRow]:
        """By folder, a verdict and further columns that hold where no manifest gives them."""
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
        """What `folder`, which is one of the dataset's `folders`, says of its images."""
        given = verdicts.of(folder)
        return ManifestRow(verdict=given.verdict if given else None)
