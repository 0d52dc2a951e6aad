import numpy as np
import pytest
from faster_coco_eval.core import mask as coco

from aoi.pipeline.annotations.run_lengths import brush_box, coco_mask_box
from aoi.pipeline.annotations.shapes import read_shape
from aoi.pipeline.system.errors import InputError


def test_the_box_of_a_compressed_mask_is_that_of_cocos_own_tools(rng):
    for _ in range(100):
        mask = np.zeros(rng.integers(1, 90, 2), np.uint8, order="F")
        for y, x in rng.integers(0, mask.shape, (3, 2)):
            mask[y : y + rng.integers(1, 60), x : x + rng.integers(1, 20)] = 1
        encoded = coco.encode(mask)
        x, y, width, height = coco.toBbox(encoded)
        box = coco_mask_box("a", encoded["counts"].decode(), *mask.shape)
        assert box[1:5] == (x, y, x + width, y + height)


def test_a_mask_costs_no_more_than_its_text_whatever_size_it_claims():
    side = 10**9
    assert coco_mask_box("a", [side, side * (side - 1)], side, side)[1:5] == (1, 0, side, side)
    with pytest.raises(InputError, match="impossibly long"):
        coco_mask_box("a", "o" * 10**6, 9, 9)
    with pytest.raises(InputError, match="ends too early"):
        brush_box("a", [255] * 1000, 9)


def test_any_bytes_give_a_box_or_a_fault(rng):
    boxes = 0
    for _ in range(300):
        data = [0, 0, 0, 40, *rng.integers(0, 256, rng.integers(40)).tolist()]
        for shape in (
            read_shape("a", lambda data=data: brush_box("a", data, 5)),
            read_shape(
                "a", lambda data=data: coco_mask_box("a", bytes(data).decode("latin1"), 5, 5)
            ),
        ):
            assert shape.fault or (0 <= shape.x1 < shape.x2 <= 5 and 0 <= shape.y1 < shape.y2)
            boxes += not shape.fault
    assert boxes > 0
