"""Works out which files `aoi add` would copy from a folder, a zip or one file, and where to."""

import filecmp
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from aoi.pipeline import files
from aoi.pipeline.catalog import archives
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, check_name, is_stray, unpacked_folders
from aoi.pipeline.errors import Finding, InputError, raise_errors

NOTHING_ADDED = "Nothing was added."
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_MAX_NAME_BYTES = 255


def new_files(source: Path, raw: Path, into: str, scratch: Path) -> dict[str, Path]:
    """For each path that the raw folder would gain, the file to copy there.

    Zips of images or labels are unpacked into `scratch`. Raises InputError if any file could not
    be copied, or would replace another content.
    """
    folder = PurePosixPath(into.replace("\\", "/"))
    if folder.is_absolute() or ".." in folder.parts or check_name(into):
        raise InputError(f"--into {into!r} must be a folder within the dataset")
    target = raw / folder
    if source.resolve() != target.resolve() and target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds the project itself; name the folder with the images")
    unpacker = archives.Unpacker(scratch)
    found = _unpack_exports(_files_of(source, unpacker), source, unpacker)
    present = {path for path in found if os.path.lexists(target / path)}
    clashes = [
        Finding("error", "copy", path, f"is in {target} already, with other content")
        for path in present
        if not _is_same(found[path], target / path)
    ]
    name = source.resolve().name if source.is_dir() else source.stem
    raise_errors(clashes, source, f"{NOTHING_ADDED} To keep both, add `--into {name}`.")
    new = {str(folder / path): file for path, file in found.items() if path not in present}
    blocked = [
        Finding("error", "copy", above, f"would be both a folder and a file in {raw}")
        for above in {str(above) for path in new for above in PurePosixPath(path).parents}
        if above in new or (raw / above).is_file()
    ]
    raise_errors(blocked, source, NOTHING_ADDED)
    return new


class View(NamedTuple):
    """A folder that looks like a raw one. Some of its `paths` lead through links to folders."""

    folder: Path
    paths: list[str]


def link_together(raw: Path, new: Mapping[str, Path], scratch: Path) -> View:
    """`raw` with the `new` files in it: the folder `scratch`, filled with links.

    A folder that gains nothing is linked whole, so that the work grows only with what is new.
    """
    present = files.walk(raw) if raw.is_dir() else []
    if raw.is_dir() and not new:
        return View(raw, present)
    links = {path: file.absolute() for path, file in new.items()}
    changed = {above for path in set(map(posixpath.dirname, new)) for above in _with_parents(path)}
    for folder in changed | {"."}:
        (scratch / folder).mkdir(parents=True, exist_ok=True)
        for entry in (raw / folder).iterdir() if (raw / folder).is_dir() else ():
            if (path := entry.relative_to(raw).as_posix()) not in changed:
                links[path] = entry.absolute()
    for path, target in links.items():
        os.symlink(target, f"{scratch}/{path}", target.is_dir())
    return View(scratch, sorted([*present, *new]))


def _with_parents(folder: str) -> list[str]:
    return [str(each) for each in (PurePosixPath(folder), *PurePosixPath(folder).parents)]


def _files_of(source: Path, unpacker: archives.Unpacker) -> dict[str, Path]:
    """The files that `source` is or holds, by their paths within it."""
    if source.is_dir():
        return {path: source / path for path in files.walk(source) if not is_stray(path)}
    try:
        if source.suffix.lower() in _OTHER_ARCHIVES:
            raise InputError("is no zip; unpack it, and add the folder")
        if is_stray(source.name):
            raise InputError("is hidden, or a file that a program leaves behind")
        is_zip = source.suffix.lower() == ".zip"
        if is_zip and (archives.is_export(source) or archives.holds_only_zips(source)):
            return unpacker.unpack(source)
    except InputError as error:
        raise InputError(f"{source} {error}") from None
    return {source.name: source}


def _unpack_exports(
    found: dict[str, Path], source: Path, unpacker: archives.Unpacker
) -> dict[str, Path]:
    """`found`, with a folder in the place of each zip of images or labels."""
    unpacked: dict[str, Path] = {}
    problems = []
    for path, file in found.items():
        own = {path: file}
        try:
            if misnamed := check_name(path):
                problems.append(misnamed)
            elif not file.is_file():
                raise InputError("is a link to a folder or to nothing; put the files there")
            elif path.lower().endswith(".zip") and archives.is_export(file):
                members = unpacker.unpack(file)
                with_images, without = unpacked_folders(path)
                has_images = any(name.lower().endswith(IMAGE_SUFFIXES) for name in members)
                own = {
                    f"{with_images if has_images else without}/{n}": m for n, m in members.items()
                }
            for name, member in own.items():
                if any(len(os.fsencode(part)) > _MAX_NAME_BYTES for part in name.split("/")):
                    raise InputError(f"holds a name of over {_MAX_NAME_BYTES} bytes")
                if not _is_same(unpacked.setdefault(name, member), member):
                    raise InputError(f"and a zip beside it both give {name}, with other content")
        except InputError as error:
            problems.append(Finding.of_error("copy", path, error))
    raise_errors(problems, source, NOTHING_ADDED)
    return unpacked


def _is_same(ours: Path, theirs: Path) -> bool:
    return ours == theirs or (
        theirs.is_file() and (ours.samefile(theirs) or filecmp.cmp(ours, theirs, shallow=False))
    )
