"""The peers' side of each benchmark. Run it with the Python of an environment of their own.

Ultralytics is AGPL, so it is never a dependency of the product.
"""

import json
import os
import sys
import time

os.environ["YOLO_OFFLINE"] = "1"


def sahi(scan, labels, out=None):
    """Slice one scan with its boxes at 20% overlap. With `out`, store the slices too."""
    from PIL import Image
    from sahi.slicing import slice_image
    from sahi.utils.coco import CocoAnnotation

    Image.MAX_IMAGE_PIXELS = None
    with open(labels) as file:
        rows = [[int(field) for field in line.split()] for line in file]
    boxes = [
        CocoAnnotation.from_coco_bbox([a, b, c - a, d - b], n, str(n)) for a, b, c, d, n in rows
    ]
    start = time.perf_counter()
    slice_image(scan, boxes, "scan", out, 640, 640, 0.2, 0.2)
    return {"seconds": time.perf_counter() - start}


def datumaro(folder, format_name):
    import datumaro

    times = []
    for _ in range(5):
        start = time.perf_counter()
        boxes = sum(
            len(item.annotations) for item in datumaro.Dataset.import_from(folder, format_name)
        )
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "boxes": boxes}


def yolo(out):
    """YOLO26n for six classes, without suppression. Random weights cost the same."""
    import torch
    from ultralytics.nn.modules import C2f, Detect
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolo26n.yaml", nc=6, verbose=False).eval().fuse()
    for layer in model.modules():
        if isinstance(layer, Detect):
            layer.export, layer.format = True, "onnx"
        elif isinstance(layer, C2f):
            layer.forward = layer.forward_split
    torch.onnx.export(
        model, (torch.zeros(1, 3, 640, 640),), out, input_names=["images"], dynamo=False
    )
    return {}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
