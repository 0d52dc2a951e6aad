"""CAD and unlabelled scans are enough for a dataset, its tiles and synthetic defects."""

from aoi.pipeline.tasks.defects.cad.design import read_design
from aoi.project import params_file
from tests.gerbers import Board, scan_of, write


def test_cad_and_unlabelled_scans_give_samples_and_can_be_exported(empty, tmp_path):
    board = Board.random(1)
    scans = {
        f"scans/{number}.png": scan_of(board.copper(per_mm, grown), number)
        for number, (per_mm, grown) in enumerate([(12, 0), (12, 0.08), (15, -0.05)])
    }
    cad = {"gerber/b.gtl": board.layer(), "gerber/b.txt": board.drills()}
    source = write(tmp_path / "source", scans | cad)
    added = empty.aoi("add", "line", source, "--task=defects", "--set=synthesize.tiles=6").output
    assert "3 scans and 1 template" in added and "gerber (b.gtl)" in added
    assert params_file.read_datasets(empty.root)["line"].synthesize.copper == "dark"

    empty.stages("check", "ingest", "tile", "annotate", "split", "select", "synthesize")
    assert empty.table("tiles")["quality"].min() > 0.97
    assert empty.table("tiles").groupby("image")["template_shard"].first().nunique() == 3
    assert set(empty.table("synthetic")["split"]) == {"train", "val"}

    empty.aoi("export", "line", "--format=coco", "--out", tmp_path / "out")
    assert "templates/gerber" in (tmp_path / "out/manifest.csv").read_text()
    (layer,) = read_design(tmp_path / "out/templates/gerber")
    assert len(layer.holes.shapes) == len(board.traces)
