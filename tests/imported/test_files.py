from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from aoi.pipeline.imported.model import MODEL
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import AnnotateParams, OneClass
from aoi.pipeline.system.errors import InputError
from tests.imported import graphs

PARTS = AnnotateParams(classes=["capacitors", "diodes", "resistors"])


def detect(path, photo, annotate=PARTS, task="components"):
    params = SimpleNamespace(train=SimpleNamespace(weights=str(path)), annotate=annotate)
    taken = MODEL.train(SimpleNamespace(params=params))
    manifest = ModelManifest(
        task=task,
        model="onnx",
        classes=annotate.classes,
        tile={},
        threshold=0,
        settings=taken.settings,
    )
    sessions = {name: open_session(graph) for name, graph in taken.graphs.items()}
    return MODEL.runner(sessions, manifest).detect([photo]).ranked(annotate.classes)


def photo_with(box, size=(300, 200), red=204):
    photo = np.zeros((*size[::-1], 3), np.uint8)
    photo[box[1] : box[3], box[0] : box[2], 2] = red
    return photo


@pytest.mark.parametrize("has_nms", [False, True])
@pytest.mark.parametrize("shape", ["1, 3, 160, 320", "batch, 3, height, width"])
def test_a_yolo_box_comes_back_in_the_photos_pixels_with_its_own_score(
    has_nms, shape, tmp_path, rng
):
    path = graphs.yolo(tmp_path / "a.onnx", has_nms, shape)
    for _ in range(20):  # photos of one tile and of several, with the box across seams too
        size = rng.integers(100, 1500, 2)
        corner = rng.integers(0, size - 60)
        box = (*corner, *(corner + rng.integers(30, 60, 2)))
        (best,) = detect(path, photo_with(box, size))
        assert best.label == "capacitors" and best.score == pytest.approx(0.8, abs=0.005)
        assert best.box == pytest.approx(box, abs=4.1)  # a pixel of the model's input


def test_nms_keeps_one_box_of_each_class(tmp_path):
    photo = photo_with((40, 50, 90, 100))
    found = detect(graphs.yolo(tmp_path / "a.onnx"), photo, task="anomalies")  # which has no tiles
    assert [(each.label, round(each.score, 2)) for each in found] == [
        ("capacitors", 0.8),
        ("resistors", 0.2),
    ]


def test_classes_go_by_name_through_aliases_and_the_ignored_are_dropped(tmp_path):
    path = graphs.yolo(tmp_path / "a.onnx", names="{0: 'screw', 1: 'LED'}")
    with pytest.raises(InputError, match=r"a\.onnx has classes that the dataset lacks: screw, LED"):
        detect(path, photo_with((40, 50, 90, 100)))
    named = PARTS.model_copy(update={"aliases": {"led": "diodes"}, "ignore": ["Screw"]})
    assert [each.label for each in detect(path, photo_with((40, 50, 90, 100)), named)] == ["diodes"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "segment"}, "task segment"),
        ({"head": "RTDETRDecoder"}, "RT-DETR"),
        ({"description": "Ultralytics rt-detr-l model"}, "RT-DETR"),
        ({"names": "{0: 'capacitors'}"}, "which no YOLO detector gives"),
        ({"names": "[" * 500}, "does not state its classes"),
        ({"shape": "4, 3, 160, 320"}, "batch of 1"),
        ({"shape": "1, 160, 320, 3"}, "is no ONNX model|does not take one image"),
        ({"author": "someone"}, "neither a detector .* its outputs are output0"),
    ],
)
def test_what_is_not_understood_is_refused(options, cause, tmp_path):
    with pytest.raises(InputError, match=f"train.weights: .*a.onnx .*({cause})"):
        detect(graphs.yolo(tmp_path / "a.onnx", **options), None)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 a checkpoint", b"\x08\x09"])
def test_a_file_that_is_no_model_is_refused(content, tmp_path):
    (tmp_path / "best.pt").write_bytes(content)
    with pytest.raises(InputError, match=r"best\.pt is no ONNX model"):
        detect(tmp_path / "best.pt", None)


@pytest.mark.parametrize("shape", ["1, 3, 100, 100", "1, 3, height, width"])
def test_anomalibs_score_is_kept_and_its_box_is_around_the_peak(shape, tmp_path):
    photo = photo_with((30, 40, 90, 100)) | photo_with((210, 140, 240, 160), red=150)
    (found,) = detect(graphs.anomalib(tmp_path / "a.onnx", shape), photo, OneClass(), "anomalies")
    assert found.score == pytest.approx(0.8) and found.box == pytest.approx((30, 40, 90, 100))


def test_scores_that_anomalib_has_not_normalised_keep_their_order(tmp_path):
    path = graphs.anomalib(tmp_path / "a.onnx", gain=40.0)
    photos = (photo_with((30, 40, 90, 100), red=red) for red in (20, 100, 200))
    scores = [detect(path, photo, OneClass(), "anomalies")[0].score for photo in photos]
    assert 0 < scores[0] < scores[1] < scores[2] < 1


def test_anomalib_is_refused_where_classes_are_wanted(tmp_path):
    with pytest.raises(InputError, match="use it with the task anomalies"):
        detect(graphs.anomalib(tmp_path / "a.onnx"), None)


def test_weights_in_a_file_beside_the_model_are_taken_in(tmp_path):
    model = onnx.load(graphs.anomalib(tmp_path / "plain.onnx"))
    (constant,) = (node for node in model.graph.node if node.output == ["gain"])
    model.graph.node.remove(constant)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([0.5]), "gain"))
    options = {"save_as_external_data": True, "location": "a.onnx.data", "size_threshold": 0}
    onnx.save(model, tmp_path / "a.onnx", **options)
    photo = photo_with((30, 40, 90, 100))
    assert detect(tmp_path / "a.onnx", photo, OneClass(), "anomalies")[0].score == pytest.approx(
        0.4
    )
    (tmp_path / "a.onnx.data").unlink()
    with pytest.raises(InputError, match=r"keeps its weights in a\.onnx\.data"):
        detect(tmp_path / "a.onnx", photo, OneClass(), "anomalies")
