"""Sorts the files of a raw folder by what they are."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aoi.pipeline import files
from aoi.pipeline.catalog.cad_templates import CadTemplates, find_cad
from aoi.pipeline.errors import Finding, InputError

IMAGE_SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg")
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
_STRAY = re.compile(
    r"(^|/)(\.[^/]*|__MACOSX|@eaDir|thumbs\.db|desktop\.ini|~\$[^/]*|[^/]*~"
    rf"|[^/]*{re.escape(files.UNFINISHED_FOLDER)})(/|$)",
    re.IGNORECASE,
)
_VOC_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)/")
_SPLIT_LIST = re.compile(r"(train|val|valid|validation|trainval|test)\.txt", re.IGNORECASE)


@dataclass
class Listing:
    """Paths within `root`. Files that systems and editors leave behind are in none of the lists."""

    root: Path
    is_excluded: Callable[[str], bool]
    images: list[str] = field(default_factory=list)
    excluded_images: list[str] = field(default_factory=list)
    manifests: list[str] = field(default_factory=list)
    split_lists: list[str] = field(default_factory=list)
    cad: CadTemplates = field(default_factory=CadTemplates)
    others: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def is_stray(path: str) -> bool:
    """Whether a path is hidden, or was left behind by a system, an editor or a killed export."""
    return _STRAY.search(path) is not None


def stem_of(path: str) -> str:
    """The path without its last extension."""
    return posixpath.splitext(path)[0]


def list_folder(root: Path, exclude: Sequence[str] = ()) -> Listing:
    """Sort every file under `root` by its name. `exclude` holds paths, folders and globs."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    paths = files.walk(root)
    if len(paths) > MAX_FILES:
        raise InputError(f"{root} holds {len(paths):,} files; the limit is {MAX_FILES:,}")
    listing = Listing(root, _matcher(exclude))
    image_stems = {stem_of(p) for p in paths if p.lower().endswith(IMAGE_SUFFIXES)}
    image_names = {stem.rpartition("/")[2] for stem in image_stems}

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
        elif not path.isascii() and re.search("[\ud800-\udfff]", path):
            refuse(ascii(path), "its name is not UTF-8; rename it")
        elif lower.endswith(IMAGE_SUFFIXES) and not _VOC_MASKS.search(path):
            listing.images.append(path)
        elif lower.endswith(OTHER_IMAGE_SUFFIXES):
            refuse(path, "is an image of a kind that is not read; save it as TIFF, PNG or JPEG")
        elif lower in ("manifest.csv", "manifest.tsv"):
            listing.manifests.append(path)
        elif lower in _SPREADSHEETS and f"{stem_of(path)}.csv" not in paths:
            refuse(path, "is not read; save it as manifest.csv")
        elif _SPLIT_LIST.fullmatch(name) and stem_of(name) not in image_names:
            listing.split_lists.append(path)
        elif "." not in name and (root / path).is_dir():
            refuse(path, "is a link to a folder, which DVC does not follow; copy the folder in")
        else:
            listing.others.append(path)
    listing.cad = find_cad(root, listing.others)
    listing.others = [path for path in listing.others if path not in listing.cad.files]
    listing.findings += [
        Finding("warning", IDLE_EXCLUDE, pattern, "is under ingest.exclude, but matches no file")
        for pattern in _idle(exclude, paths)
    ]
    return listing


def _idle(patterns: Sequence[str], paths: list[str]) -> list[str]:
    """The patterns that match no file, and so are probably misspelt."""
    named = {*paths, *(path.rpartition("/")[0] for path in paths)} if patterns else ()
    return [p for p in patterns if p not in named and not any(map(_matcher([p]), named))]


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path is named by a pattern, matches it as a glob, or lies in a folder that does."""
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
