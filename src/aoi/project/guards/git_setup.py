"""Sets git up for a project: merge rules, line ends, merge drivers and hooks."""

import re
import shlex
import sys
from pathlib import Path

from filelock import FileLock

from aoi.pipeline.schema.params import FROM_SCRATCH
from aoi.pipeline.system import files
from aoi.project import git
from aoi.project.dataset import LOCAL, say
from aoi.project.guards import outputs

HOOKS = ("post-checkout", "post-merge", "post-rewrite")
_RESULTS = [pattern.format("*") for pattern in outputs.RESULTS]
# DVC hashes these as they are on disk, so git must not change their line ends.
_HASHED = ["data/corrections/**", FROM_SCRATCH, "models/*/model.json", *_RESULTS]
_ATTRIBUTES = [
    "/data/raw/*.dvc merge=aoi-data",
    *(f"/{pattern} merge=aoi-ours" for pattern in ("dvc.lock", "params.yaml", *_RESULTS)),
    *(f"/{folder}/.gitignore merge=union" for folder in ("data/raw", "data/derived", "models")),
    *(f"/{pattern} -text" for pattern in _HASHED),
]
# If aoi's driver fails, git merges by lines and writes conflict markers.
_DRIVER = (
    "{python} -P -m aoi git-hook merge %O %A %B %P"
    " || git merge-file -L 'ours (for raw data, run: aoi merge)' -L base -L theirs %A %O %B"
)
# The same on every machine, so that a hook folder may be in git.
_HOOK_LINE = 'if python=$(git config aoi.python); then "$python" -P -m aoi git-hook {} "$@"; fi'
_HOOK_COMMENT = "# Written by `aoi init`: the data follows when git moves to another commit."

# What aoi 0.1 wrote.
_OLD_ATTRIBUTES = re.compile(
    r"^(/reports/\*\* merge=aoi-ours|/data/raw/\*\.dvc merge=dvc)\r?(\n|\Z)", re.MULTILINE
)
_OLD_DRIVER = " -m dvc git-hook merge-driver "
_OLD_HOOK = re.compile(
    r'^\[ "\$3" = 0 \].*# only files, or the same commit\n'
    r'.* -m dvc checkout --quiet \|\| echo "The data did not follow.*$',
    re.MULTILINE,
)


def write_attributes(root: Path) -> None:
    """Bring .gitattributes up to date, and undo line ends that git has already changed."""
    path = root / ".gitattributes"
    text = files.read_for_editing(path)
    if _OLD_ATTRIBUTES.search(text):
        files.write_edited(path, _OLD_ATTRIBUTES.sub("", text))
    files.add_lines(path, _ATTRIBUTES)
    for entry in git.paths(root, "--eol", "--", *(f":(glob){pattern}" for pattern in _HASHED)):
        line_ends, _, name = entry.partition("\t")
        if line_ends.split()[:2] == ["i/lf", "w/crlf"]:
            files.write_edited(
                root / name, files.read_for_editing(root / name).replace("\r\n", "\n")
            )
            # Or git lists the file as modified, for its new size.
            if git.ask(root, "diff", "--quiet", "--", f":(literal){name}") is not None:
                git.git(root, "update-index", "--", name)


def configure_clone(root: Path) -> None:
    """Install git's merge drivers and hooks, which `git clone` does not copy."""
    driver = _DRIVER.format(python=shlex.quote(sys.executable))
    # Older branches name the driver `dvc`. One that the user has set up stays.
    inherited = ["dvc"] if _is_aois(git.setting(root, "merge.dvc.driver")) else []
    for name in ("aoi-data", *inherited, "aoi-ours"):
        git.git(root, "config", f"merge.{name}.driver", driver)
    git.git(root, "config", "aoi.python", sys.executable)
    for name in HOOKS:
        _install_hook(root, name)


def renew_if_outdated(root: Path) -> None:
    """Replace the merge drivers and hooks of aoi 0.1 in this clone, since they lose files."""
    if git.setting(root, "merge.aoi-ours.driver") == "true":
        with FileLock(root / LOCAL / "git-setup.lock"):
            configure_clone(root)
        say(
            "An earlier aoi set this project up. This clone's merge drivers and hooks are now "
            "renewed; to renew the project for everyone, run `aoi init .` and commit."
        )


def _is_aois(driver: str) -> bool:
    return _OLD_DRIVER in driver or " -m aoi git-hook merge " in driver


def _install_hook(root: Path, name: str) -> None:
    """Write a hook that is absent, or renew aoi's lines in it. A user's hook is never changed."""
    folder, line = git.place(root, "--git-path", "hooks"), _HOOK_LINE.format(name)
    assert folder is not None
    hook = folder / name
    text = files.read_for_editing(hook)
    # core.hooksPath may name a folder that other repositories use too.
    homes = git.place(root, "--show-toplevel"), git.place(root, "--git-common-dir")
    is_own_folder = any(home and folder.is_relative_to(home) for home in homes)
    if f"aoi git-hook {name}" in text:
        return
    if _OLD_HOOK.search(text):
        files.write_edited(hook, _OLD_HOOK.sub(lambda _: line, text))
    elif is_own_folder and not hook.exists() and not hook.is_symlink():
        files.write_text(hook, f"#!/bin/sh\n{_HOOK_COMMENT}\n{line}\n")
        hook.chmod(0o755)
    else:
        whose = "is your own" if is_own_folder else "may serve other repositories too"
        say(
            f"The hook {hook} {whose}, so aoi left it alone. For the data to follow git, "
            f"put this line into it; until then, run `dvc checkout` yourself.\n  {line}"
        )
