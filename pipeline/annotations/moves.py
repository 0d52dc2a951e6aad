"""Finds a moved or renamed image by its hash, so that its corrections still apply."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import takewhile

from aoi.pipeline.annotations.corrections import HASH_DIGITS, SUFFIX, Correction
from aoi.pipeline.system.errors import Finding


class ImageIndex:
    """A dataset's images by name and by content. `hashes` has each image's hash by its name."""

    def __init__(self, hashes: Mapping[str, str]) -> None:
        self._hashes = hashes
        self._names: dict[str, list[str]] = defaultdict(list)
        for name in sorted(hashes):
            self._names[hashes[name][:HASH_DIGITS]].append(name)

    def copies_of(self, name: str) -> list[str]:
        """The other images that have the same bytes as `name`."""
        return [other for other in self._names[self._hashes[name][:HASH_DIGITS]] if other != name]

    def find(self, name: str, image_hash: str, known_copies: Collection[str] = ()) -> list[str]:
        """The present names of the image that had this name and hash; empty if it is gone.

        `known_copies` already existed beside it, and are ruled out. Of several candidates, the
        paths that end most like `name` are taken, and then those that begin most like it.
        """
        if name in self._hashes and self._hashes[name].startswith(image_hash):
            return [name]
        similarity = {
            other: (_shared_parts(name, other, -1), _shared_parts(name, other, 1))
            for other in self._names.get(image_hash[:HASH_DIGITS], ())
            if other not in known_copies
        }
        best = max(similarity.values(), default=None)
        return [other for other, score in similarity.items() if score == best]


def follow_moves(
    filed: Mapping[str, list[Correction]], hashes: Mapping[str, str]
) -> tuple[dict[str, list[Correction]], list[Finding]]:
    """The corrections by their image's present name, and a finding for each moved or lost image.

    If an image is gone and another has its name, its corrections go to that one, and are reported
    there as conflicts.
    """
    index = ImageIndex(hashes)
    corrections: dict[str, list[Correction]] = defaultdict(list)
    remarks = []
    for name in sorted(filed):
        for correction in filed[name]:
            names = (
                index.find(name, correction.image_hash, correction.beside) or {name} & hashes.keys()
            )
            for present_name in names:
                corrections[present_name].append(correction)
                if present_name != name:
                    cause = f"is applied to {present_name}, where its image is now"
                    remarks.append(Finding("note", "correction", name + SUFFIX, cause))
            if not names:
                cause = "is kept but not applied: its image is not in the dataset"
                remarks.append(Finding("warning", "correction", name + SUFFIX, cause))
    return dict(corrections), list(dict.fromkeys(remarks))


def _shared_parts(a: str, b: str, direction: int) -> int:
    """How many parts two paths share, from the start (`direction` 1) or from the end (-1)."""
    pairs = zip(a.split("/")[::direction], b.split("/")[::direction])
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
