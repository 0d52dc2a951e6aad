"""Classifies the files of a raw folder: images, masks, manifests, split lists, CAD and others."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from aoi.pipeline.catalog.cad_templates import CadTemplates, find_cad
from aoi.pipeline.catalog.masks import find_masks
from aoi.pipeline.catalog.split_names import split_in
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError

IMAGE_SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg")
# The start of a line in a list: an image's path, which a label file or a class may follow.
IMAGE_REFERENCE = re.compile(
    rf"[^#].*?({'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=$|[\s,;\"'])", re.IGNORECASE
)
MAX_FILES = 2_000_000
IDLE_EXCLUDE = "idle-exclude"
OTHER_IMAGE_SUFFIXES = (
    ".webp",
    ".gif",
    ".heic",
    ".heif",
    ".avif",
    ".jp2",
    ".jxl",
    ".pgm",
    ".ppm",
    ".dng",
)
_SPREADSHEETS = ("manifest.xlsx", "manifest.xls", "manifest.ods")
_STRAY_NAMES = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "dvc.yaml", "dvc.lock"}
_STRAY_STARTS, _STRAY_ENDS = (".", "~$"), ("~", ".dvc", files.UNFINISHED_FOLDER)
_SPLIT_LIST = re.compile(r"train|val|valid|validation|trainval|test", re.IGNORECASE)
_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv")
_LIST_START = 4096  # characters that are read to decide whether a text file lists images


@dataclass
class Listing:
    """The files of a raw folder by kind, as paths within `root`. Stray files are left out."""

    root: Path
    is_excluded: Callable[[str], bool]
    images: list[str] = field(default_factory=list)
    excluded_images: list[str] = field(default_factory=list)
    masks: list[str] = field(default_factory=list)  # and visualisations, which are not in `images`
    manifests: list[str] = field(default_factory=list)
    split_lists: list[str] = field(default_factory=list)
    cad: CadTemplates = field(default_factory=CadTemplates)
    others: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def is_stray(path: str) -> bool:
    """Whether a path is hidden, or was left behind by a system, an editor or a killed export."""
    for name in path.lower().split("/"):
        if name.startswith(_STRAY_STARTS) or name.endswith(_STRAY_ENDS) or name in _STRAY_NAMES:
            return True
    return False


def stem_of(path: str) -> str:
    """The path without its last extension."""
    return posixpath.splitext(path)[0]


def label_names(images: Iterable[str]) -> set[str]:
    """The names, without their own extension, that a label file of one of `images` may have."""
    names = {image.rpartition("/")[2] for image in images}
    stems = set(map(stem_of, names))
    return names | stems | set(map(deeppcb.pair_name, stems))


def unpacked_folders(archive: str) -> tuple[str, str]:
    """The folders for a zip in `aoi add`: X if it holds images, and X.labels if only labels.

    The label files in a folder X.labels are read as if they lay beside it.
    """
    return stem_of(archive), f"{stem_of(archive)}.labels"


def check_name(path: str) -> Finding | None:
    """An error if a file's name is not UTF-8. It shows the other bytes like \\xe9."""
    if path.isascii() or not re.search("[\ud800-\udfff]", path):
        return None
    shown = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return Finding("error", "unreadable-file", shown, "its name is not UTF-8; rename it")


def list_folder(root: Path, exclude: Sequence[str] = (), paths: list[str] | None = None) -> Listing:
    """Classify every file under `root`. `exclude` holds paths, folders and globs.

    `paths` is the sorted result of `files.walk(root)`, if the caller has it already.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    paths = files.walk(root) if paths is None else paths
    if len(paths) > MAX_FILES:
        raise InputError(f"{root} holds {len(paths):,} files; the limit is {MAX_FILES:,}")
    listing = Listing(root, _matcher(exclude))
    image_names = cache(lambda: label_names(p for p in paths if p.lower().endswith(IMAGE_SUFFIXES)))

    def refuse(path: str, cause: str) -> None:
        listing.findings.append(Finding("error", "unreadable-file", path, cause))

    for path in paths:
        name = path.rpartition("/")[2]
        lower = name.lower()
        if is_stray(path):
            continue
        if listing.is_excluded(path):
            if lower.endswith(IMAGE_SUFFIXES):
                listing.excluded_images.append(path)
        elif misnamed := check_name(path):
            listing.findings.append(misnamed)
        elif lower.endswith(IMAGE_SUFFIXES):
            listing.images.append(path)
        elif lower.endswith(OTHER_IMAGE_SUFFIXES):
            refuse(path, "is an image of a kind that is not read; save it as TIFF, PNG or JPEG")
        elif lower in ("manifest.csv", "manifest.tsv"):
            listing.manifests.append(path)
        elif lower in _SPREADSHEETS and f"{stem_of(path)}.csv" not in paths:
            refuse(path, "is not read; save it as manifest.csv")
        elif lower.endswith(_LIST_SUFFIXES) and _lists_images(root, path, image_names()):
            listing.split_lists.append(path)
        elif "." not in name and (root / path).is_dir():
            refuse(path, "is a link to a folder, which DVC does not follow; copy the folder in")
        else:
            listing.others.append(path)
    masks = find_masks([*listing.images, *listing.excluded_images])
    listing.masks = [image for image in listing.images if image in masks]
    listing.images = [image for image in listing.images if image not in masks]
    listing.cad = find_cad(root, listing.others)
    listing.others = [path for path in listing.others if path not in listing.cad.files]
    listing.findings += [
        Finding("warning", IDLE_EXCLUDE, pattern, "is under ingest.exclude, but matches no file")
        for pattern in _unmatched(exclude, paths)
    ]
    return listing


def _lists_images(root: Path, path: str, image_names: set[str]) -> bool:
    """Whether a text file is a list of images: by its name, or else by its first line."""
    name = stem_of(path.rpartition("/")[2])
    if name in image_names:
        return False
    is_table = path.lower().endswith(".csv")  # which is a list only if it has no header
    if is_table and not split_in(name):
        return False
    if _SPLIT_LIST.fullmatch(name) and not is_table:
        return True
    try:
        with open(root / path, encoding="utf-8-sig", errors="replace") as file:
            lines = [line.strip() for line in file.read(_LIST_START).splitlines()]
    except OSError:  # the reader of label files reports it
        return False
    first = next((line for line in lines if line and not line.startswith("#")), "")
    if not first:  # an empty list, or else the empty label file of a numbered image
        return bool(split_in(name)) and not re.search(r"\d", name)
    if named := IMAGE_REFERENCE.match(first):
        return re.split(r"[/\\\"']", named[0])[-1] in image_names or bool(split_in(name))
    return bool(split_in(name)) and not {first, *first.split()[:1]}.isdisjoint(image_names)


def _unmatched(patterns: Sequence[str], paths: list[str]) -> list[str]:
    """The patterns that match no file, and so are probably misspelt."""
    named = {*paths, *(path.rpartition("/")[0] for path in paths)} if patterns else ()
    return [p for p in patterns if p not in named and not any(map(_matcher([p]), named))]


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A test of whether a path, or a folder above it, equals a pattern or matches it as a glob."""
    cleaned = [pattern.replace("\\", "/").removeprefix("./").rstrip("/") for pattern in patterns]
    exact = set(cleaned)
    globs = [fnmatch.translate(pattern) for pattern in cleaned if re.search(r"[*?\[]", pattern)]
    glob = re.compile("|".join(globs) or "(?!)")

    def matches(path: str) -> bool:
        while path and exact:
            if path in exact or glob.match(path):
                return True
            path = path.rpartition("/")[0]
        return False

    return matches
