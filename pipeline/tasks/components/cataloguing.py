"""Photos of one design show the same parts in the same places, so they belong in one split."""

from aoi.pipeline.catalog.cataloguing import Cataloguing


class PhotoCataloguing(Cataloguing):
    """A photo with no group is grouped with the others of its design."""

    verdicts_are = "unused"  # a good board still has parts
    groups_by_design = True
