import numpy as np
import pytest
import torch

from aoi.pipeline.geometry.boxes import iou
from aoi.pipeline.schema.deeppcb import CLASSES as DEFECT_CLASSES
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.models.gpp import backbones
from aoi.pipeline.tasks.defects.models.gpp import default_boxes as ssd
from aoi.pipeline.tasks.defects.models.image_processing import BlobClassifier
from aoi.pipeline.tasks.defects.params import ScanTiling


def test_default_boxes_and_matching_follow_ssd():
    defaults = ssd.default_boxes(torch.zeros(1, 1, 8, 8), 8, 25.6)
    sizes = defaults[:3, 2:] - defaults[:3, :2]
    assert (sizes[:, 0] / sizes[:, 1]).tolist() == pytest.approx([0.5, 1, 2])
    assert sizes.prod(1).tolist() == pytest.approx([25.6**2] * 3)
    truth = torch.tensor([[[8.0, 8, 34, 33], [50, 50, 56, 56], [0, 0, 0, 0]]])
    labels, boxes = ssd.assign(defaults, truth, torch.tensor([[2, 4, -1]]))
    close = iou(defaults.numpy(), truth[0, 0].numpy()) > 0.5
    assert (labels[0] == 2).tolist() == close.tolist() and close.sum() > 1
    assert (labels == 4).sum() == 1  # too small to reach 0.5, it still takes its best box
    torch.testing.assert_close(ssd.decode(ssd.encode(boxes, defaults), defaults), boxes)


def test_resnet18_has_the_published_size():
    # 11,689,512, less its 513,000 in the classifier and 6,272 for two more input channels.
    assert sum(p.numel() for p in backbones.resnet18(64).parameters()) == 11_170_240


def test_the_rules_name_six_drawn_defects():
    template = np.full((200, 400), 255, np.uint8)
    template[40:70], template[100:130] = 0, 0
    scan = template.copy()
    spots = {
        "open": (20, 40, 30, 70),
        "short": (80, 70, 90, 100),
        "mousebite": (140, 40, 152, 52),
        "spur": (200, 130, 212, 144),
        "copper": (260, 165, 272, 177),
        "pin-hole": (320, 111, 330, 119),
    }
    for x1, y1, x2, y2 in spots.values():
        scan[y1:y2, x1:x2] ^= 255
    manifest = ModelManifest(
        task="defects",
        model="image-processing",
        classes=DEFECT_CLASSES,
        tile=ScanTiling(),
        threshold=0,
        settings={"bright_copper": False, "box_margin": 0},
    )
    found = BlobClassifier({}, manifest).detect([scan, template])
    assert {
        DEFECT_CLASSES[s.argmax()]: tuple(box) for s, box in zip(found.class_probs, found.boxes)
    } == spots
