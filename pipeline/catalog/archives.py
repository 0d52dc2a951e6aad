"""Unpacks the zip in which a tool delivers its export, within limits."""

import re
import shutil
import stat
import zipfile
from pathlib import Path, PurePosixPath

from aoi.pipeline.catalog.cad_package import is_gerber_name
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, MAX_FILES, check_name, is_stray
from aoi.pipeline.images.header import starts_like_an_image
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.zips import UNPACK_IT, check_readable, member_name, open_zip

MAX_BYTES = 20 * 10**9  # unpacked, of all the zips of one `aoi add` together
# Against zip bombs: beyond FREE_BYTES, the compression ratio may be at most MAX_GROWTH.
FREE_BYTES, MAX_GROWTH = 200 * 10**6, 300
_LABEL_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".tsv")
_MANY_IMAGES = 2000  # from which a zip is checked for a real image before it is unpacked
_MOST_PREVIEWS = 2  # images that a board maker's zip may hold beside its Gerber files


class Unpacker:
    """Unpacks zips into a scratch folder. The limits hold for all of them together."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._bytes = self._files = 0
        self._packed_bytes = 0

    def unpack(self, archive: Path) -> dict[str, Path]:
        """Unpack a zip, skipping stray files. Returns each unpacked file by its path in the zip.

        The files get numbers for names, so no path in a zip can reach outside the scratch folder.
        Raises InputError with the cause; the caller names the zip.
        """
        with open_zip(archive) as opened:
            entries = _entries(opened)
            self._check_size(archive, list(entries.values()))
            _check_holds_an_image(opened, entries)
            unpacked = {}
            for name, entry in entries.items():
                self._files += 1
                unpacked[name] = self._scratch / str(self._files)
                # `zipfile` gives no more bytes than an entry's stated size.
                with opened.open(entry) as source, open(unpacked[name], "wb") as target:
                    shutil.copyfileobj(source, target)
        return unpacked

    def _check_size(self, archive: Path, entries: list[zipfile.ZipInfo]) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        size = sum(entry.file_size for entry in entries)
        self._bytes += size
        if archive.parent != self._scratch:  # a zip within a zip has been counted
            self._packed_bytes += archive.stat().st_size
        limit = min(MAX_BYTES, max(FREE_BYTES, MAX_GROWTH * self._packed_bytes))
        if self._bytes > limit:
            raise InputError(
                f"would unpack to {self._bytes / 1e6:,.0f} MB, and the limit for a zip of its size "
                f"is {limit / 1e6:,.0f} MB; if that is right, {UNPACK_IT}"
            )
        if self._files + len(entries) > MAX_FILES:
            raise InputError(f"holds over {MAX_FILES:,} files, which is the limit")
        if size > shutil.disk_usage(self._scratch).free:
            raise InputError(f"would unpack to {size / 1e6:,.0f} MB, and the disk has less room")


def is_export(archive: Path) -> bool:
    """Whether a zip holds images or labels, and is not a design's Gerber files."""
    with open_zip(archive) as opened:
        names = [name.lower() for name in opened.namelist() if not is_stray(name)]
    images = sum(name.endswith(IMAGE_SUFFIXES) for name in names)
    if any(is_gerber_name(name) or name.endswith(".zip") for name in names):
        return images > _MOST_PREVIEWS
    return bool(images) or any(name.endswith(_LABEL_SUFFIXES) for name in names)


def holds_only_zips(archive: Path) -> bool:
    """Whether a zip merely bundles other zips."""
    with open_zip(archive) as opened:
        names = [name for name in opened.namelist() if not (is_stray(name) or name.endswith("/"))]
    return all(name.lower().endswith(".zip") for name in names)


def _check_holds_an_image(opened: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo]) -> None:
    """Raise InputError if many files are named as images, and not one of them is."""
    images = [entry for name, entry in entries.items() if name.lower().endswith(IMAGE_SUFFIXES)]
    if len(images) < _MANY_IMAGES:
        return
    for entry in images:
        if entry.file_size:
            with opened.open(entry) as file:
                if starts_like_an_image(file.read(2)):
                    return
    raise InputError(
        f"holds {len(images):,} files named as images, such as {member_name(images[0])}, and each "
        "is empty or no TIFF, PNG, BMP or JPEG"
    )


def _entries(opened: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The files of a zip by their paths. Raises InputError at one that cannot be unpacked."""
    entries: dict[str, zipfile.ZipInfo] = {}
    for entry in opened.infolist():
        name = member_name(entry)
        parts = PurePosixPath(name).parts
        if misnamed := check_name(name):
            raise InputError(f"holds {misnamed.file}, whose name is not UTF-8; {UNPACK_IT}")
        if ".." in parts or re.match(r"/|[a-zA-Z]:", name):
            raise InputError(f"holds {name}, a path that leads out of the zip")
        if name.endswith("/") or not parts or is_stray(name := "/".join(parts)):
            continue
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(f"holds {name}, which is a link and no file")
        check_readable(entry)
        if entries.setdefault(name, entry).CRC != entry.CRC:
            raise InputError(f"holds two different files named {name}")
    return entries
