"""The plug-in `cataloguing`: what the images and folders of a raw folder mean to a task."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.manifest import ManifestRow
from aoi.pipeline.errors import Finding
from aoi.pipeline.params import IngestParams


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

    def implied_by_folders(self, listing: Listing) -> Mapping[str, ManifestRow]:
        """By image, a verdict and further columns that hold where no manifest gives them."""
        return {}


PLUGIN = Cataloguing()
