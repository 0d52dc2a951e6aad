"""Downloads DeepPCB, and verifies a copy against the hash of the published one."""

from pathlib import Path

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import git

URL = "https://github.com/tangsanli5201/DeepPCB.git"
COMMIT = "08e98c4"
DIGEST = "30448bd83709f1b7751c2c7a89fe81af"
TERMS = (
    "DeepPCB is by Sanli Tang, Fan He, Xiaolin Huang and Jie Yang, Shanghai Jiao Tong University.\n"
    "Its licence file is MIT, and its README allows research use only."
)


def obtain(source: str, scratch: Path) -> Path:
    """The verified PCBData folder: of `source` if that is a copy on disk, else cloned from it."""
    copies = [Path(source), Path(source) / "PCBData"]
    folder = next((copy for copy in copies if (copy / "trainval.txt").is_file()), None)
    if folder is None:
        address = str(Path(source).resolve()) if Path(source).exists() else source
        if Path(source).is_dir() and git.ask(scratch, "ls-remote", "--", address) is None:
            raise InputError(f"{source} is neither a git mirror, nor a copy with trainval.txt")
        git.git(scratch, "clone", "--no-checkout", "--", address, ".")
        git.git(scratch, "-c", "core.autocrlf=false", "checkout", COMMIT, "--", "PCBData")
        folder = scratch / "PCBData"
    if digest(folder) != DIGEST:
        raise InputError(
            f"{source} is not DeepPCB as published at {COMMIT}: a file is missing, added or "
            "changed. To use it anyway: aoi add NAME PATH --task defects"
        )
    return folder


def digest(folder: Path) -> str:
    """A hash of the names and contents of a copy's images and labels."""
    paths = [path for path in files.walk(folder) if path.endswith((".jpg", ".txt"))]
    return files.hash_values([(path, files.hash_file(folder / path)) for path in paths])
