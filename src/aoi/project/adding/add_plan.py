"""Works out which files `aoi add` would copy from a folder, a zip or one file, and where to."""

import filecmp
import os
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from aoi.pipeline.catalog import archives
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, check_name, is_stray, unpacked_folders
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError, raise_errors

NOTHING_ADDED = "Nothing was added."
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_MAX_NAME_BYTES = 255


def new_files(source: Path, raw: Path, into: str, scratch: Path) -> dict[str, str]:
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
    present = {path for path in found if os.path.lexists(f"{target}/{path}")}
    clashes = [
        Finding("error", "copy", path, f"is in {target} already, with other content")
        for path in present
        if not is_same(found[path], f"{target}/{path}")
    ]
    name = source.resolve().name if source.is_dir() else source.stem
    raise_errors(clashes, source, f"{NOTHING_ADDED} To keep both, add `--into {name}`.")
    prefix = f"{folder}/".removeprefix("./")
    new = {prefix + path: file for path, file in found.items() if path not in present}
    blocked = [
        Finding("error", "copy", above, f"would be both a folder and a file in {raw}")
        for above in _folders_of(new)
        if above in new or (raw / above).is_file()
    ]
    raise_errors(blocked, source, NOTHING_ADDED)
    return new


class LinkedFolder(NamedTuple):
    """A preview of a raw folder, made of symlinks. `paths` lists all of its files."""

    folder: Path
    paths: list[str]


def link_together(raw: Path, new: Mapping[str, str], scratch: Path) -> LinkedFolder:
    """`raw` with the `new` files in it: the folder `scratch`, filled with links.

    A folder that gains nothing is linked whole, so that the work grows only with what is new.
    """
    present = files.walk(raw) if raw.is_dir() else []
    if raw.is_dir() and not new:
        return LinkedFolder(raw, present)
    changed = _folders_of(new)
    for folder in changed | {"."}:
        (scratch / folder).mkdir(parents=True, exist_ok=True)
        for entry in (raw / folder).iterdir() if (raw / folder).is_dir() else ():
            if (path := entry.relative_to(raw).as_posix()) not in changed:
                os.symlink(entry.absolute(), scratch / path, entry.is_dir())
    for path, file in new.items():
        os.symlink(os.path.join(os.getcwd(), file), f"{scratch}/{path}")
    return LinkedFolder(scratch, sorted([*present, *new]))


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of `paths`, at any depth."""
    folders = map(PurePosixPath, set(map(posixpath.dirname, paths)))
    return {str(each) for folder in folders for each in (folder, *folder.parents)}


def _files_of(source: Path, unpacker: archives.Unpacker) -> dict[str, str]:
    """The files that `source` is or holds, by their paths within it."""
    if source.is_dir():
        return {path: f"{source}/{path}" for path in files.walk(source) if not is_stray(path)}
    try:
        if source.suffix.lower() in _OTHER_ARCHIVES:
            raise InputError("is no zip; unpack it, and add the folder")
        if is_stray(source.name):
            raise InputError("is hidden, or a file that a program leaves behind")
        is_zip = source.suffix.lower() == ".zip"
        if is_zip and (archives.is_export(source) or archives.holds_only_zips(source)):
            return _unpack(unpacker, source)
    except InputError as error:
        raise InputError(f"{source} {error}") from None
    return {source.name: str(source)}


def _unpack_exports(
    found: dict[str, str], source: Path, unpacker: archives.Unpacker
) -> dict[str, str]:
    """`found`, with a folder in the place of each zip of images or labels."""
    unpacked: dict[str, str] = {}
    problems = []
    for path, file in found.items():
        contained = {path: file}
        try:
            if misnamed := check_name(path):
                problems.append(misnamed)
            elif not os.path.isfile(file):
                raise InputError("is a link to a folder or to nothing; put the files there")
            elif path.lower().endswith(".zip") and archives.is_export(Path(file)):
                members = _unpack(unpacker, Path(file))
                with_images, without = unpacked_folders(path)
                has_images = any(name.lower().endswith(IMAGE_SUFFIXES) for name in members)
                contained = {
                    f"{with_images if has_images else without}/{n}": m for n, m in members.items()
                }
            for name, member in contained.items():
                if any(len(os.fsencode(part)) > _MAX_NAME_BYTES for part in name.split("/")):
                    raise InputError(f"holds a name of over {_MAX_NAME_BYTES} bytes")
                if not is_same(unpacked.setdefault(name, member), member):
                    raise InputError(f"and a zip beside it both give {name}, with other content")
        except InputError as error:
            problems.append(Finding.of_error("copy", path, error))
    raise_errors(problems, source, NOTHING_ADDED)
    return unpacked


def _unpack(unpacker: archives.Unpacker, archive: Path) -> dict[str, str]:
    return {name: str(file) for name, file in unpacker.unpack(archive).items()}


def is_same(ours: str, theirs: str) -> bool:
    """Whether the file `theirs` exists, and has the content of `ours`."""
    return ours == theirs or (
        os.path.isfile(theirs)
        and (os.path.samefile(ours, theirs) or filecmp.cmp(ours, theirs, shallow=False))
    )
