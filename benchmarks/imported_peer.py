"""The peers' side of imported.py: exports models, and gives each tool's own answers for them.

Run it with the Python of the peers' environment, as: imported_peer.py TOOL FOLDER IMAGE...
"""

import json
import os
import shutil
import sys
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "1"

import cv2
import torch

YOLO_EXPORTS = {
    "yolo11n-plain": ("yolo11n", {}),
    "yolo11n-nms": ("yolo11n", {"nms": True, "conf": 0.01}),
    "yolo11n-dynamic": ("yolo11n", {"dynamic": True}),
    "yolo26n": ("yolo26n", {}),
}


def tensor(path, size):
    pixels = cv2.resize(cv2.imread(path, cv2.IMREAD_COLOR_RGB), size, interpolation=cv2.INTER_AREA)
    return torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255


def ultralytics(folder, images):
    """Untrained networks, whose batch statistics are set so that their scores vary."""
    from ultralytics import YOLO

    for name, (recipe, options) in YOLO_EXPORTS.items():
        torch.manual_seed(0)
        model = YOLO(f"{recipe}.yaml")
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
            elif isinstance(layer, torch.nn.Conv2d) and layer.out_channels == 80:
                layer.bias is None or torch.nn.init.constant_(layer.bias, -5)
        with torch.no_grad():
            model.model.train()(torch.cat([tensor(path, (320, 320)) for path in images]))
        model.model.eval()
        path = folder / f"{name}.onnx"
        shutil.move(model.export(format="onnx", imgsz=320, **options), path)
        results = YOLO(path, task="detect").predict(images[0], conf=0.01, imgsz=320, rect=False)
        yield path, [results[0].boxes.data.tolist()]


def anomalib(folder, images):
    """PaDiM, fitted on all images but the first two, which set the range of its scores."""
    from anomalib.models import Padim

    model, batch = Padim(n_features=20), torch.cat([tensor(path, (256, 256)) for path in images])
    with torch.no_grad():
        model.model.train()(model.pre_processor(batch[2:]))
        model.model.fit()
        raw = model.model.eval()(model.pre_processor(batch))
        post = model.post_processor
        post.image_min.fill_(0), post.image_max.fill_(raw.pred_score.max())
        post.pixel_min.fill_(0), post.pixel_max.fill_(raw.anomaly_map.max())
        for name, size in ("padim", None), ("padim-fixed", (256, 256)):
            path = model.to_onnx(folder, model_file_name=name, input_size=size)
            inputs = (tensor(each, size or cv2.imread(each).shape[1::-1]) for each in images)
            yield path, [model.eval()(each).pred_score.item() for each in inputs]


if __name__ == "__main__":
    tool, folder, *images = sys.argv[1:]
    os.chdir(folder)
    print(json.dumps({str(path): said for path, said in globals()[tool](Path(folder), images)}))
