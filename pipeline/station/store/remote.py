"""Reads a running station's store over HTTP, since SQLite's log does not work across a share."""

import http.client
import json
import os
import shutil
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

from aoi.pipeline.station.settings import TOKEN_VARIABLE
from aoi.pipeline.station.store.export import Rows
from aoi.pipeline.station.store.verdicts import Record
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

_TIMEOUT = 60  # seconds


def is_url(source: str) -> bool:
    """Whether a store is named by its station's address, and not by its folder."""
    return source.lower().startswith(("http://", "https://"))


class RemoteStore:
    """The station at `url`. Its methods raise InputError if it does not answer, or refuses."""

    def __init__(self, url: str) -> None:
        self._url, self._members = url.rstrip("/"), dict[Path, list[tuple[str, Path]]]()
        # A station is on the plant's own network, and its token is not for a proxy.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def part_pages(self, filters: Mapping[str, str | None]) -> Iterator[Rows]:
        """As `history.part_pages`, for the filters as they were typed."""
        with self._get(
            f"history.jsonl?{urlencode({k: v for k, v in filters.items() if v})}"
        ) as file:
            for page in map(json.loads, file):
                if not page:
                    return
                yield page
        raise InputError(f"{self._url} stopped before it had sent all")

    def changes(self) -> Any:
        """As `history.find_changes`."""
        with self._get("changes") as file:
            return json.load(file)

    def kept_records(self, folder: Path) -> list[Record]:
        """As `verdicts.kept_records`, with paths in `folder`. `fetch` brings their files."""
        with self._get("kept") as file:
            listed = json.load(file)
        records = []
        for each in listed:
            names = each.pop("files")
            paths = {
                key: each[key] and self._place(folder, each[key]) for key in ("picture", "template")
            }
            records.append(
                Record(**each | paths | {"taken": datetime.fromisoformat(each["taken"])})
            )
            if paths["picture"]:
                self._members[paths["picture"]] = [(n, self._place(folder, n)) for n in names]
        return records

    def fetch(self, picture: Path) -> None:
        """Download a record's picture and its template."""
        for name, path in self._members[picture]:
            if not path.exists():
                with (
                    files.atomic(path) as scratch,
                    scratch.open("wb") as copy,
                    self._get(f"kept/{quote(name)}") as file,
                ):
                    shutil.copyfileobj(file, copy)

    def _place(self, folder: Path, name: str) -> Path:
        path = folder.joinpath(*PurePosixPath(name).parts)
        if not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{self._url} names a file outside its store: {name}")
        return path

    @contextmanager
    def _get(self, route: str) -> Iterator[BinaryIO]:
        try:
            request = urllib.request.Request(f"{self._url}/{route}")
            if token := os.environ.get(TOKEN_VARIABLE, "").strip():
                request.add_unredirected_header("Authorization", f"Bearer {token}")
            with self._opener.open(request, timeout=_TIMEOUT) as answer:
                yield answer
        except urllib.error.HTTPError as error:
            advice = f"; set {TOKEN_VARIABLE} to the station's token" if error.code == 401 else ""
            raise InputError(f"{self._url} answers {error.code} {error.reason}{advice}") from None
        except (urllib.error.URLError, ConnectionError, TimeoutError) as error:
            cause = getattr(error, "reason", error)
            raise InputError(f"{self._url} does not answer: {cause}") from None
        except (http.client.HTTPException, ValueError):
            raise InputError(f"{self._url} does not answer as a station does") from None
