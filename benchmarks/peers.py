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
    """anomalib's PatchCore with its defaults. The JSON file `job` is written by anomalies.py."""
    import torch
    from anomalib.data.utils import read_image
    from anomalib.models import Patchcore
    from anomalib.models.components import KCenterGreedy

    with open(job) as file:
        job = json.load(file)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    prepare = Patchcore.configure_pre_processor().transform
    defaults = Patchcore()
    model = defaults.model

    @torch.no_grad()
    def look(path):
        return model(prepare(read_image(path, as_tensor=True)[None]))

    if not os.path.exists(job["cache"]):
        for path in job["train"]:
            look(path)
        KCenterGreedy.select_coreset_idxs = _farthest_points
        model.subsample_embedding(defaults.coreset_sampling_ratio)
        model.eval()
        scores = [look(path).pred_score.item() for path in job["test"]]
        torch.save({"scores": scores, "bank": model.memory_bank}, job["cache"])
    learnt, times = torch.load(job["cache"]), []
    model.eval().memory_bank = learnt["bank"]
    for path in job["test"][:5]:
        start = time.process_time()
        look(path)
        times.append(time.process_time() - start)
    return {"scores": learnt["scores"], "seconds": sorted(times)[len(times) // 2]}


def _farthest_points(sampler, batch=1024):
    """anomalib's greedy coreset in seconds, where its own loop takes minutes for each product.

    The rule is the same: always the point that is farthest from those chosen. Only the `batch`
    farthest points are kept up to date, for as long as no other can be farther.
    """
    import torch

    points = sampler.model.fit(sampler.embedding).transform(sampler.embedding)
    chosen = fresh = [int(torch.randint(len(points), (1,)))]
    distances = torch.full((len(points),), torch.inf)
    while len(chosen) < sampler.coreset_size:
        distances = torch.minimum(distances, torch.cdist(points, points[fresh]).amin(1))
        farthest, numbers = distances.topk(min(batch, len(points)))
        between, bound, fresh = torch.cdist(points[numbers], points[numbers]), farthest[-1], []
        while farthest.max() >= bound and len(fresh) < batch:
            fresh.append(int(numbers[best := farthest.argmax()]))
            farthest = torch.minimum(farthest, between[best])
        chosen = chosen + fresh
    return chosen[: sampler.coreset_size]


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
