import pandas as pd
import pytest

from aoi.pipeline.evaluation import uncertainty
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import Units, rate_upper_bound
from tests.simulated_models import scored, trial


@pytest.mark.parametrize("world", [{"classes": 20}, {"group_size": 4, "group_spread": 1.2}])
def test_equal_models_are_seldom_called_different(world):
    # At a true rate of 5%, more than 5 of 40 has a chance of 1.4%.
    assert sum(bool(trial(seed, 80, **world)[0]) for seed in range(40)) <= 5


def test_losing_two_percent_on_500_images_is_caught():
    assert all("worse" in trial(seed, 500, lose=0.02, same_model=True)[0] for seed in range(5))


def test_a_model_equals_itself_and_a_few_images_prove_nothing():
    assert trial(0, 50, same_model=True)[0] == set()
    assert trial(0, 3, lose=0.9)[0] == set()


def test_groups_are_resampled_only_when_there_are_enough():
    names = [
        Units.of(pd.DataFrame({"group": [n % groups for n in range(100)]})).name
        for groups in (11, 25, 100)
    ]
    assert names == ["image", "group", "image"]


def test_the_upper_bound_is_the_exact_one():
    assert rate_upper_bound(0, 300) == pytest.approx(1 - 0.05 ** (1 / 300))
    assert rate_upper_bound(2, 20) == pytest.approx(0.2826, abs=1e-4)  # from binomial tables


def test_a_large_test_split_is_resampled_in_smaller_parts_to_the_same_result(monkeypatch):
    whole = scored(0, 60, lose=0.1)[0]
    sizes, measure = [], Scorer.measure

    def noting_the_size(self, weights):
        sizes.append(weights.size)
        return measure(self, weights)

    monkeypatch.setattr(Scorer, "measure", noting_the_size)
    monkeypatch.setattr(uncertainty, "_MOST_WEIGHTS", 4200)
    assert scored(0, 60, lose=0.1)[0] == whole and max(sizes) == 4200
