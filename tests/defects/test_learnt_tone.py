from pathlib import Path

from aoi.pipeline.inference.detector import Detector
from aoi.pipeline.tasks.defects.learnt_tone import learnt_tone


def tone_of(detector):
    return learnt_tone(detector.runner, detector.manifest)


def test_the_tone_is_the_one_that_the_model_was_given(rules):
    assert tone_of(rules(bright_copper=False)) == "dark"
    assert tone_of(rules(bright_copper=True)) == "bright"


def test_renamed_classes_tell_the_tone_and_those_of_unknown_kinds_do_not(rules):
    assert tone_of(rules(classes="abcdef")) == "dark"
    other = rules(classes="abcdef")
    assert learnt_tone(other.runner, other.manifest.model_copy(update={"settings": {}})) is None


def test_a_stored_network_tells_its_tone():
    assert tone_of(Detector.load(Path(__file__).parents[1] / "stored/1/models/defects")) == "dark"
