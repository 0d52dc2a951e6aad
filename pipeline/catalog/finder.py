"""Resolves the image names in label files, lists and manifests, without reading the disk.

A path is compared by its *place*: its folders in lower case, without generic ones such as `images`
or `labels`. So labels/day1/7.txt finds images/day1/7.png.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from urllib.parse import parse_qs, unquote, urlsplit

from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, stem_of
from aoi.pipeline.catalog.split_names import split_in
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.system.errors import InputError

# Folders that say what kind of file is inside, not which images.
_KINDS = re.compile(
    r"(jpeg|png)?(image|img|scan|photo|picture)s?|(label|annotation|ann|xml|json|txt)s?"
    r"|obj_\w+_data|voc|yolo|coco|labelme|gt|data|imagesets|main|labeltxt|.*\.labels|\.\.?|"
)
_KIND_AFFIX = re.compile(
    r"^(image|img|label|annotation)s?[-_ ]|[-_ ](image|img|label|annotation)s?$"
)
_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
_UPLOAD_PREFIX = re.compile(r"^(?=[0-9a-f]{8}[-_])([0-9a-f]{8}__)?([0-9a-f]{8}-)?")
_CACHE_PREFIX = re.compile(r"[0-9a-f]{8}__")
_ROBOFLOW_ENDING = re.compile(r"_[a-z]{3,4}\.rf\.[0-9a-z]+$", re.IGNORECASE)
_ELSEWHERE = re.compile(r"/|\.\./|\w+:")  # a path from another machine, or a URL


def _fold(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).casefold()


@lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    """A path's folders without generic ones: `labels/day1` and `images/day1` give (day1,)."""
    return tuple(
        _folder_name_key(part) for part in _fold(folder).split("/") if not _KINDS.fullmatch(part)
    )


def _folder_name_key(name: str) -> str:
    """A folder's name without an affix for the kind of file: `lot1_labels` gives `lot1`.

    Spellings of one split are alike too: `valid` and `anns_val` both give `val`.
    """
    if (named := split_in(name)) and named.is_plain:
        return "-".join([named.split, *re.findall(r"\d+", name)])
    return _KIND_AFFIX.sub("", name)


def _splits_in(names: Iterable[str]) -> set[str]:
    return {named.split for named in map(split_in, names) if named}


def without_upload_prefix(name: str) -> str:
    """Remove the hex digits that Label Studio puts before an uploaded or cached file's name."""
    return _UPLOAD_PREFIX.sub("", name)


def original_stem(stem: str) -> str:
    """A file's name without extension, as it was before Label Studio or Roboflow exported it."""
    return _ROBOFLOW_ENDING.sub("", without_upload_prefix(stem))


def path_in_url(text: object) -> str:
    """The image that a value in a Label Studio task names, or "" if it names none."""
    if not isinstance(text, str) or "." not in text:
        return ""
    url = urlsplit(text.replace("[", "%5B").replace("]", "%5D"))
    query = parse_qs(url.query)
    path = (query.get("d") or query.get("filepath") or [unquote(url.path)])[0]
    return next((name for name in (f"/{path}", text) if name.lower().endswith(IMAGE_SUFFIXES)), "")


class _Index:
    """Look-up tables of image paths, by lower-case stem and by the folders of their place."""

    def __init__(self, images: Iterable[str]) -> None:
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self.by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.by_place: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        # By the stem that Label Studio would give the image on upload.
        self.uploaded: dict[str, list[str]] = defaultdict(list)
        self.exported: dict[str, list[str]] = defaultdict(list)  # by the stem before Label Studio
        self.folders: set[str] = set()
        self.pair_folders: set[str] = set()  # folders with a DeepPCB X_test and its X_temp
        self.unpaired: dict[str, str] = {}  # the name X of each X_test that has no X_temp
        stems = {image: _fold(stem_of(image.rpartition("/")[2])) for image in sorted(images)}
        present = set(stems.values())
        for image, stem in stems.items():
            place, pair = _place(image.rpartition("/")[0]), deeppcb.pair_name(stem)
            self.folders.update(place)
            if pair != stem:
                if deeppcb.template_stem(stem) in present:
                    self.pair_folders.update(place)
                else:
                    self.unpaired[image] = pair
            for alias in {stem, pair}:
                self.by_stem[alias].append(image)
                self.by_place[place, alias].append(image)
                for part in set(place):
                    self.by_folder[part, alias].append(image)
            if not stem.isalnum():  # an upload also has _ for each space, and no punctuation
                self.uploaded[re.sub(r"[^\w.-]", "", stem.replace(" ", "_"))].append(image)
                if "%" in stem or _CACHE_PREFIX.match(stem):
                    self.exported[without_upload_prefix(_fold(unquote(stem)))].append(image)


class ImageFinder:
    """Finds images among `images`, by their paths or else by their names.

    A path in `masks` is found only if it is given exactly, since a mask is named like its image.
    """

    def __init__(self, images: Iterable[str], masks: Iterable[str] = ()) -> None:
        self._masks, self._images = set(masks), set(images)

    @cached_property
    def _index(self) -> _Index:
        """The look-up tables, built on first use. Exact paths, as in most manifests, need none."""
        return _Index(self._images)

    def find(self, reference: str, source: str, *, deeppcb_names: bool = False) -> str | None:
        """Resolve `reference`, an image's name or path in the file `source`, to an image's path.

        The extension may be missing. Returns None if nothing matches. An image of that name in an
        unrelated folder, such as another day's, is no match. Raises InputError if several fit
        equally.

        With `deeppcb_names`, X may mean X_test, and the folder 1_not the folder 1. Without it, that
        holds only for a DeepPCB pair: an X_test that has its X_temp.
        """
        reference = reference.strip().replace("\\", "/")
        if (beside := source[: source.rfind("/") + 1] + reference) in self._images:
            return beside
        found = self._find(reference, source, deeppcb_names)
        if found is None and "%" in reference:  # a name that was taken from a URL
            return self._find(unquote(reference), source, deeppcb_names)
        return found

    def _find(self, reference: str, source: str, deeppcb_names: bool) -> str | None:
        home = source.rpartition("/")[0]
        folder, _, name = reference.rpartition("/")
        stem = name
        if name.lower().endswith(IMAGE_SUFFIXES):
            exact = posixpath.normpath(posixpath.join(home, reference))
            if exact in self._images or exact in self._masks:
                return exact
            stem = stem_of(name)
        key = _fold(stem)
        home_place, named = self._place_meant(home, key, deeppcb_names), _place(folder)
        is_elsewhere, days = _ELSEWHERE.match(reference), set(filter(_DAY.search, named))
        if folder:
            named = self._place_meant(folder, key, deeppcb_names)
        if is_elsewhere:
            named = tuple(part for part in named if part in self._index.folders)
        wanted = home_place + named

        def eligible(alias: str, images: Iterable[str]) -> list[str]:
            """Drop each X_test that has no X_temp and matched as X, unless `deeppcb_names`."""
            return [i for i in images if deeppcb_names or self._index.unpaired.get(i) != alias]

        found = eligible(key, self._index.by_place.get((wanted, key), ()))
        if len(found) == 1:  # the usual case
            return found[0]

        # A label file in a day's or a lot's folder means images there, unless it names another.
        within = {
            part for part in home_place if part in self._index.folders or _DAY.fullmatch(part)
        }
        if days or posixpath.normpath(reference) in self._images:
            within = set()
        if is_elsewhere:
            within = set(filter(_DAY.search, within))
        hints = set(wanted) | set(re.split(r"[_.]", _fold(source.rpartition("/")[2])))
        hints |= _splits_in([stem_of(source.rpartition("/")[2])])

        def fits(image: str) -> bool:
            """Whether the image's folders agree with those of the reference and its source."""
            place = _place(image.rpartition("/")[0])
            image_days = set(filter(_DAY.search, place))
            if days and image_days and not days & image_days:
                return False
            if named and place and all(a == b for a, b in zip(named[::-1], place[::-1])):
                return within <= set(place) or set(place) <= set(wanted)
            return set(place) <= set(wanted) or set(wanted) <= set(place)

        def closeness(image: str) -> tuple[int, ...]:
            """A sort key that breaks ties between images that fit; the greatest wins."""
            image_folder, _, file_name = image.rpartition("/")
            place = set(_place(image_folder))
            same_name = (
                file_name == name,
                _fold(file_name) == _fold(name),
                stem_of(file_name) == stem,
            )
            same_path = bool(folder) and f"/{reference}".endswith(f"/{image}")
            same_folders = len(set(image_folder.split("/")) & set(f"{home}/{folder}".split("/")))
            return (
                len((place | _splits_in(place)) & hints),
                same_path,
                *same_name,
                image_folder == home,
                same_folders,
            )

        def namesakes() -> list[str]:
            """The images with this stem in any folder, allowing for Label Studio's renaming."""
            exact = eligible(key, self._index.by_stem.get(key, ()))
            bare = without_upload_prefix(key)
            if exact or bare == key:
                return exact or self._index.exported.get(key, [])
            uploaded = self._index.uploaded.get(bare) or self._index.exported.get(bare, [])
            return eligible(bare, self._index.by_stem.get(bare, ())) or uploaded

        # Where every board's folder has a top.png, trying all namesakes would take hours.
        sharing = [images for part in wanted if (images := self._index.by_folder.get((part, key)))]
        neighbours: list[str] = min(sharing, key=len, default=[])
        found = (
            found
            or list(filter(fits, eligible(key, neighbours)))
            or list(filter(fits, namesakes()))
        )
        if len(found) > 1:
            best = max(map(closeness, found))
            found = [image for image in found if closeness(image) == best]
        if len(found) > 1:
            in_one_folder = posixpath.dirname(found[0]) == posixpath.dirname(found[1])
            advice = "rename or exclude one" if in_one_folder else "name its folder"
            raise InputError(f"{reference} could be {found[0]} or {found[1]}; {advice}")
        return found[0] if found else None

    def _place_meant(self, folder: str, key: str, deeppcb_names: bool) -> tuple[str, ...]:
        """The place of `folder`, with DeepPCB's label folder 1_not read as its image folder 1."""
        place = _place(folder)
        for nth, part in enumerate(place):
            twin = deeppcb.image_folder(part)
            if twin == part or (part, key) in self._index.by_folder:
                continue
            # A folder X_not that holds images is a label folder only if X holds DeepPCB pairs.
            if twin in self._index.pair_folders or (
                deeppcb_names and part not in self._index.folders
            ):
                return place[:nth] + _place("/".join((twin, *place[nth + 1 :])))
        return place
