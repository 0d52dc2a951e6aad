import numpy as np
import pandas as pd
import pytest
from scipy import stats

from aoi.pipeline.evaluation import uncertainty
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import Units, exact_limits, intervals
from tests.evaluation.planted import planted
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


def of_scipy(events, trials):
    return pytest.approx(tuple(stats.binomtest(events, trials).proportion_ci()), abs=1e-9)


@pytest.mark.parametrize(("events", "trials"), [(0, 300), (2, 20), (3, 12), (1, 1), (12, 12)])
def test_the_limits_of_a_rate_are_the_exact_ones(events, trials):
    assert exact_limits(events, trials) == of_scipy(events, trials)


def test_every_counted_figure_has_the_limits_of_its_count():
    results = planted(found=7, missed=2, good=9, rejected=3)
    found = intervals(results.test, Units.of(results.scored("test")))
    assert found["good_reject_rate"] == of_scipy(3, 12) and found["precision"] == of_scipy(7, 10)
    assert found["bad_pass_rate"] == of_scipy(2, 9) and found["recall"] == of_scipy(7, 9)
    assert tuple(f / (2 - f) for f in found["f_score"]) == of_scipy(7, 12)
    poisson = stats.chi2.ppf([0.025, 0.975], [2 * 3, 2 * 4]) / 2
    assert found["false_calls_per_scan"] == pytest.approx(poisson / 21)


@pytest.mark.parametrize(("boards", "spread"), [(40, 0), (40, 1.5), (8, 1), (3, 0.5)])
def test_the_limits_hold_the_true_rate_when_mistakes_come_in_clusters(rng, boards, spread):
    def chances(count):
        return stats.logistic.cdf(rng.normal(-1.5, spread, count))

    units, truth, held = Units("image", np.arange(boards), boards), chances(10**6).mean(), []
    for _ in range(1000):
        parts = rng.integers(10, 50, boards)
        low, high = units.rate_limits(rng.binomial(parts, chances(boards)), parts)
        held.append(low < truth < high)
    assert 0.92 < np.mean(held) < (0.985 if boards == 40 else 1.01)


def test_mistakes_on_one_board_prove_less_than_as_many_on_all():
    units, parts = Units("image", np.arange(20), 20), np.full(20, 20)
    on_one, on_all = np.array([20] + [0] * 19), np.ones(20)
    assert units.rate_limits(on_one, parts) == of_scipy(1, 20)
    assert units.count_limits(on_one, on_all)[1] > 3 * units.count_limits(on_all, on_all)[1]
    assert Units("image", np.zeros(1, int), 1).rate_limits([50], [50]) == of_scipy(1, 1)


def test_a_large_test_split_is_resampled_in_smaller_parts_to_the_same_result(monkeypatch):
    whole = scored(0, 60, lose=0.1)[0]
    sizes, measure = [], Scorer.measure

    def noting_the_size(self, weights):
        sizes.append(weights.size)
        return measure(self, weights)

    monkeypatch.setattr(Scorer, "measure", noting_the_size)
    monkeypatch.setattr(uncertainty, "_MOST_WEIGHTS", 4200)
    assert scored(0, 60, lose=0.1)[0] == whole and max(sizes) == 4200
