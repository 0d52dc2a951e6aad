"""Finds input files that a run would use, but that .gitignore or .dvcignore matches."""

from pathlib import Path

from aoi.pipeline.catalog.listing import is_stray, list_folder
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, raise_errors
from aoi.project import git
from aoi.project.dataset import Dataset

_ADVICE = (
    "A clone would get other results. Change the pattern that `dvc check-ignore -d FILE` or "
    "`git check-ignore -v FILE` names, or list raw files under ingest.exclude."
)


def refuse_ignored_files(dataset: Dataset) -> None:
    """Raise InputError for each image, label file or correction that would not be versioned."""
    corrections = dataset.corrections.relative_to(dataset.root).as_posix()
    by_git = git.paths(
        dataset.root, "--others", "--ignored", "--exclude-standard", "--", corrections
    )
    _refuse(dataset, [path for path in by_git if not is_stray(path)], "git")

    # Asking DVC takes a second, so it is asked again only when a name or a pattern has changed.
    record, inputs = dataset.local / "versioned", _names_and_patterns(dataset)
    if files.read_for_editing(record) != inputs:
        _refuse(dataset, _ignored_by_dvc(dataset), "DVC")
        files.write_text(record, inputs)


def _refuse(dataset: Dataset, paths: list[str], tool: str) -> None:
    findings = [Finding("error", "ignored", p, f"is used, but {tool} ignores it") for p in paths]
    raise_errors(findings, f"the dataset {dataset.name}", _ADVICE)


def _files_in(folder: Path) -> list[str]:
    return files.walk(folder) if folder.is_dir() else []


def _names_and_patterns(dataset: Dataset) -> str:
    """A hash of all that decides which of the dataset's files DVC ignores."""
    inputs = dataset.raw, dataset.corrections
    above = sorted({parent for folder in inputs for parent in folder.absolute().parents})
    patterns = [files.read_for_editing(folder / ".dvcignore") for folder in above]
    return files.hash_values([*map(_files_in, inputs)], patterns, dataset.params.ingest.exclude)


def _ignored_by_dvc(dataset: Dataset) -> list[str]:
    from aoi.project.dvc_store import DvcStore

    store = DvcStore(dataset.root)

    def unseen(folder: Path) -> set[str]:
        present = set(_files_in(folder))
        lacking = present - store.versioned_files(folder) if present else ()
        return {path for path in lacking if not is_stray(path)}

    ignored = [dataset.corrections / path for path in unseen(dataset.corrections)]
    if raw := unseen(dataset.raw):
        ignored += [dataset.raw / path for path in raw & _used_raw_files(dataset)]
    return [path.relative_to(dataset.root).as_posix() for path in ignored]


def _used_raw_files(dataset: Dataset) -> set[str]:
    """The raw files that a stage may read. A camera's log, for example, is not among them."""
    from aoi.pipeline.annotations.class_lists import NAMES_FILE
    from aoi.pipeline.annotations.formats import FORMATS

    listing = list_folder(dataset.raw, dataset.params.ingest.exclude)
    suffixes = tuple(f".{suffix}" for module in FORMATS.values() for suffix in module.SUFFIXES)
    labels = [p for p in listing.others if p.lower().endswith(suffixes) or NAMES_FILE.search(p)]
    masks = dataset.task.cataloguing.claimed_masks(listing)
    lists = *listing.manifests, *listing.split_lists
    return {*listing.images, *masks, *lists, *listing.cad.files, *labels}
