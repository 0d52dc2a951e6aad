from unittest.mock import Mock

import numpy as np
import pytest

from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.tasks.codes import synthesis
from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.params import CodeSynthesis
from aoi.pipeline.tasks.codes.synthesis import damage
from aoi.pipeline.tasks.codes.synthesis.operations import METHODS
from aoi.project.code.fingerprints import sources

CODE = Code(np.array([170.0, 150]), np.array([144.0, 66]))


@pytest.fixture
def printed(rng):
    """Dots that are known, on a grainy ground with a stripe."""
    dots = np.zeros((300, 340), bool)
    dots[117:183, 98:242] = np.kron(
        rng.random((11, 24)) < 0.6, np.pad(np.ones((3, 4)), ((1, 2), (1, 1)))
    )
    ground = rng.normal(170, 3, dots.shape)
    ground[:, 120:160] -= 50
    return (ground * np.where(dots, 0.3, 1)).astype(np.uint8), dots


@pytest.mark.parametrize("light", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_negative_damages_the_code_and_a_decoy_leaves_it_alone(printed, rng, method, light):
    (frame, dots), lettering = printed, Lettering(light)
    frame, on_code, decoys = lettering.with_dark_ink(frame), np.s_[117:183, 98:242], []
    for _ in range(15):
        negative = damage(frame, CODE, lettering, method, False, rng)
        assert (np.abs(negative.astype(int) - frame)[on_code] > 20).sum() > 0.08 * dots.sum()
        decoys.append(damage(frame, CODE, lettering, method, True, rng))
        assert np.array_equal(decoys[-1][on_code], frame[on_code])
    assert np.mean([(decoy != frame).sum() > 100 for decoy in decoys]) > 0.7


def test_partly_missing_goes_down_to_a_sixth_of_the_height(printed, rng):
    frame, dots = printed
    edits = (damage(frame, CODE, Lettering(), "partly-missing", False, rng) for _ in range(60))
    lost = [(edit[dots] > frame[dots] * 1.8).mean() for edit in edits]
    assert min(lost) > 0.07 and np.quantile(lost, 0.1) < 1 / 6 and max(lost) > 0.4


def test_nothing_is_made_where_there_is_no_code_to_damage(rng):
    blank = np.full((300, 340), 150, np.uint8)
    assert damage(blank, CODE, Lettering(), "missing", False, rng) is None


def test_the_simulated_printer_shares_no_code_with_synthesis():
    printer = sources("aoi.pipeline.tasks.codes.simulation.bottles")
    assert printer and not [path for path in printer if "synthesis" in path or "locator" in path]
    assert not [
        path for path in sources("aoi.pipeline.tasks.codes.synthesis") if "simulation" in path
    ]


def test_the_number_of_synthetic_frames_stops_growing_with_the_dataset(monkeypatch):
    def planned(good, frames="balanced"):
        samples = [Sample("a.png", "train", "labelled", None, [])] * good
        params = CodeSynthesis(frames=frames)
        return next(synthesis.synthesize_split(samples, store, look, params, 1))

    store, look = Mock(read_window=lambda _: [None]), Mock(locate=lambda _: CODE)
    monkeypatch.setattr(synthesis, "generate", lambda total, *_: [total])
    assert [planned(good) for good in (4000, 10_000, 500_000)] == [8000, 20_000, 20_000]
    assert planned(500_000, frames=30_000) == 30_000
