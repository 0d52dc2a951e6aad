"""Work that must not grow with the number of frames."""

from pathlib import Path

from aoi.pipeline import files
from aoi.pipeline.model_manifest import MANIFEST_FILE, ModelManifest
from aoi.stages import predict
from tests.curation.plant import Plant


def test_predict_reads_the_manifest_twice_however_many_frames_there_are(tmp_path, monkeypatch):
    plant = Plant(tmp_path, "codes", {f"{number}.png": (96, 64) for number in range(9)})
    plant.stages("ingest", "tile")
    dataset, reads, read_bytes = plant.dataset, [], Path.read_bytes
    manifest = ModelManifest(
        task="codes",
        model="ink-count",
        classes=["defective"],
        tile={},
        threshold=0.5,
        settings={"lettering": {"size": [48, 24]}, "usual": 300, "spread": 200},
    )
    files.write_json(dataset.model / MANIFEST_FILE, manifest.model_dump(mode="json"))
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: reads.append(path.name) or read_bytes(path)
    )
    predict.run(dataset)
    assert len(plant.table("inspections")) == 9 and reads.count(MANIFEST_FILE) == 2
