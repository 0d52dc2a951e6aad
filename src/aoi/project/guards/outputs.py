"""Keeps the stages' outputs out of git, and the user's files out of the output folders."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from aoi.pipeline.catalog.listing import is_stray
from aoi.pipeline.schema.model_manifest import MODEL_FILES, read_model_manifest
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError, raise_errors
from aoi.project import git
from aoi.project.dataset import Dataset

# DVC versions the paths IN_DVC, and git the RESULTS. `{}` is a dataset's name.
IN_DVC = ("data/derived/{}", "models/{}", "reports/{}/report.html")
CHECKED = "data/derived/_checked"  # the output of `check-all`; no dataset can have this name
RESULTS = (
    "reports/{}/metrics.json",
    "reports/{}/plots/precision_recall.csv",
    "reports/{}/plots/operating_points.csv",
    "reports/{}/plots/training.csv",
)


def ignore_in_git(root: Path, name: str) -> None:
    """List a dataset's outputs in .gitignore files.

    DVC does so too, but removes its entries when a run fails, and `git add -A` then adds outputs.
    """
    for pattern in (*IN_DVC, CHECKED):
        path = root / pattern.format(name)
        files.add_lines(path.with_name(".gitignore"), [f"/{path.name}"])


def tracked(root: Path, name: str) -> list[str]:
    """The outputs that were added to git by mistake, as paths within `root`."""
    in_git = git.paths(root, "--", *(pattern.format(name) for pattern in (*IN_DVC, CHECKED)))
    of_user = set(user_files(root, name)) if in_git else set()
    return [
        path
        for path in in_git
        if path == CHECKED or (path not in of_user and _may_be_output(path, name))
    ]


def refuse_tracked(dataset: Dataset) -> None:
    """Raise InputError if git holds outputs, since DVC then refuses to write them."""
    if paths := tracked(dataset.root, dataset.name):
        raise InputError(
            f"git tracks files that the stages write, such as {paths[0]}. "
            "To take them out of git, run `aoi init .` and commit."
        )


def user_files(root: Path, name: str) -> list[str]:
    """The files that no stage wrote, in the folders that a run replaces whole."""

    def within(folder: str) -> list[str]:
        paths = files.walk(root / folder) if (root / folder).is_dir() else []
        return [f"{folder}/{path}" for path in paths if not is_stray(path)]

    shards = within(f"data/derived/{name}/tiles") + within(f"data/derived/{name}/synthetic")
    model = root / "models" / name
    try:
        graphs = [model / f"{graph}.onnx" for graph in read_model_manifest(model).graphs]
    except InputError:
        graphs = list(model.glob("*.onnx"))  # of a damaged model, which training replaces
    written = {*(model / name for name in MODEL_FILES), *graphs}
    return [
        *(path for path in shards if not path.endswith(".arrow")),
        *(path for path in within(f"models/{name}") if root / path not in written),
    ]


def refuse_user_files(dataset: Dataset) -> None:
    """Raise InputError for each file of the user's that a run would delete."""
    findings = [
        Finding("error", "own-file", path, "was not written by aoi, and a run would delete it")
        for path in user_files(dataset.root, dataset.name)
    ]
    advice = f"Move them elsewhere, such as to {dataset.reports}, where other files are kept."
    raise_errors(findings, "the stages' folders", advice)


@contextmanager
def stage_lock(dataset: Dataset) -> Iterator[None]:
    """Hold the dataset's stage lock, and delete the temporary files that a killed stage left."""
    refuse_user_files(dataset)
    reports = dataset.reports
    written = dataset.derived / "*", dataset.model, reports / "*", reports / "plots/*"
    try:
        with FileLock(dataset.local / "stage.lock", timeout=0):
            for leftover in chain.from_iterable(map(files.leftovers, written)):
                files.remove(leftover)
            yield
    except Timeout:
        raise InputError(
            f"another stage of {dataset.name} is running; wait for it to end"
        ) from None


def refuse_taken_name(dataset: Dataset) -> None:
    """Raise InputError if a new dataset's outputs would replace something of the user's."""
    root, name = dataset.root, dataset.name
    taken = user_files(root, name)
    # If it exists, the outputs are aoi's, from an earlier run.
    if not (dataset.derived / "code").is_dir():
        places = (pattern.format(name) for pattern in (*IN_DVC, *RESULTS))
        taken += [place for place in places if (root / place).exists()]
    if taken:
        raise InputError(
            f"{taken[0]} exists, and the dataset {name} would overwrite it; "
            "move it, or choose another name"
        )


def _may_be_output(path: str, name: str) -> bool:
    """False for a .gitignore, or a user's own file, beside the tables in data/derived/NAME."""
    place = PurePosixPath(path)
    is_beside_tables = place.parent == PurePosixPath("data/derived", name)
    return not is_beside_tables or place.suffix == ".parquet"
