import pytest

from aoi.pipeline.inference.inspector import make_inspector
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.model_manifest import ModelManifest


@pytest.fixture
def rules():
    """Makes an inspector of the model that needs no training, for a tone of copper."""

    def inspector(bright_copper=False, classes=deeppcb.CLASSES, threshold=0.5):
        settings = {
            "bright_copper": bright_copper,
            "box_margin": 8,
            "classes": dict(zip(deeppcb.CLASSES, classes)),
        }
        manifest = ModelManifest(
            task="defects",
            model="image-processing",
            classes=list(classes),
            tile={},
            threshold=threshold,
            settings=settings,
        )
        return make_inspector(manifest, {})

    return inspector
