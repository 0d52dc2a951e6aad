"""Access to DVC's cache and hashes. Only `fetch` contacts a remote."""

import json
import logging
import os
from collections.abc import Collection, Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.fs import GitFileSystem, localfs
from dvc.repo import Repo
from dvc.scm import resolve_rev
from dvc_data.hashfile.build import build
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.tree import Tree

from aoi.pipeline.system.errors import InputError

FileHashes = dict[str, str]  # a version of a folder: each file's md5, by its path in the folder


class DvcStore:
    """The DVC repository that holds the folder `root`."""

    def __init__(self, root: Path) -> None:
        try:
            self._repo = Repo(str(root))
        except DvcException as error:
            raise InputError(f"DVC cannot open this project: {error}") from None

    def cached(self, md5: str) -> Path | None:
        """The file with this content in the local cache, if there is one."""
        path = Path(self._repo.cache.local.oid_to_path(md5))
        return path if path.is_file() else None

    def listing(self, md5: str) -> FileHashes | None:
        """The md5 by path of a version of a folder, if the cache knows that version."""
        path = self.cached(md5)
        if path is None:
            return None
        return dict(json.loads(path.read_bytes(), object_hook=itemgetter("relpath", "md5")))

    def add_listing(self, listing: FileHashes) -> str:
        """Put a new version of a folder into the cache, and return its md5."""
        tree = Tree.from_list([{"relpath": path, "md5": md5} for path, md5 in listing.items()])
        tree.digest()
        self._repo.cache.local.add(tree.path, tree.fs, tree.oid)
        return str(tree.oid)

    def fetch(self, hashes: Iterable[str], remote: str | None) -> None:
        """Download what the cache lacks of `hashes`, from the default remote unless one is named.

        Raises InputError if the remote cannot be reached, or lacks one of them.
        """
        missing = {md5 for md5 in hashes if not self.cached(md5)}
        if not missing:
            return
        logging.getLogger("dvc").setLevel(logging.CRITICAL)
        try:
            self._repo.cloud.pull([HashInfo("md5", md5) for md5 in missing], remote=remote)
        except Exception as error:  # each kind of remote has errors of its own
            raise InputError(f"the DVC remote cannot be read: {error}") from None
        if not all(map(self.cached, missing)):
            raise InputError("the DVC remote cannot be reached, or the files have not been pushed")

    def checkout(self, targets: Collection[str]) -> None:
        """Run `dvc checkout` for stages or .dvc files. Raises InputError if that fails."""
        logging.getLogger("dvc").setLevel(logging.CRITICAL)
        try:
            self._repo.checkout(list(targets))
        except DvcException as error:
            raise InputError(str(error)) from None

    def remove_unused(self, folders: Iterable[Path]) -> None:
        """Delete DVC's unmodified checkouts in `folders` that no stage or .dvc file names now."""
        repo, within = self._repo, tuple(f"{folder.resolve()}{os.sep}" for folder in folders)
        try:
            used = [output.fspath for output in repo.index.outs]
        except DvcException as error:
            raise InputError(str(error)) from None
        unused = repo.state.get_unused_links(used, localfs)
        ours = [path for path in unused if os.path.join(repo.root_dir, path).startswith(within)]
        repo.state.remove_links(ours, localfs)

    def versioned_files(self, folder: Path) -> set[str]:
        """The files of a folder that DVC sees, which are those that .dvcignore does not match."""
        top = str(folder.resolve())
        found = self._repo.dvcignore.find(localfs, top)
        return {path[len(top) + 1 :].replace(os.sep, "/") for path in found}

    def folder(self, path: Path) -> tuple[str | None, FileHashes]:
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
