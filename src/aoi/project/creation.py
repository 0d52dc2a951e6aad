"""Makes a folder into a project. Run again, it keeps what is there and renews dvc.yaml."""

import shlex
import sys
from importlib import resources
from pathlib import Path

from aoi.pipeline import files
from aoi.pipeline.errors import InputError
from aoi.pipeline.params import FROM_SCRATCH
from aoi.project import git, params_file
from aoi.project.dataset import LOCAL, say

_OURS = "`aoi init` writes this file"
_LINES = {
    ".gitignore": [f"/{LOCAL}/", "/dvc_plots/", f".*{files.UNFINISHED}"],
    ".dvcignore": ["__pycache__"],
    ".gitattributes": [
        "/dvc.lock merge=aoi-ours",
        "/reports/** merge=aoi-ours",
        "/data/raw/*.dvc merge=dvc",
    ],
}
# Results cannot be merged, only made again, so either side will do. Two sides' new images can.
_MERGE_DRIVERS = {
    "aoi-ours": "true",
    "dvc": "{python} -m dvc git-hook merge-driver --ancestor %O --our %A --their %B",
}
_PLACEHOLDER = "train.start_from names this file when training starts from no earlier model.\n"
_HOOK = """#!/bin/sh
# Written by `aoi init`: the data follows when git moves to another commit.
[ "$3" = 0 ] || [ "$1" = "$2" ] && exit 0 # only files, or the same commit
{python} -m dvc checkout --quiet || echo "The data did not follow; run dvc pull." >&2
"""


def create_project(root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    scaffold = resources.files(__package__) / "scaffold"
    pipeline, graph = (scaffold / "pipeline.yaml").read_text("utf-8"), root / "dvc.yaml"
    if graph.exists() and _OURS not in graph.read_text("utf-8"):
        raise InputError(f"{graph} exists and is not aoi's; choose another folder")
    if not (root / ".git").exists():
        git.git(root, "init", "--initial-branch=main")  # the name that the manual uses
    if not (root / ".dvc").exists():
        git.dvc(root, "init")
        git.dvc(root, "config", "core.analytics", "false")
        git.dvc(root, "config", "core.check_update", "false")
    if graph.exists() and graph.read_text("utf-8") != pipeline:
        graph.replace(root / "dvc.yaml.old")
        say(f"{graph} is renewed; the earlier one is dvc.yaml.old")
    starting = {
        "dvc.yaml": pipeline,
        params_file.FILE: (scaffold / params_file.FILE).read_text("utf-8"),
        FROM_SCRATCH: _PLACEHOLDER,
    }
    for name, text in starting.items():
        if not (root / name).exists():
            files.write_text(root / name, text)
    for name, patterns in _LINES.items():
        lines = (root / name).read_text("utf-8").splitlines() if (root / name).exists() else []
        if new := [pattern for pattern in patterns if pattern not in lines]:
            files.write_text(root / name, "\n".join([*lines, *new, ""]))
    _install_hooks(root)
    for name, driver in _MERGE_DRIVERS.items():
        command = driver.format(python=shlex.quote(sys.executable))
        git.git(root, "config", f"merge.{name}.driver", command)


def _install_hooks(root: Path) -> None:
    """Only in the repository's own hook folder, and never over a hook that is not ours."""
    folder = root / (git.ask(root, "rev-parse", "--git-common-dir") or ".git").strip() / "hooks"
    script = _HOOK.format(python=shlex.quote(sys.executable))
    for name in ("post-checkout", "post-merge"):
        hook = folder / name
        if not hook.exists() or "Written by `aoi init`" in hook.read_text("utf-8", "replace"):
            files.write_text(hook, script)
            hook.chmod(0o755)
