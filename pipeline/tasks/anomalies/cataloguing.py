"""Folders give verdicts and kinds of fault, as in MVTec AD, VisA and Lookout for Vision."""

import re
from collections.abc import Collection

from aoi.pipeline.catalog.cataloguing import Cataloguing
from aoi.pipeline.catalog.folder_verdicts import MASK_FOLDER, Folder, FolderVerdicts
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.manifest import ManifestRow
from aoi.pipeline.catalog.verdict_words import FOLDER_WORDS, verdicts_mentioned

_GOOD = [word for word, verdict in FOLDER_WORDS.items() if verdict == "good"]
_VISUALISATION = re.compile(
    r"vis(ual|\b)|viz|overlay|preview|annotated|_batch\d|[-_. ]pred\.\w+$"
    r"|(^|/)(results?|pred(ict(ion)?)?s?\d*)/",
    re.IGNORECASE,
)
# Names of days, lots and photos that are not yet sorted, which are no kinds of fault.
_NO_FAULT = re.compile(
    r".*\d{3}.*|[\W\d_]*|(extra[\W_]?)?(image|photo|picture)s?"
    r"|(day|week|lot|batch|run|shift|line|station|supplier|cam(era)?)([\W\d_]+[a-z]?)?"
    r"|((mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|morning|afternoon|evening|night"
    r"|january|february|march|april|may|june|july|august|september|october|november|december"
    r"|un(label+ed|sorted|known|checked|sure))([\W\d_].*)?"
    r"|(new|old|incoming|inbox|todo|extra|others?|misc|golden)[\W\d_]*"
)


class FolderCataloguing(Cataloguing):
    """A folder within `anomaly` names a kind of fault, and so does MVTec AD's `test/KIND`."""

    verdict_folders = tuple(FOLDER_WORDS)
    verdicts_are = "the labels"

    def claimed_masks(self, listing: Listing) -> list[str]:
        return [mask for mask in listing.masks if not _VISUALISATION.search(mask)]

    def implied_by_folder(
        self, folder: Folder, verdicts: FolderVerdicts, folders: Collection[Folder]
    ) -> ManifestRow:
        if given := verdicts.of(folder):
            verdict, names = given
            own = folder[: len(folder) - len(names)]
            if verdicts.listed(own) and own[-1] not in FOLDER_WORDS:
                names = (*names, own[-1])
        elif kind := _mvtec_kind(folder, folders):
            verdict, names = "defective", (kind,)
        else:
            return ManifestRow()
        kinds = [name for name in names if verdict == "defective" and not _NO_FAULT.fullmatch(name)]
        return ManifestRow(verdict=verdict, extra={"kind": kinds[0]} if kinds else {})


def _mvtec_kind(folder: Folder, folders: Collection[Folder]) -> str | None:
    """KIND, for `test/KIND` in a product that has `train/good` and `test/good`.

    A name that could mean something else is no kind, and nor is one that train has too.
    """
    if folder[-2:-1] != ("test",):
        return None
    product, name = folder[:-2], folder[-1]
    mentioned = verdicts_mentioned(name)
    is_mvtec = all(
        any((*product, split, word) in folders for word in _GOOD) for split in ("train", "test")
    )
    is_doubtful = (
        "good" in mentioned
        or (not mentioned and (_NO_FAULT.fullmatch(name) or re.search(r"\d", name)))
        or MASK_FOLDER.fullmatch(name)
        or (*product, "train", name) in folders
    )
    return name if is_mvtec and not is_doubtful else None
