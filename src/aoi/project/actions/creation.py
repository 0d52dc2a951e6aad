"""Makes a folder into a project, or updates one, keeping the user's own files and settings."""

import re
from importlib import resources
from pathlib import Path

from aoi.pipeline.schema.params import FROM_SCRATCH
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.project import git, params_file
from aoi.project.dataset import LOCAL, say
from aoi.project.guards import git_setup, outputs, pipeline_file

_IGNORED = {
    ".gitignore": [
        f"/{LOCAL}/",
        "/dvc_plots/",
        f".*{files.UNFINISHED}",
        f"*{files.UNFINISHED_FOLDER}/",
    ],
    ".dvcignore": ["__pycache__"],
}
_PLACEHOLDER = "train.start_from names this file when training starts from no earlier model.\n"
_DVC_OFFLINE = ("analytics", "check_update")  # DVC contacts the network unless these are false
_PATHS_A_CALL = 100  # keeps a git command within the length that Windows allows


def create_project(root: Path) -> None:
    """Make `root` a project, within the git and DVC repository around it if there is one.

    Nothing is changed if the folder's own dvc.yaml or params.yaml cannot take aoi's entries.
    """
    pipeline, parameters = pipeline_file.renewed(root), _parameters(root)
    root.mkdir(parents=True, exist_ok=True)
    _join_dvc(root, _join_git(root))
    pipeline_file.write(root, pipeline)
    if parameters != files.read_for_editing(root / params_file.FILE):
        files.write_edited(root / params_file.FILE, parameters)
    if not (root / FROM_SCRATCH).exists():
        files.write_text(root / FROM_SCRATCH, _PLACEHOLDER)
    for name, patterns in _IGNORED.items():
        files.add_lines(root / name, patterns)
    git_setup.write_attributes(root)
    git_setup.configure_clone(root)
    for name in params_file.dataset_names(root):
        outputs.ignore_in_git(root, name)
        _take_out_of_git(root, outputs.tracked(root, name))


def _parameters(root: Path) -> str:
    """The text of params.yaml, with a `datasets` section added if it has none."""
    path = root / params_file.FILE
    text = files.read_for_editing(path)
    content = params_file.parse(text, str(path)) or {}
    if not isinstance(content, dict) or "datasets" in content:
        if not pipeline_file.runs_aoi(root / pipeline_file.FILE):
            _refuse_other_parameters(root)
        return text
    section = (resources.files("aoi.project") / "scaffold" / params_file.FILE).read_text("utf-8")
    text = f"{text.rstrip()}\n\n{section}" if text.strip() else section
    params_file.parse(text, f"{path}, with aoi's `datasets:` at its end,")
    return text


def _refuse_other_parameters(root: Path) -> None:
    try:
        params_file.read_datasets(root)
    except InputError as error:
        raise InputError(
            f"{root / params_file.FILE} is not in aoi's form: {error}\n"
            f"To keep it as it is, give aoi a subfolder: aoi init {root / 'inspection'}"
        ) from None


def _join_git(root: Path) -> Path:
    """The top of the git repository that holds `root`, which is made if there is none.

    A folder that the repository around it ignores gets a repository of its own.
    """
    top, here = git.place(root, "--show-toplevel"), root.resolve()
    if top and (top == here or git.ask(top, "check-ignore", "--", f"{here}/") is None):
        if top != here:
            say(f"The project is part of the git repository {top}")
        return top
    git.git(root, "init", "--initial-branch=main")  # the name that the manual uses
    return here


def _join_dvc(root: Path, top: Path) -> None:
    """Make `root` a DVC repository unless it lies in one below `top`, and keep DVC offline."""
    here = root.resolve()
    around = [folder for folder in (here, *here.parents) if folder.is_relative_to(top)]
    home = next((folder for folder in around if (folder / ".dvc").is_dir()), here)
    if not (home / ".dvc").is_dir():
        git.dvc(root, "init", *([] if here == top else ["--subdir"]))
    # Edited as text, because `dvc config` drops the file's comments.
    config = home / ".dvc" / "config"
    text = files.read_for_editing(config)
    if re.search(r"^\s*no_scm\s*=\s*true", text, re.MULTILINE | re.IGNORECASE):
        raise InputError("DVC is set to work without git; run `dvc config -u core.no_scm` first")
    unset = [key for key in _DVC_OFFLINE if not re.search(rf"^\s*{key}\s*=", text, re.MULTILINE)]
    if unset:
        section = "[core]" + "".join(f"\n    {key} = false" for key in unset)
        text, found = re.subn(r"^\s*\[core\]", section, text, count=1, flags=re.MULTILINE)
        files.write_edited(config, text if found else f"{section}\n{text}")


def _take_out_of_git(root: Path, paths: list[str]) -> None:
    for start in range(0, len(paths), _PATHS_A_CALL):
        git.git(root, "update-index", "--force-remove", "--", *paths[start : start + _PATHS_A_CALL])
    if paths:
        say(
            f"Took {counted(len(paths), 'file')} that the stages write out of git, such as "
            f"{paths[0]}. They stay on disk; commit this."
        )
