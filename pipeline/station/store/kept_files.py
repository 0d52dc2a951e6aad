"""The files of a verdict store: pictures as the camera wrote them, and each template once."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from aoi.pipeline.catalog.cad_package import hash_template, member_files
from aoi.pipeline.station.frames import Snapshot
from aoi.pipeline.system import files

_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"II": ".tif", b"MM": ".tif", b"BM": ".bmp"}
_CACHED_HASHES = 256
RECOVERED = "recovered"  # a folder of the store


class KeptFiles:
    """Files are named by their path within `folder`.

    `in_use` has the picture and the template of each stored verdict, and `last` is the number of
    the last one. A later picture has lost its verdict, and is moved to RECOVERED, with the unused
    templates. Any other file is what a killed process left, and is deleted.
    """

    def __init__(self, folder: Path, in_use: Iterable[tuple[str, str | None]], last: int) -> None:
        self._folder, self._template_sizes = folder, dict[str, int]()
        pictures = set()
        for picture, template in in_use:
            pictures.add(picture)
            if template and template not in self._template_sizes:
                self._template_sizes[template] = _size_of((folder / template).parent)
        wanted = pictures | {name.rpartition("/")[0] for name in self._template_sizes}
        self.recovered: list[int] = []  # the numbers of the parts
        for path in _unwanted(folder, "pictures", wanted):
            if (part := path.stem.partition("-")[0]).isdecimal() and int(part) > last:
                self.recovered.append(int(part))
                (folder / RECOVERED).mkdir(exist_ok=True)
                path.replace(folder / RECOVERED / path.name)
            else:
                files.remove(path)
        for path in _unwanted(folder, "templates", wanted):
            if self.recovered and not (folder / RECOVERED / path.name).exists():
                path.rename(folder / RECOVERED / path.name)
            files.remove(path)

    @property
    def template_bytes(self) -> int:
        """The size of all templates together."""
        return sum(self._template_sizes.values())

    def add_picture(self, part: int, nth: int, snapshot: Snapshot) -> str:
        """Keep a copy of a part's frame, with the extension that its content calls for."""
        with open(snapshot.path, "rb") as file:
            suffix = _SUFFIXES.get(file.read(2), ".bin")
        name = f"pictures/{part}-{nth}{suffix}" if nth else f"pictures/{part}{suffix}"
        with files.atomic(self._folder / name) as scratch:
            shutil.copyfile(snapshot.path, scratch)
        return name

    def add_template(self, template: Path) -> str:
        """Keep a copy of a template's file or folder, unless it is kept already."""
        template = Path(os.path.abspath(template))
        members = member_files(template)
        digest = _hash_of(template, tuple(tuple(files.stamp(member)) for member in members))
        name = f"templates/{files.hash_values(digest, template.name)}/{template.name}"
        if name not in self._template_sizes:
            copy_template(template, (self._folder / name).parent)
            self._template_sizes[name] = _size_of((self._folder / name).parent)
        return name

    def remove(self, picture: str, template: str | None) -> None:
        """Delete a picture, and a template that no other needs."""
        with suppress(OSError):  # Windows keeps a file that is open; the next start deletes it
            (self._folder / picture).unlink()
        if template:
            self._template_sizes.pop(template, None)
            with suppress(OSError):
                files.remove((self._folder / template).parent)


def copy_template(template: Path, folder: Path) -> None:
    """Copy a template's file or folder into `folder`. A Gerber layer takes its drills along."""
    for member in member_files(template):
        with files.atomic(folder / member.relative_to(template.parent)) as scratch:
            shutil.copyfile(member, scratch)


def _unwanted(folder: Path, kind: str, wanted: set[str]) -> list[Path]:
    (folder / kind).mkdir(exist_ok=True)
    return [path for path in (folder / kind).iterdir() if f"{kind}/{path.name}" not in wanted]


@lru_cache(_CACHED_HASHES)
def _hash_of(template: Path, _stamps: object) -> str:
    return hash_template(template)


def _size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))
