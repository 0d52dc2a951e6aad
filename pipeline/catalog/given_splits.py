"""Finds a dataset's existing split: in data.yaml, image lists, label files and folder names."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from aoi.pipeline.catalog import data_yaml, parsing, split_sources
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing, label_names, stem_of
from aoi.pipeline.catalog.split_names import HELD_OUT, split_in, split_name
from aoi.pipeline.catalog.split_sources import Mention
from aoi.pipeline.system.errors import MALFORMED, Finding, InputError

UNUSED_SPLIT = "unused-split"
_READERS = {
    "json": split_sources.in_json,
    "xml": split_sources.in_cvat,
    "csv": split_sources.in_csv,
    "tsv": split_sources.in_csv,
}
_NAME_PREFIX = re.compile(r"(train|val|valid|test)[-_ \d]", re.IGNORECASE)  # as in train_001.png


def find_given_splits(
    listing: Listing, finder: ImageFinder, images: Sequence[str]
) -> tuple[dict[str, str], list[Finding]]:
    """The split of each of `images` that has one, and the problems that were met.

    It comes from the first of: a list, or a label file of many images; a folder that data.yaml
    names; the name of its folder, of its label file's folder, or of the image itself.
    """
    per_image_names = label_names(listing.images if listing.others else ())
    single = [path for path in listing.others if _name(path) in per_image_names]
    shared = [path for path in listing.others if _name(path) not in per_image_names]
    tables = [path for path in shared if _suffix(path) in _READERS]
    folders = {posixpath.dirname(path) for path in (*images, *single)}
    names = _PathSplits([*folders, *map(stem_of, (*listing.split_lists, *tables))])
    listed = _ListedSplits(listing, finder)

    described: dict[str, str] = {}
    for path in shared:
        if path.lower().endswith(data_yaml.SUFFIXES):
            described |= listed.places_in_yaml(path)
    for path in _main_lists(listing.split_lists):
        listed.read_list(path, described.get(path) or names.split_of(stem_of(path)))
    for path in tables:
        listed.read_table(path, names)

    splits = listed.splits
    by_folder = {
        folder: _nearest(folder, described) or names.split_of(folder) for folder in folders
    }
    for image in images:
        if split := by_folder[posixpath.dirname(image)]:
            splits.setdefault(image, split)
    if not splits.keys() >= set(images):
        for path in single:
            split = by_folder[posixpath.dirname(path)]
            if split and (labelled := listed.find(Mention((_name(path),)), path)):
                splits.setdefault(labelled, split)
    splits = splits or _by_file_name(images)
    cause = "may name a split, but nothing is named for train; give splits in manifest.csv"
    warnings = [Finding("warning", UNUSED_SPLIT, path, cause) for path in sorted(names.ambiguous)]
    return splits, listed.findings + ([] if splits.keys() >= set(images) else warnings)


class _PathSplits:
    """Reads splits from the names in paths.

    A name with other words, such as `final_test`, counts only if `paths` name both a training and a
    held-out split. Otherwise it is ignored, and if it suggests val or test it is listed in
    `ambiguous`.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        named = {
            "/".join(parts[: depth + 1]): found
            for parts in (path.split("/") for path in paths)
            for depth, part in enumerate(parts)
            if (found := split_in(part))
        }
        has_both = {found.split in HELD_OUT for found in named.values()} == {True, False}
        self._splits = {path: n.split for path, n in named.items() if n.is_plain or has_both}
        self.ambiguous = [p for p in named.keys() - self._splits if named[p].split in HELD_OUT]
        held_out = [path for path, split in self._splits.items() if split in HELD_OUT]
        self._divided = {above for path in held_out for above in _upwards(posixpath.dirname(path))}
        self._beside_held_out = set(map(posixpath.dirname, held_out))

    def split_of(self, path: str) -> str | None:
        """The split of a path without extension: that of the innermost name, with two exceptions.

        test/train is test if `test` holds no held-out split, since CVAT calls every export `train`.
        And train/test is train if `train` has a held-out sibling, since `test` then means the
        boards under test.
        """
        named = {above: self._splits[above] for above in _upwards(path) if above in self._splits}
        if not named:
            return None
        innermost, *outer = named
        if named[innermost] == "test":
            beside = (p for p in outer if posixpath.dirname(p) in self._beside_held_out)
            return next((named[p] for p in beside if named[p] != "test"), "test")
        held_out = (p for p in named if named[p] in HELD_OUT and p not in self._divided)
        return named[next(held_out, innermost)]


class _ListedSplits:
    """Collects the splits that data.yaml, lists and label files give, by image, with findings."""

    def __init__(self, listing: Listing, finder: ImageFinder) -> None:
        self._listing, self._finder = listing, finder
        self.splits: dict[str, str] = {}
        self.findings: list[Finding] = []

    def places_in_yaml(self, path: str) -> dict[str, str]:
        """The split of each folder and list that a data.yaml names."""
        try:
            described = data_yaml.read_data_yaml(self._listing.root / path)
        except (InputError, OSError):  # the stage `annotate` reports it
            return {}
        if not described.splits:
            return {}
        images = (*self._listing.images, *self._listing.excluded_images)
        folders = set(map(posixpath.dirname, images))
        known = {*self._listing.split_lists, *images, *(up for f in folders for up in _upwards(f))}
        places: dict[str, set[str]] = {}
        for split, references in described.splits.items():
            for reference in references:
                tried = _candidates(posixpath.dirname(path), described.root, reference)
                if (place := next((each for each in tried if each in known), None)) is None:
                    cause = f"names {reference} for {split}, but the folder has no such images"
                    self.findings.append(Finding("warning", UNUSED_SPLIT, path, cause))
                else:
                    places.setdefault(place, set()).add(split)
        self.splits |= {place: _combined(places[place]) for place in places.keys() & set(images)}
        return {place: _combined(splits) for place, splits in places.items()}

    def read_list(self, path: str, split: str | None) -> None:
        """Give `split` to the images that the text file `path` lists."""
        if split is None:
            cause = "lists images, but its name is no split; it is not used"
            return self.findings.append(Finding("warning", UNUSED_SPLIT, path, cause))
        try:
            mentions = [*split_sources.in_list(parsing.load(f"{self._listing.root}/{path}", "txt"))]
        except (InputError, OSError) as error:
            return self.findings.append(Finding.of_error("split-list", path, error))
        for mention in mentions:
            try:
                if image := self._find(mention, path):
                    self._record(image, split, path, mention.line)
                elif not self._may_be_absent(mention.names[0], path):
                    raise InputError(f"image {mention.names[0]} is not in the folder")
            except InputError as error:
                self.findings.append(Finding("error", "split-list", path, str(error), mention.line))
        return None

    def read_table(self, path: str, names: _PathSplits) -> None:
        """Take splits from a JSON, XML or CSV file: from its content, or else from its name."""
        suffix, by_name = _suffix(path), names.split_of(stem_of(path))
        if suffix == "json" and not by_name and "split" not in _name(path).casefold():
            return  # so that a large COCO file is not parsed for nothing
        with suppress(InputError, OSError, *MALFORMED):  # the stage `annotate` reports it
            for mention in _READERS[suffix](parsing.load(f"{self._listing.root}/{path}", suffix)):
                split = (
                    by_name if by_name in HELD_OUT and mention.split == "train" else mention.split
                )
                if (split := split or by_name) and (image := self.find(mention, path)):
                    self._record(image, split, path, mention.line)

    def find(self, mention: Mention, path: str) -> str | None:
        """The image that the file `path` mentions; None if there is none, or several."""
        with suppress(InputError):
            return self._find(mention, path)
        return None

    def _find(self, mention: Mention, path: str) -> str | None:
        found = (
            self._finder.find(name, path, deeppcb_names=mention.deeppcb_names)
            for name in mention.names
        )
        return next(filter(None, found), None)

    def _may_be_absent(self, name: str, path: str) -> bool:
        """Whether a line that names no image is a comment, or names an excluded one."""
        beside = posixpath.join(posixpath.dirname(path), name.replace("\\", "/"))
        return name.startswith("#") or self._listing.is_excluded(posixpath.normpath(beside))

    def _record(self, image: str, split: str, path: str, line: int | None) -> None:
        earlier = self.splits.setdefault(image, split)
        both = {earlier, split}
        if len(both) == 1 or self._listing.is_excluded(image):
            return
        if both in ({"trainval", "train"}, {"trainval", "val"}):  # as VOC lists them
            (self.splits[image],) = both - {"trainval"}
        elif both == set(HELD_OUT):  # people who have only one held-out set list it twice
            self.splits[image] = "test"
        else:
            cause = f"{image} is listed for {split}, but also for {earlier}"
            self.findings.append(Finding("error", "split-list", path, cause, line))


def _combined(splits: set[str]) -> str:
    """The one split for a folder that data.yaml lists under each of `splits`."""
    if "train" in splits:
        return "trainval" if "val" in splits else "train"
    return "test" if "test" in splits else "val"


def _candidates(home: str, root: str, reference: str) -> Iterator[str]:
    """The paths that a data.yaml in `home` may mean by `reference`, if the dataset was moved.

    Its leading folders are dropped one by one, but none that names a split.
    """
    path = posixpath.normpath(posixpath.join(root, reference).replace("\\", "/"))
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    reference_parts = posixpath.normpath(reference.replace("\\", "/")).split("/")
    yield posixpath.normpath(posixpath.join(home, path))
    if reference_parts == ["."]:
        yield home
    for start, part in enumerate(parts):
        yield from (posixpath.join(above, *parts[start:]) for above in _upwards(home))
        if part in reference_parts[-2:] and split_in(part):
            return


def _main_lists(lists: Sequence[str]) -> list[str]:
    """`lists` without VOC's per-class and per-task lists, if ImageSets/Main has plain ones."""

    def is_main(path: str) -> bool:
        named = split_in(_name(path))
        return "imagesets/main/" in path.lower() and bool(named and named.is_plain)

    homes = tuple(path.lower().partition("main/")[0] for path in lists if is_main(path))
    return [path for path in lists if is_main(path) or not path.lower().startswith(homes)]


def _by_file_name(images: Sequence[str]) -> dict[str, str]:
    """Splits from prefixes, as in train_001.png. Empty unless train and another split occur."""
    starts = {image: _NAME_PREFIX.match(posixpath.basename(image)) for image in images}
    splits = {image: split for image, m in starts.items() if m and (split := split_name(m[1]))}
    return splits if {"train"} < set(splits.values()) else {}


def _nearest(folder: str, splits: dict[str, str]) -> str | None:
    return next((splits[above] for above in _upwards(folder) if above in splits), None)


def _upwards(path: str) -> Iterator[str]:
    """The path, and each folder above it. The last is "", the raw folder."""
    while path:
        yield path
        path = posixpath.dirname(path)
    yield ""


def _name(path: str) -> str:
    return stem_of(posixpath.basename(path))


def _suffix(path: str) -> str:
    return path.rpartition(".")[2].lower()
