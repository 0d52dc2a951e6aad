from aoi.project.guards.params_merging import merge_params
from aoi.project.params_file import parse


def params(photos, seed=0, steps=100):
    return f"""datasets:
  line:  # the first line
    split:
      seed: {seed}
      design_photos: {list(photos)}
    train:
      steps: {steps}
"""


def test_both_sides_designs_are_kept_with_their_other_edits():
    merged = merge_params(params("ab"), params("abc", seed=4), params("bd", steps=7))
    assert parse(merged) == parse(params("bcd", seed=4, steps=7))
    assert "# the first line" in merged


def test_a_true_conflict_is_left_to_git():
    assert merge_params(params("a"), params("ab", steps=1), params("ac", steps=2)) is None
    assert merge_params("", "datasets: [", params("a")) is None
