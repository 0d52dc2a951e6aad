"""Read-only access to DVC's local cache and hashes. It never contacts a remote."""

import json
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.fs import GitFileSystem, localfs
from dvc.repo import Repo
from dvc.scm import resolve_rev
from dvc_data.hashfile.build import build

from aoi.pipeline.errors import InputError


class DvcStore:
    def __init__(self, root: Path) -> None:
        try:
            self._repo = Repo(str(root))
        except DvcException as error:
            raise InputError(f"DVC cannot open this project: {error}") from None

    def cached(self, md5: str) -> Path | None:
        path = Path(self._repo.cache.local.oid_to_path(md5))
        return path if path.is_file() else None

    def listing(self, md5: str) -> dict[str, str] | None:
        """The md5 by path of a version of a folder, if the cache knows that version."""
        path = self.cached(md5)
        return (
            None
            if path is None
            else {entry["relpath"]: entry["md5"] for entry in json.loads(path.read_bytes())}
        )

    def folder(self, path: Path) -> tuple[str | None, dict[str, str]]:
        """The md5 of a folder of the workspace, and its listing."""
        tree = self._build(path, None)
        if tree is None:
            return None, {}
        return tree.hash_info.value, {entry["relpath"]: entry["md5"] for entry in tree.as_list()}

    def resolve(self, revision: str) -> str:
        """The commit of a branch, tag, hash or experiment name."""
        try:
            return resolve_rev(self._repo.scm, revision)
        except (DvcException, ValueError):
            raise InputError(f"{revision!r} is no commit, branch, tag or experiment") from None

    def hash_of(self, path: Path, commit: str | None = None) -> str | None:
        """DVC's md5 of a file or folder, in the workspace or as git has it. None if absent."""
        built = self._build(path, commit)
        return None if built is None else built.hash_info.value

    def _build(self, path: Path, commit: str | None) -> Any:
        if commit:
            fs, ignore = GitFileSystem(scm=self._repo.scm, rev=commit), None
            place = (
                "/" + path.resolve().relative_to(Path(self._repo.scm.root_dir).resolve()).as_posix()
            )
        else:
            fs, ignore, place = localfs, self._repo.dvcignore, str(path.resolve())
        if not fs.exists(place):
            return None
        return build(self._repo.cache.local, place, fs, "md5", dry_run=True, ignore=ignore)[-1]
