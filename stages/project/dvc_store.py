"""Read-only access to DVC's local cache and hashes. It never contacts a remote."""

from pathlib import Path

from dvc.exceptions import DvcException
from dvc.fs import localfs
from dvc.repo import Repo
from dvc.scm import resolve_rev
from dvc_data.hashfile.build import build

from pipeline.errors import InputError


class DvcStore:
    def __init__(self, root: Path) -> None:
        try:
            self._repo = Repo(str(root))
        except DvcException as error:
            raise InputError(f"DVC cannot open this project: {error}") from None

    def cached(self, md5: str) -> Path | None:
        path = Path(self._repo.cache.local.oid_to_path(md5))
        return path if path.is_file() else None

    def resolve(self, revision: str) -> str:
        """The commit of a branch, tag, hash or experiment name."""
        try:
            return resolve_rev(self._repo.scm, revision)
        except (DvcException, ValueError):
            raise InputError(f"{revision!r} is no commit, branch, tag or experiment") from None

    def hash_of(self, path: Path, commit: str | None = None) -> str | None:
        """DVC's md5 of a file or folder, in the workspace or as git has it. None if absent."""
        if commit:
            from dvc.fs import GitFileSystem

            fs, ignore = GitFileSystem(scm=self._repo.scm, rev=commit), None
            place = (
                "/" + path.resolve().relative_to(Path(self._repo.scm.root_dir).resolve()).as_posix()
            )
        else:
            fs, ignore, place = localfs, self._repo.dvcignore, str(path.resolve())
        if not fs.exists(place):
            return None
        *_, built = build(self._repo.cache.local, place, fs, "md5", dry_run=True, ignore=ignore)
        return built.hash_info.value
