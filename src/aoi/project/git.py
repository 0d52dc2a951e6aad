"""The few git and DVC calls that the commands make."""

import subprocess
import sys
from pathlib import Path

from aoi.pipeline.system.errors import InputError


def ask(root: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    done = subprocess.run(
        ["git", "-C", root, *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    )
    return done.stdout if done.returncode == 0 else None


def paths(root: Path, *arguments: str) -> list[str]:
    """The files that `git ls-files` lists with these arguments, as paths within `root`."""
    return (ask(root, "ls-files", "-z", *arguments) or "").split("\0")[:-1]


def setting(root: Path, key: str) -> str:
    """A value of git's configuration. Empty if it is not set."""
    return (ask(root, "config", key) or "").strip()


def head(root: Path) -> str | None:
    """The commit that is checked out. None before the first one."""
    return (ask(root, "rev-parse", "--verify", "HEAD") or "").strip() or None


def place(root: Path, *option: str) -> Path | None:
    """The path that `git rev-parse` gives for an option. None outside a repository."""
    answer = ask(root, "rev-parse", *option)
    return (root / answer.rstrip("\n")).resolve() if answer else None


def git(root: Path, *arguments: str) -> None:
    """Run git in `root`, and raise InputError with its message if it fails."""
    _run(root, "git", ["git", *arguments])


def dvc(root: Path, *arguments: str) -> None:
    """Run DVC in `root`, and raise InputError with its message if it fails."""
    _run(root, "dvc", [sys.executable, "-P", "-m", "dvc", *arguments])


def _run(root: Path, name: str, command: list[str]) -> None:
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InputError(f"{name} failed: {(done.stderr or done.stdout).strip()}")
