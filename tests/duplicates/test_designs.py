import cv2
import numpy as np
import pytest

from aoi.pipeline.tasks.codes import TASK as CODES
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from tests.helpers import put
from tests.lookalikes import likeness_of, on_backdrop, sets_of


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Two photos of each of six designs, with no groups."""
    folder = tmp_path_factory.mktemp("designs")
    AssemblyLine(designs=6, size=(900, 700)).write(folder)
    return folder / "photos"


def by_design(images):
    names = images["image"]
    return {frozenset(same) for _, same in names.groupby(names.str.partition("_")[0])}


def test_each_design_is_found_upside_down_and_in_other_light(photos, tmp_path):
    images, likeness = likeness_of(photos, COMPONENTS, tmp_path)
    assert sets_of(images, likeness.designs) == by_design(images) and not likeness.copies
    assert likeness_of(photos, COMPONENTS, tmp_path)[1] == likeness
    assert not likeness_of(photos, CODES, tmp_path)[1].designs


@pytest.mark.parametrize("setting", [{}, {"textured": False}, {"turn": 1, "zoom": 0.7}])
def test_a_shared_backdrop_neither_joins_nor_parts_designs(photos, tmp_path, rng, setting):
    for path in sorted(photos.iterdir()):
        put(tmp_path / "raw", path.name, on_backdrop(cv2.imread(str(path), 0), rng, **setting))
    images, likeness = likeness_of(tmp_path / "raw", COMPONENTS, tmp_path / "memory")
    assert sets_of(images, likeness.designs) == by_design(images)


def test_photos_with_no_features_are_each_a_design(tmp_path, rng):
    for tone in range(3):
        put(tmp_path / "raw", f"blank{tone}.png", np.full((300, 400), 90 * tone, np.uint8))
        put(tmp_path / "raw", f"strip{tone}.png", rng.integers(0, 255, (40, 3000), np.uint8))
    _, likeness = likeness_of(tmp_path / "raw", COMPONENTS, tmp_path / "memory")
    assert len(set(likeness.designs.values())) == 6
