"""Every scan needs a golden template, which lies among the raw images."""

from collections.abc import Mapping

from aoi.pipeline.catalog.cataloguing import Cataloguing, Pairing
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.system.errors import Finding, InputError
from aoi.pipeline.tasks.defects.templates.names import TemplateNames


class ScanCataloguing(Cataloguing):
    """A scan's template is the manifest's, else `ingest.template`, else one that its name fits."""

    def pair_templates(
        self, listing: Listing, finder: ImageFinder, stated: Mapping[str, str], params: IngestParams
    ) -> Pairing:
        by_name = TemplateNames.of_listing(listing)
        named = params.template
        fallback = finder.find(named, "") or listing.cad.find(named) if named else None
        if params.template and not fallback:
            raise InputError(f"ingest.template {params.template} is not in {listing.root}")
        templates = {*by_name.images, *stated.values(), *filter(None, [fallback])} - stated.keys()
        if templates >= set(listing.images):
            # A new line may have only its golden boards. Each is then a clean scan of itself.
            return Pairing({image: image for image in listing.images}, only_templates=True)
        template_of = {
            image: stated.get(image) or fallback or by_name.template_of(image)
            for image in listing.images
            if image not in templates
        }
        findings = [
            Finding("warning", "orphan-file", unused, "is a template with no scan")
            for unused in sorted(by_name.images - set(template_of.values()) - stated.keys())
        ]
        return Pairing(template_of, templates, findings)
