"""The few git and DVC calls that the commands make."""

import subprocess
import sys
from pathlib import Path

from aoi.pipeline.errors import InputError


def ask(root: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    done = subprocess.run(["git", "-C", root, *arguments], capture_output=True, encoding="utf-8")
    return done.stdout if done.returncode == 0 else None


def git(root: Path, *arguments: str) -> None:
    _run(root, "git", ["git", *arguments])


def dvc(root: Path, *arguments: str) -> None:
    _run(root, "dvc", [sys.executable, "-m", "dvc", *arguments])


def _run(root: Path, name: str, command: list[str]) -> None:
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InputError(f"{name} failed: {(done.stderr or done.stdout).strip()}")
