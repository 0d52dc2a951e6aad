"""Photos of one design belong in one split. A manifest may give a photo its good board."""

from collections.abc import Mapping

from aoi.pipeline.catalog.cataloguing import Cataloguing, Pairing
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.schema.params import IngestParams


class PhotoCataloguing(Cataloguing):
    """A photo with no group is grouped with the others of its design."""

    verdicts_are = "unused"  # a good board still has parts
    groups_by_design = True

    def pair_templates(
        self, listing: Listing, finder: ImageFinder, stated: Mapping[str, str], params: IngestParams
    ) -> Pairing:
        """A good board stays an image of the dataset, so that its parts are learnt and reviewed."""
        good = set(stated.values())
        template_of = {image: own for image, own in stated.items() if image not in good}
        return Pairing(template_of, split_if_paired="test")  # nothing is learnt from them
