"""Folders give verdicts and kinds of fault, as in MVTec AD, VisA and Lookout for Vision."""

import re

from aoi.pipeline.catalog.cataloguing import Cataloguing
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.manifest import VERDICTS, ManifestRow
from aoi.pipeline.catalog.split_names import split_in

_VERDICTS = {
    **VERDICTS,
    "normal": "good",
    **dict.fromkeys(("anomaly", "anomalous", "abnormal", "faulty"), "defective"),
}
_VISUALISATION = re.compile(r"vis(ual|\b)|viz|overlay|preview|annotated|_batch\d", re.IGNORECASE)
# Folders that often lie beside `good`, and name no fault: days, lots, and photos not yet sorted.
_NO_FAULT = re.compile(
    r".*\d{3}.*|(day|lot|batch|shift|line|cam(era)?)?[\W\d_]*|(extra[\W_]?)?(image|photo|picture)s?"
    r"|un(label+ed|sorted|known|checked)|new|incoming|inbox|todo|extra|others?|misc|golden"
)


class FolderCataloguing(Cataloguing):
    """A folder within `anomaly`, or beside `good`, names a kind of fault."""

    verdict_folders = ()

    def claimed_masks(self, listing: Listing) -> list[str]:
        return [mask for mask in listing.masks if not _VISUALISATION.search(mask)]

    def implied_by_folders(self, listing: Listing) -> dict[str, ManifestRow]:
        paths = {image: _folders(image) for image in listing.images}
        homes_of_good = {
            folders[:depth]
            for folders in paths.values()
            for depth, name in enumerate(folders)
            if _VERDICTS.get(name) == "good"
        }
        return {image: _implied(folders, homes_of_good) for image, folders in paths.items()}


def _folders(image: str) -> tuple[str, ...]:
    """Without the split's, so that test/crack lies beside train/good."""
    names = image.casefold().split("/")[:-1]
    return tuple(name for name in names if not ((split := split_in(name)) and split.is_plain))


def _implied(folders: tuple[str, ...], homes_of_good: set[tuple[str, ...]]) -> ManifestRow:
    stated = [depth for depth, name in enumerate(folders) if name in _VERDICTS]
    if stated and _VERDICTS[folders[stated[-1]]] == "good":
        return ManifestRow(verdict="good")
    depths = [n for n in range(len(folders)) if folders[:n] in homes_of_good]
    names = folders[stated[-1] + 1 :] if stated else [folders[depth] for depth in depths[-1:]]
    kind = next((name for name in names if not _NO_FAULT.fullmatch(name)), None)
    verdict = "defective" if stated or kind else None
    return ManifestRow(verdict=verdict, extra={"kind": kind} if kind else {})


PLUGIN = FolderCataloguing()
