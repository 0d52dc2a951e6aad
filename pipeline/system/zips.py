"""Opens a zip and lists its files, with a plain cause for each way in which that can fail."""

import errno
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from aoi.pipeline.system.errors import InputError

UNPACK_IT = "unpack it yourself, and give the folder"
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)


@contextmanager
def open_zip(archive: Path | IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Open a zip. Corrupt data, even if read later in the block, raises InputError.

    The message gives only the cause; the caller names the file.
    """
    try:
        with zipfile.ZipFile(archive) as opened:
            yield opened
    except (*_DAMAGE, OSError) as error:
        # A seek to a damaged offset gives EINVAL.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        raise InputError("is a truncated or damaged zip") from None


def member_name(entry: zipfile.ZipInfo) -> str:
    """An entry's path, with forward slashes. Bytes that are not UTF-8 become surrogates."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:  # macOS and Linux write UTF-8 and do not say so
        name = name.encode("cp437").decode(errors="surrogateescape")
    return name.replace("\\", "/")


def check_readable(entry: zipfile.ZipInfo) -> None:
    """Raise InputError if the entry is encrypted, or cannot be unpacked in bounded memory."""
    if entry.flag_bits & _ENCRYPTED_FLAG:
        raise InputError(f"needs a password; {UNPACK_IT}")
    # The other methods unpack a whole block at once, however large it is.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"is compressed by another method than Deflate; {UNPACK_IT}")
