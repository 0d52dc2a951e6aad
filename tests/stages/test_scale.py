"""Work that must not grow with the number of frames, and large tables that are made in parts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import MANIFEST_FILE, ModelManifest
from aoi.pipeline.system import files
from aoi.pipeline.tasks.codes.preparation import FramePreparation
from aoi.pipeline.tiles import tiler
from tests.curation.plant import Plant
from tests.helpers import put

STAGES = "ingest", "tile", "annotate", "split", "select", "predict"


def line_of(root, rng):
    """Four days of noise with a model, and one frame that is there twice."""
    frames = {
        f"2026-03-0{day}/{verdict}/{number}.png": rng.integers(0, 256, (64, 96), "u1")
        for day in range(1, 5)
        for number, verdict in enumerate(["good", "good", "defective"])
    }
    plant = Plant(root, "codes", frames | {"2026-03-01/good/twin.png": next(iter(frames.values()))})
    plant.set("split.method=date", "split.val_from=2026-03-03", "split.test_from=2026-03-04")
    manifest = ModelManifest(
        task="codes",
        model="ink-count",
        classes=["defective"],
        tile={},
        threshold=0.5,
        settings={"lettering": {"size": [48, 24]}, "usual": 300, "spread": 200},
    )
    files.write_json(plant.dataset.model / MANIFEST_FILE, manifest.model_dump(mode="json"))
    return plant


def test_predict_does_not_read_the_manifest_for_each_frame(tmp_path, monkeypatch, rng):
    plant, reads, read_bytes = line_of(tmp_path, rng), [], Path.read_bytes
    plant.stages("ingest", "tile")
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: reads.append(path.name) or read_bytes(path)
    )
    assert "predicted 12 of 13" in plant.stages("predict")
    assert reads.count(MANIFEST_FILE) <= 3


def test_an_answer_follows_its_pixels_to_another_name(tmp_path, rng):
    plant = line_of(tmp_path, rng)
    plant.stages("ingest", "tile", "predict")
    before = plant.table("predictions").set_index("image")["score"]
    one, two, twin = (f"2026-03-01/good/{name}.png" for name in ("0", "1", "twin"))
    assert before[one] == before[twin] != before[two]
    (plant.raw / two).replace(plant.raw / one)
    put(plant.raw, two, rng.integers(0, 256, (64, 96), "u1"))
    assert "predicted 1 of 13" in plant.stages("ingest", "tile", "predict")
    after = plant.table("predictions").set_index("image")["score"]
    assert (after[one], after[twin]) == (before[two], before[twin]) and len(after) == 13


def test_tables_that_are_made_in_many_parts_have_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(FramePreparation, "images_per_shard", 2)
    whole, parted = (line_of(tmp_path / name, np.random.default_rng(0)) for name in "ab")
    whole.stages(*STAGES)
    monkeypatch.setattr(tables, "_PART_ROWS", 2)
    monkeypatch.setattr(tiler, "_SHARDS_AT_A_TIME", 2)
    parted.stages(*STAGES)
    assert pq.ParquetFile(parted.dataset.table_path(tables.TRAINSET)).num_row_groups == 5
    for path in whole.dataset.derived.glob("*.parquet"):
        assert pq.read_table(path) == pq.read_table(parted.dataset.derived / path.name), path.name
    pd.testing.assert_frame_equal(whole.open().images, parted.open().images)
    assert parted.open().images["predicted"].all()


@pytest.mark.parametrize("name", ["labels.csv", "manifest.csv", "golden.png", "notes/new.txt"])
def test_annotate_can_tell_from_the_tables_that_any_raw_file_has_changed(tmp_path, name):
    def inputs():
        plant.stages("ingest")
        return [
            plant.dataset.table_path(s).read_bytes() for s in (tables.IMAGES, tables.OTHER_FILES)
        ]

    plant = Plant(tmp_path)
    before = inputs()
    put(plant.raw, "Thumbs.db", "of no account")
    assert inputs() == before
    (plant.raw / "notes").mkdir()
    with open(plant.raw / name, "ab") as file:
        file.write(b"\n")
    assert inputs() != before
