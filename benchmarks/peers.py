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


def patchcore(job):
    """anomalib's PatchCore. The JSON file `job` is written by anomalies.py."""
    import torch
    from anomalib.data.utils import read_image
    from anomalib.models import Patchcore

    with open(job) as file:
        job = json.load(file)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    prepare = Patchcore.configure_pre_processor((job["size"],) * 2).transform
    model = Patchcore(job["backbone"]).model

    @torch.no_grad()
    def look(path):
        return model(prepare(read_image(path, as_tensor=True)[None]))

    def seconds(paths):
        times = []
        for path in paths:
            start = time.process_time()
            look(path)
            times.append(time.process_time() - start)
        return sorted(times)[len(times) // 2]

    if not os.path.exists(job["cache"]):
        start = time.process_time()
        patches = sum(len(look(path)) for path in job["train"])
        model.subsample_embedding(min(0.1, job["most"] / patches))
        learnt = {"patches": patches, "train_seconds": time.process_time() - start}
        model.eval()
        learnt["scores"] = [look(path).pred_score.item() for path in job["test"]]
        torch.save(learnt | {"bank": model.memory_bank}, job["cache"])
    learnt = torch.load(job["cache"])
    model.eval().memory_bank = bank = learnt.pop("bank")
    learnt |= {"bank": len(bank), "seconds": seconds(job["test"][:5])}
    # The time depends on the bank's size alone, so this is the time with anomalib's default of 10%.
    model.memory_bank = bank[torch.arange(learnt["patches"] // 10) % len(bank)]
    return learnt | {"seconds_at_default": seconds(job["test"][:5])}


def rapidocr(*paths, **settings):
    """Each frame's lines from the top, and the median processor time from file to text."""
    import cv2
    from rapidocr import RapidOCR

    cv2.setNumThreads(1)
    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    engine = RapidOCR(params={**threads, **settings, "Global.log_level": "error"})
    engine(paths[0])
    texts, times = [], []
    for path in paths:
        start = time.process_time()
        texts.append(list(engine(path).txts or ()))
        times.append(time.process_time() - start)
    return {"seconds": sorted(times)[len(times) // 2], "texts": texts}


def rapidocr_unscaled(*paths):
    """By default it enlarges a small picture to 736 px, which is slower and reads crops worse."""
    return rapidocr(*paths, **{"Det.limit_type": "max", "Det.limit_side_len": 2000})


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
