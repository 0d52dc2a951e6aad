"""Do other tools' exported models give the same answers here as in those tools?"""

import argparse
import json
import tempfile
from ast import literal_eval
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from common import report, run

from aoi.pipeline.images.raster import read_colour
from aoi.pipeline.imported.model import MODEL
from aoi.pipeline.imported.onnx_file import read_onnx_file
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import AnnotateParams


def runner_of(path: str, classes: list[str]):
    """It sees each photo whole, as the tools do."""
    train = SimpleNamespace(weights=path)
    params = SimpleNamespace(train=train, annotate=AnnotateParams(classes=classes))
    taken = MODEL.train(SimpleNamespace(params=params))
    facts = {"classes": classes, "tile": {}, "threshold": 0, "settings": taken.settings}
    sessions = {name: open_session(graph) for name, graph in taken.graphs.items()}
    return MODEL.runner(sessions, ModelManifest(task="anomalies", model="onnx", **facts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with six JPEG photos or more")
    parser.add_argument("--peers", required=True, help="a Python with Ultralytics and anomalib")
    args = parser.parse_args()
    images = sorted(args.photos.resolve().rglob("*.jpg"))[:6]
    script, photos = Path(__file__).with_name("imported_peer.py"), list(map(read_colour, images))

    with tempfile.TemporaryDirectory() as folder:

        def exports(tool: str) -> dict:
            return json.loads(
                run(args.peers, script, tool, folder, *images).output.splitlines()[-1]
            )

        for path, (rows,) in exports("ultralytics").items():
            names = literal_eval(read_onnx_file(Path(path)).metadata["names"])
            found = runner_of(path, list(names.values())).detect(photos[:1])
            ours = np.column_stack([found.boxes, found.scores, found.class_probs.argmax(1)])
            theirs = np.array(rows)
            theirs = theirs[(theirs[:, :2] < theirs[:, 2:4]).all(1)]  # not all within the padding
            gaps = np.abs(theirs[:, None] - ours)
            is_same = (gaps <= (0.5, 0.5, 0.5, 0.5, 1e-4, 0)).all(2)
            extra = int((~is_same.any(0) & (ours[:, 4] > theirs[:, 4].min())).sum())
            report(Path(path).stem, boxes=len(theirs), same=int(is_same.any(1).sum()), extra=extra)
        for path, theirs in exports("anomalib").items():
            runner = runner_of(path, ["defective"])
            ours = [runner.detect([photo]).scores[0] for photo in photos]
            gap = float(np.abs(np.subtract(ours, theirs)).max())
            report(Path(path).stem, lowest=min(theirs), highest=max(theirs), largest_gap=gap)


if __name__ == "__main__":
    main()
