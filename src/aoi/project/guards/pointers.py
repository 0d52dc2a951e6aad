"""A dataset's pointer: the file data/raw/NAME.dvc, which names one version of the raw folder.

A version is DVC's md5 of the folder's listing. Git holds the pointer, and DVC's cache the rest.
"""

from pathlib import Path

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import git, params_file
from aoi.project.dataset import Dataset

INDEX = ""  # as a revision, git's index


def version_in(text: str | None) -> str | None:
    """The version that a pointer's text names. None if it is damaged, or not of a folder."""
    try:
        (output,) = params_file.parse(text or "")["outs"]
        return str(output["md5"]) if output["md5"].endswith(".dir") else None
    except (InputError, KeyError, TypeError, ValueError, AttributeError):
        return None


def text_at(pointer: Path, revision: str) -> str | None:
    """The pointer as git has it at a revision. `:1` to `:3` name the sides of a conflict."""
    return git.ask(pointer.parent, "show", f"{revision}:./{pointer.name}")


def version_at(pointer: Path, revision: str) -> str | None:
    """The version that the pointer names at a git revision, if it names one."""
    return version_in(text_at(pointer, revision))


def version_on_disk(pointer: Path) -> str | None:
    """The version that the pointer names in the workspace, if it names one."""
    return version_in(files.read_for_editing(pointer))


def is_unmerged(pointer: Path) -> bool:
    """Whether git lists the pointer as a conflict, or it still holds conflict markers."""
    in_conflict = git.paths(pointer.parent, "--unmerged", "--", pointer.name)
    return bool(in_conflict) or "<<<<<<<" in files.read_for_editing(pointer)


def was_committed(pointer: Path, version: str, *revisions: str) -> bool:
    """Whether the pointer named `version` in the history of `revisions`."""
    search = "log", "-1", "-m", "--no-patch", "--format=%H", f"-S{version}"
    return bool(git.ask(pointer.parent, *search, *revisions, "--", pointer.name))


def record_folder(dataset: Dataset) -> None:
    """Run `dvc add` on the raw folder. If that fails, the pointer is restored from a backup.

    DVC empties the pointer before it writes it, so a full disk would leave it empty.
    """
    pointer, existed = dataset.pointer, dataset.pointer.exists()
    backup = _backup_of(pointer)
    try:
        backup.write_bytes(pointer.read_bytes() if existed else b"")
        try:
            git.dvc(dataset.root, "add", dataset.raw.relative_to(dataset.root).as_posix())
        except (InputError, KeyboardInterrupt):
            if not existed:
                pointer.unlink(missing_ok=True)
            # Restore it only if changed: `raw_guard` takes a rewritten pointer for a checkout.
            elif files.read_for_editing(pointer) != files.read_for_editing(backup):
                backup.replace(pointer)  # a rename needs no disk space
            raise
    finally:
        backup.unlink(missing_ok=True)


def is_unfinished(pointer: Path) -> bool:
    """Whether the pointer is an empty file, with no valid version in git's index or HEAD."""
    is_empty = pointer.is_file() and not pointer.stat().st_size
    return is_empty and not version_at(pointer, INDEX) and not version_at(pointer, "HEAD")


def undo_killed_write(pointer: Path) -> bool:
    """Delete or restore a pointer that a killed `record_folder` left empty. True if restored."""
    backup = _backup_of(pointer)
    if backup.is_file() and backup.stat().st_size and not files.read_for_editing(pointer):
        backup.replace(pointer)
        return True
    if is_unfinished(pointer):
        pointer.unlink()
    return False


def _backup_of(pointer: Path) -> Path:
    return pointer.with_name(f".{pointer.name}{files.UNFINISHED}")
