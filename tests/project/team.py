"""Tiny projects in real git and DVC repositories. They run the early stages only."""

import shutil

from aoi.project.dvc_store import DvcStore
from aoi.project.guards import pointers
from tests.helpers import Project, put

LABELS = "image,label,x1,y1,x2,y2\n{},{},4,4,24,24\n"


def put_photos(folder, day, count):
    """Labelled photos DAY/0.png and so on, each with a label file of its own."""
    for number in range(count):
        put(folder, f"{day}/{number}.png", (64, 64))
        put(folder, f"{day}/{number}.csv", LABELS.format(f"{day}/{number}.png", "diodes"))
    return folder


class Clone(Project):
    def git(self, *arguments, status=0):
        return self.sh("git", *arguments, status=status)

    def add_day(self, day, count):
        put_photos(self.raw, day, count)
        self.aoi("add", "line", self.raw)
        self.commit()
        return self

    def publish(self):
        self.sh("dvc", "push", "data/raw/line.dvc")
        self.git("push", "-q")

    def check(self, status=0):
        return self.aoi("stage", "check", "line", status=status).stderr

    def photos(self):
        return len(list(self.raw.rglob("*.png")))

    def versioned_photos(self):
        version = pointers.version_on_disk(self.raw.with_suffix(".dvc"))
        return sum(path.endswith(".png") for path in DvcStore(self.root).listing(version))


def make_team(folder):
    """Two clones with 11 photos, a git remote and a DVC remote. Paths are relative, for copying."""
    first = Clone(folder / "first")
    first.root.mkdir(parents=True)
    first.aoi("init", ".")
    first.aoi("add", "line", put_photos(folder / "source", "mon", 11), "--task", "components")
    with (first.root / ".dvc/config").open("a") as config:
        config.write("    remote = store\n['remote \"store\"']\n    url = ../../store\n")
    put(first.root, "reports/line/notes.md", "one\ntwo\nthree\nfour\nfive\n")
    first.commit()
    first.git("init", "-q", "--bare", "--initial-branch=main", "../hub.git")
    first.git("remote", "add", "origin", "../hub.git")
    first.git("push", "-qu", "origin", "main")
    first.publish()
    first.git("clone", "-q", "../hub.git", "../second")
    second = Clone(folder / "second")
    second.git("remote", "set-url", "origin", "../hub.git")
    second.aoi("init", ".")
    second.sh("dvc", "pull", "data/raw/line.dvc")


def copy_team(template, folder):
    shutil.copytree(template, folder, symlinks=True)
    return Clone(folder / "first"), Clone(folder / "second")
