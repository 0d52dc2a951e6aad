"""Writing files whole or not at all, and naming things by their content."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aoi.pipeline.errors import InputError

UNFINISHED = ".unfinished"
_DIGITS = 32


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block ends well."""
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


def leftovers(path: Path) -> list[Path]:
    """The scratch that a killed `atomic` left beside `path`, whose name may be a glob."""
    return list(path.parent.glob(f".{path.name[:50]}.*{UNFINISHED}"))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_text(path: str | Path) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def hash_file(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def hash_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGITS]


def hash_values(*values: object) -> str:
    return hash_bytes(json.dumps(values, sort_keys=True, default=str).encode())


def stamp(path: str | Path) -> list[int]:
    """Changes whenever the file is rewritten, even by a copy that keeps its size and date."""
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
