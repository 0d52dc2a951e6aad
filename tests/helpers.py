"""Small datasets and projects, made by code."""

import io
import json
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd

from aoi.pipeline.annotations.label_tables import annotate
from aoi.pipeline.catalog.images import catalog_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.samples.sample import Sample, in_split
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.schema.rows import SyntheticRow, TileRow, TrainsetRow
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.tasks.anomalies.simulation import ModuleLine
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.pipeline.tasks.defects.params import DefectClasses
from aoi.pipeline.tasks.defects.simulation import scan_board
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.training.context import TrainingContext
from tests.basics import ENVIRONMENT, put, run_aoi
from tests.basics import browser as browser
from tests.basics import needs as needs

MODULE_LINE = ModuleLine(good=19, test_good=4, per_fault=1)
NEW = "scans/2026-03-09/design-a_9001.png"
LATER_STAGES = ("annotate", "split", "predict", "evaluate")


def zipped(contents, method=zipfile.ZIP_DEFLATED):
    """The bytes of a zip with these texts or bytes, by name."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return data.getvalue()


class Folder:
    """A raw folder, read as the ingest and annotate stages read it."""

    def __init__(self, root, contents=(), corrections=None, ingest=None, task=DEFECTS, **params):
        for name, content in dict(contents).items():
            put(root, name, content)
        if task is DEFECTS and not any(root.rglob("templates")) and not any(root.rglob("*_temp.*")):
            put(root, "golden.png", (100, 100))
        ingest, params = IngestParams(**ingest or {}), DefectClasses(**params)
        listing = list_folder(root, ingest.exclude)
        catalog = catalog_images(listing, ingest, task)
        self.raw = task.labelling.read(listing, catalog.rows, params)
        self.done = done = annotate(catalog.rows, self.raw, corrections or {}, params, task)
        self.images = {row["image"]: row for row in catalog.rows}
        self.findings = [*catalog.findings, *self.raw.findings, *done.findings, *done.conflicts]
        self.errors = [f"{f.place} {f.cause}" for f in self.findings if f.severity == "error"]
        self.states = dict(zip(done.labels["image"], done.labels["state"]))
        self.boxes = sorted(map(tuple, done.boxes.drop(columns="box_id").to_numpy()))


def box_table(rows):
    """From (image, label, x1, y1, x2, y2), or with a score at the end for predictions."""
    names = ["image", "label", "x1", "y1", "x2", "y2", "score"]
    scored = not rows or len(rows[0]) == 7
    records = [dict(zip(names, row), box_id=str(n)) for n, row in enumerate(rows)]
    return tables.from_rows(records, tables.PREDICTIONS if scored else tables.BOXES)


def drop_scan(project, name=NEW, seed=0):
    """A labelled, defective scan of the first design."""
    layout = draw_layout((900, 700), np.random.default_rng([0, 0]))
    scan, labels = scan_board(layout, np.random.default_rng(seed), defective=True)
    put(project.raw, name, scan)
    put(project.raw, name.replace(".png", ".txt"), labels)


def context_of(project):
    """What the project's model was trained on."""
    derived, model = project.root / "data/derived/line", project.root / "models/line"
    synthetic = tables.records(project.table("synthetic"), SyntheticRow)
    store = TileStore(project.raw).index(
        derived / "tiles", tables.records(project.table("tiles"), TileRow)
    )
    store.index(derived / "synthetic", synthetic)
    real = map(Sample.of_trainset, tables.records(project.table("trainset"), TrainsetRow))
    samples = in_split([*real, *map(Sample.of_synthetic, synthetic)], "train")
    return TrainingContext(read_model_manifest(model), None, samples, store, None, None)


class Project:
    def __init__(self, root):
        self.root, self.raw = root, root / "data/raw/line"

    def sh(self, *command, status=0):
        """Run a real process, and return all that it printed."""
        done = subprocess.run(
            [*map(str, command)], cwd=self.root, env=ENVIRONMENT, capture_output=True, text=True
        )
        assert done.returncode == status or status is None, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def aoi(self, *arguments, status=0):
        return run_aoi(self.root, *arguments, status=status)

    def stages(self, *names):
        return "".join(self.aoi("stage", name, "line").stderr for name in names)

    def repro(self, *targets):
        """The stages that `dvc repro` ran, but for the check that always runs."""
        self.log = self.sh("dvc", "repro", *targets)
        ran = [line.split()[3] for line in self.log.splitlines() if line.startswith("> aoi stage")]
        return set(ran) - {"check"}

    def commit(self):
        self.sh("git", "add", "-A")
        self.sh("git", "commit", "--allow-empty", "-qm", "change")

    def set(self, *settings):
        from aoi.project import params_file

        params = params_file.with_settings(params_file.read_datasets(self.root)["line"], settings)
        params_file.write_dataset(self.root, "line", params)

    def metrics(self):
        return json.loads((self.root / "reports/line/metrics.json").read_text())

    def table(self, name):
        return pd.read_parquet(self.root / f"data/derived/line/{name}.parquet")

    def scans(self, split, state="labelled"):
        known = self.table("splits").merge(self.table("labels"))
        return known.query("split == @split and state == @state")["image"].tolist()

    def derived(self):
        folder = self.root / "data/derived/line"
        return {
            str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()
        }

    def copy(self, target):
        shutil.copytree(self.root, target, symlinks=True)
        return Project(target)
