import numpy as np
import pytest
from scipy import ndimage

from aoi.pipeline.tasks.defects.kinds import KINDS
from aoi.pipeline.tasks.defects.pixels.difference import difference
from aoi.pipeline.tasks.defects.synthesis.hard_clean import hard_clean
from aoi.pipeline.tasks.defects.synthesis.painting import add_defect

EIGHT = np.ones((3, 3))


@pytest.mark.parametrize("kind", KINDS)
def test_each_defect_does_to_the_nets_what_its_name_says(layout, kind, rng):
    before, sizes = layout[150:790, 300:940], set()
    nets, count = ndimage.label(before, EIGHT)
    for _ in range(25):
        after = before.copy()
        box = add_defect(after, kind, np.zeros_like(after), rng)
        changed = after != before
        y, x = np.nonzero(changed)
        assert box.tolist() == [x.min(), y.min(), x.max() + 1, y.max() + 1]
        sizes.add(len(x))
        gained = ndimage.label(after, EIGHT)[1] - count
        rim = ndimage.binary_dilation(changed, EIGHT) & ~changed
        touched = set(nets[rim]) - {0}
        assert (
            before[changed].all()
            if kind in ("open", "mousebite", "pin-hole")
            else after[changed].all()
        )
        assert {
            "open": gained == 1,
            "short": gained == -1 and len(touched) == 2,
            "mousebite": gained == 0 and not before[rim].all(),
            "spur": gained == 0 and len(touched) == 1,
            "pin-hole": gained == 0 and before[rim].all(),
            "copper": gained == 1 and not touched,
        }[kind]
    assert len(sizes) > 15 and max(sizes) > 2.5 * min(sizes)


def test_nothing_is_painted_where_no_place_suits(rng):
    bare = np.zeros((200, 200), bool)
    assert [k for k in KINDS if add_defect(bare.copy(), k, bare, rng) is not None] == ["copper"]


def test_a_hard_clean_pair_differs_at_edges_only_and_keeps_its_nets(layout, rng):
    template, differing = layout * np.uint8(255), 0
    near_edges = ndimage.binary_dilation(layout, iterations=5) & ~ndimage.binary_erosion(
        layout, iterations=5
    )
    for _ in range(5):
        scan = hard_clean(template, rng)
        assert not (scan != template)[~near_edges].any()
        assert ndimage.label(scan, EIGHT)[1] == ndimage.label(template, EIGHT)[1]
        differing += np.count_nonzero(difference(scan, template))
    assert differing > 0
