"""Finds the image that a label file, a list or a manifest means. It never touches the disk."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, stem_of
from aoi.pipeline.errors import InputError

# Folders that say what kind of file is inside, not which images.
_KINDS = re.compile(
    r"(jpeg|png)?(image|img|scan|photo|picture)s?|(label|annotation|ann|xml|json|txt)s?"
    r"|obj_\w+_data|voc|yolo|coco|labelme|gt|data|imagesets|main|\.\.?|"
)
_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ELSEWHERE = re.compile(r"/|\.\./|\w+:")  # a path from another machine, or a URL


def _fold(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).casefold()


@lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    """The telling part of a folder: `labels/day1` and `images/day1` are one place."""
    parts = (part.removesuffix("_not") for part in _fold(folder).split("/"))
    return tuple(part for part in parts if not _KINDS.fullmatch(part))


def without_upload_prefix(name: str) -> str:
    """Label Studio puts eight hex digits before the name of a file that is uploaded to it."""
    return _UPLOAD_PREFIX.sub("", name)


class ImageFinder:
    def __init__(self, images: Iterable[str]) -> None:
        self._images = set(images)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._by_place: dict[tuple, list[str]] = defaultdict(list)
        self._uploaded: dict[str, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for image in sorted(self._images):
            folder, _, name = image.rpartition("/")
            place, stem = _place(folder), _fold(stem_of(name))
            self._folders.update(place)
            # DeepPCB's lists and labels call X_test.jpg just X.
            for alias in {stem, stem.removesuffix("_test")}:
                self._by_stem[alias].append(image)
                self._by_place[place, alias].append(image)
                for part in set(place):
                    self._by_folder[part, alias].append(image)
            if not stem.isalnum():  # an upload also has _ for each space, and no punctuation
                self._uploaded[re.sub(r"[^\w.-]", "", stem.replace(" ", "_"))].append(image)

    def find(self, reference: str, source: str) -> str | None:
        """The image that the file `source` calls `reference`, which may lack its extension.

        None if there is none. An image of that name in an unrelated folder is none: it is
        another day's image, not this one's. Raises InputError if several fit equally.
        """
        reference = reference.strip().replace("\\", "/")
        home = source.rpartition("/")[0]
        if (exact := posixpath.normpath(posixpath.join(home, reference))) in self._images:
            return exact
        folder, _, name = reference.rpartition("/")
        stem = stem_of(name) if name.lower().endswith(IMAGE_SUFFIXES) else name
        named = _place(folder)
        days = set(filter(_DAY.search, named))
        # A file that lies in a day's or a lot's folder speaks of that one, unless it says not.
        within = {part for part in _place(home) if part in self._folders or _DAY.fullmatch(part)}
        if days or posixpath.normpath(reference) in self._images:
            within = set()
        if _ELSEWHERE.match(reference):
            named = tuple(part for part in named if part in self._folders)
            within = set(filter(_DAY.search, within))
        wanted = _place(home) + named
        hints = set(wanted) | set(re.split(r"[_.]", _fold(source.rpartition("/")[2])))

        def fits(image: str) -> bool:
            place = _place(image.rpartition("/")[0])
            own_days = set(filter(_DAY.search, place))
            if days and own_days and not days & own_days:
                return False
            if named and place and all(a == b for a, b in zip(named[::-1], place[::-1])):
                return within <= set(place) or set(place) <= set(wanted)
            return set(place) <= set(wanted) or set(wanted) <= set(place)

        def closeness(image: str) -> tuple:
            own_folder, _, own_name = image.rpartition("/")
            place = set(_place(own_folder))
            same_name = own_name == name, _fold(own_name) == _fold(name), stem_of(own_name) == stem
            same_path = bool(folder) and f"/{reference}".endswith(f"/{image}")
            same_folders = len(set(own_folder.split("/")) & set(f"{home}/{folder}".split("/")))
            return len(place & hints), same_path, *same_name, own_folder == home, same_folders

        key = _fold(stem)
        namesakes = self._by_stem.get(key, [])
        if not namesakes and (bare := without_upload_prefix(key)) != key:
            namesakes = self._by_stem.get(bare) or self._uploaded.get(bare, [])
        # Where every board's folder has a top.png, trying all namesakes would take hours.
        sharing = [own for part in wanted if (own := self._by_folder.get((part, key)))]
        neighbours: list[str] = min(sharing, key=len, default=[])
        found = (
            self._by_place.get((wanted, key))
            or list(filter(fits, neighbours))
            or list(filter(fits, namesakes))
        )
        if len(found) > 1:
            best = max(map(closeness, found))
            found = [image for image in found if closeness(image) == best]
        if len(found) > 1:
            raise InputError(f"{reference} could be {found[0]} or {found[1]}; name its folder")
        return found[0] if found else None
