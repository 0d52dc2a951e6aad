"""What users stored with format version 1 must open whole in every later release.

The files under stored/ are of the simulated lines, and are never made again: add a folder for each
new version.
"""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import aoi
from aoi.pipeline.annotations.corrections import read_corrections, standing
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import LEARNT_FILE, read_image_hashes
from aoi.pipeline.tasks.defects.models.cascade import PRESETS
from aoi.pipeline.tasks.defects.models.cascade.network import Cascade
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.windows import Window
from aoi.pipeline.training.network_model import _load_weights, _save_weights
from aoi.project import params_file

STORED = Path(__file__).with_name("stored") / "1"
SCHEMAS = {
    s.metadata[b"aoi.table"].decode(): s for s in vars(tables).values() if isinstance(s, pa.Schema)
}


def test_every_parameter_keeps_its_value():
    written = params_file.parse((STORED / "params.yaml").read_text())["datasets"]
    for name, params in params_file.read_datasets(STORED).items():
        read = params.model_dump()
        assert params.task == written[name].pop("task")
        assert all(
            values.items() <= read[section].items() for section, values in written[name].items()
        )
    assert len(written) == 3


def test_corrections():
    corrections, problems = read_corrections(STORED / "corrections")
    assert not problems
    assert {subject: own[-1].now for subject, own in standing(corrections["scan.png"]).items()} == {
        "b1": ("spur", 12, 10, 40.5, 38),
        "b2": None,
        "new-1": ("open", 50, 60, 70, 90),
        "excluded": True,
        "verdict": "defective",
    }


@pytest.mark.parametrize(
    "path", sorted((STORED / "tables").glob("*.parquet")), ids=lambda p: p.stem
)
def test_a_table_keeps_every_column_and_row(path):
    stored, read = pq.read_table(path), tables.read(path, SCHEMAS[path.stem])
    assert len(read) == len(stored) > 0 and set(stored.column_names) <= set(read.columns)


def test_tiles_and_their_warp():
    tile, fit = (
        tables.records(tables.read(STORED / f"tables/{n}.parquet", SCHEMAS[n]), dict)[0]
        for n in ("tiles", "alignments")
    )
    scan, template = (
        TileStore(STORED).index(STORED / "tables", [tile]).read_window(Window.of_tile(tile))
    )
    assert scan.shape == (tile["height"], tile["width"]) and 0.9 < (scan == template).mean() < 1
    assert Warp.from_bytes(fit["warp"]).angle == pytest.approx(fit["angle"])


@pytest.mark.parametrize("task", ["defects", "codes", "components"])
def test_a_model_gives_the_answer_that_it_gave(task):
    model = aoi.load_model(STORED / "models" / task)
    then = json.loads((STORED / "answers.json").read_text())[task]
    template = STORED / "template.png" if task == "defects" else None
    now = model.inspect(STORED / then["image"], template).to_dict()
    # Counted parts were once called a pass.
    assert now["verdict"] == ("counted" if task == "components" else then["verdict"])
    assert then["detections"]
    for theirs in then["detections"][:3]:
        alike = (d for d in now["detections"] if d["box"] == pytest.approx(theirs["box"], abs=1))
        assert any(
            d["label"] == theirs["label"] and d["score"] == pytest.approx(theirs["score"], abs=0.01)
            for d in alike
        )


def test_training_can_start_from_stored_weights():
    stored = np.load(STORED / "models/defects/weights.npz")
    width = len(stored["finder.fine.0.0.weight"])
    network = Cascade(6, replace(PRESETS["quick"], width=width))
    _load_weights(network, STORED / "models/defects", same_classes=True)
    again = np.load(io.BytesIO(_save_weights(network)))
    assert again.files == stored.files and all((again[k] == stored[k]).all() for k in stored.files)


def test_a_model_that_reads_codes_keeps_its_name_its_answers_and_its_learnt_images():
    folder = STORED.with_name("2-codes")
    model = aoi.load_model(folder / "model")
    for then in json.loads((folder / "answers.json").read_text()):
        now = model.inspect(folder / then["image"]).to_dict()
        assert all(now.get(key) == then.get(key) for key in ("model", "verdict", "text", "reason"))
        assert now["score"] == pytest.approx(then["score"], abs=0.01)
    listed = json.loads((folder / "model/model.json").read_text())["learnt"]
    assert listed and read_image_hashes(folder / "model", LEARNT_FILE) == set(listed)
