from pathlib import Path

from aoi.pipeline.inference.detector import Detector
from aoi.pipeline.tasks.defects.learnt_tone import learnt_tone


def tone_of(detector):
    return learnt_tone(detector.runner, detector.manifest)


def test_the_tone_is_the_one_that_the_model_was_given(rules):
    assert tone_of(rules(bright_copper=False)) == "dark"
    assert tone_of(rules(bright_copper=True)) == "bright"


def test_classes_of_unknown_kinds_tell_no_tone(rules):
    assert tone_of(rules(classes="abcdef")) is None


def test_a_stored_network_tells_its_tone():
    assert tone_of(Detector.load(Path(__file__).parents[1] / "stored/1/models/defects")) == "dark"
