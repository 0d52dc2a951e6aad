"""Atomic writes, text files, content hashes and directory listings."""

import glob
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aoi.pipeline.system.errors import InputError

UNFINISHED = ".unfinished"
UNFINISHED_FOLDER = ".aoi-unfinished"  # ends the name of a folder that `new_folder` is filling
_DIGITS = 32  # hexadecimal digits kept of a SHA-256 hash


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex}{UNFINISHED}")
    try:
        yield scratch
        if scratch.is_dir() and path.is_dir():
            shutil.rmtree(path)
        os.replace(scratch, path)
    except OSError as error:
        if error.errno is None or (error.filename and scratch.name not in str(error.filename)):
            raise
        # The scratch name would mean nothing to the user, and a failed write gives no name at all.
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
    finally:
        remove(scratch)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder, and move its contents into `path` on success.

    `path` must be new or empty, and may be a link or a mount point. The scratch folder is on the
    same disk, and visible. If the process is killed, the next call for `path` deletes it.
    """
    from filelock import FileLock, Timeout

    target = path.resolve()
    work = (target if target.is_dir() else target.parent) / f"{target.name[:50]}{UNFINISHED_FOLDER}"
    if target.exists() and (
        not target.is_dir() or {*os.listdir(target)} - {work.name, "lost+found"}
    ):
        raise InputError(f"{path} already exists; name a new or empty folder")
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"another command is writing {path}; wait for it to end") from None
    scratch = work / "files"
    try:
        with lock:
            for leftover in (scratch, *leftovers(target.with_name(glob.escape(target.name)))):
                remove(leftover)
            scratch.mkdir()
            yield scratch
            target.mkdir(exist_ok=True)
            for entry in sorted(scratch.iterdir()):
                entry.rename(target / entry.name)
    finally:
        remove(work)


def leftovers(path: Path) -> list[Path]:
    """The temporary files that a killed `atomic` left beside `path`, whose name may be a glob."""
    return list(path.parent.glob(f".{path.name[:50]}.*{UNFINISHED}"))


def remove(path: Path) -> None:
    """Delete a file, a folder or a link, if it exists. What a link points to stays."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. Line ends are not translated."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def read_for_editing(path: Path) -> str:
    """Read a user's text file so that `write_edited` restores its bytes. "" if it is absent."""
    return path.read_bytes().decode("utf-8", "surrogateescape") if path.exists() else ""


def write_edited(path: Path, text: str) -> None:
    """Write a user's text file atomically. A link stays a link, and the permissions are kept."""
    target = path.resolve()
    with atomic(target) as scratch:
        scratch.write_bytes(text.encode("utf-8", "surrogateescape"))
        if target.exists():
            shutil.copymode(target, scratch)


def add_lines(path: Path, lines: Iterable[str]) -> None:
    """Append each of `lines` that a text file lacks, with the file's own line ends."""
    text = read_for_editing(path)
    if new := [line for line in lines if line not in text.splitlines()]:
        end = "\r\n" if "\r\n" in text else "\n"
        if text and not text.endswith("\n"):
            text += end
        write_edited(path, text + "".join(line + end for line in new))


def write_json(path: Path, value: object) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_text(path: str | Path) -> str:
    """Read UTF-8 text. The InputError gives only the cause; the caller names the file.

    Line ends become line feeds, except in CSV, where they may be part of a quoted cell.
    """
    newline = "" if str(path).lower().endswith((".csv", ".tsv")) else None
    try:
        with open(path, encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def hash_file(path: str | Path) -> str:
    """The shortened SHA-256 of a file's content."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def hash_bytes(data: bytes | memoryview) -> str:
    """The shortened SHA-256 of `data`."""
    return hashlib.sha256(data).hexdigest()[:_DIGITS]


def hash_values(*values: object) -> str:
    """The shortened SHA-256 of `values` written as JSON. The order of keys does not count."""
    return hash_bytes(_as_json(values).encode())


def hash_each(firsts: Iterable[str], *rest: object) -> list[str]:
    """`hash_values(first, *rest)` for each of `firsts`, but faster: `rest` is serialised once."""
    tail = _as_json((None, *rest)).removeprefix("[null")
    return [hash_bytes(f"[{json.dumps(first)}{tail}".encode()) for first in firsts]


def _as_json(values: object) -> str:
    return json.dumps(values, sort_keys=True, default=str)


def stamp(path: str | Path) -> list[int]:
    """A file's size, modification time and change time, which differ after any rewrite."""
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def walk(root: Path) -> list[str]:
    """Every file under `root`, sorted, as paths within it with forward slashes."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    found: list[str] = []
    for folder, folders, names in os.walk(root, onerror=refuse):
        folders[:] = [name for name in folders if name not in (".git", ".dvc")]
        prefix = os.path.relpath(folder, root).replace(os.sep, "/") + "/"
        # A link to a folder is listed as a file, so that it is reported and not passed over.
        names += [name for name in folders if os.path.islink(os.path.join(folder, name))]
        found += (prefix.removeprefix("./") + name for name in names)
    return sorted(found)
