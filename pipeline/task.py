"""The interface between shared code and a task, such as finding defects on bare boards.

A task is a package under `tasks/`. Its `__init__` defines `TASK`. Each of its plug-ins is a module
of that package which defines `PLUGIN`. Plug-ins are imported on first use, so that a stage loads,
and is rerun for, only the code that it needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from aoi.pipeline.classes import class_key

if TYPE_CHECKING:
    from aoi.pipeline.annotations.labelling import Labelling
    from aoi.pipeline.catalog.cataloguing import Cataloguing
    from aoi.pipeline.evaluation.metrics import Scoring
    from aoi.pipeline.inference.inspecting import Inspector
    from aoi.pipeline.inference.verdicts import VerdictRule
    from aoi.pipeline.onboarding import Onboarding
    from aoi.pipeline.params import DatasetParams
    from aoi.pipeline.report.reporting import Reporting
    from aoi.pipeline.review.reviewing import Reviewing
    from aoi.pipeline.scans.preparation import Preparation
    from aoi.pipeline.simulation import SimulatedLine
    from aoi.pipeline.synthesis import Synthesizer
    from aoi.pipeline.training.context import Model

TASK_NAMES = ("defects", "codes", "components", "anomalies")

# Each plug-in, and the module whose PLUGIN serves a task that has none. None means it is required.
PLUGINS = {
    "cataloguing": "aoi.pipeline.catalog.cataloguing",
    "preparation": None,
    "labelling": "aoi.pipeline.annotations.labelling",
    "synthesis": "aoi.pipeline.synthesis",
    "verdicts": "aoi.pipeline.inference.verdicts",
    "inspecting": "aoi.pipeline.inference.inspecting",
    "scoring": None,
    "onboarding": "aoi.pipeline.onboarding",
    "reporting": "aoi.pipeline.report.reporting",
    "reviewing": "aoi.pipeline.review.reviewing",
    "simulation": None,
}


class ModelSpec(NamedTuple):
    """What must be known of a model before its code is loaded."""

    module: str  # in the task's package `models`; it defines MODEL
    presets: tuple[str, ...] = ()  # beside `default` and `quick`
    is_network: bool = True  # and so has a use for train.steps and the like
    settings: tuple[str, ...] = ()  # those of the task's own keys under `train` that apply to it


@dataclass(frozen=True)
class Task:
    """One kind of inspection."""

    name: str
    image_noun: str  # what an image is called in messages and in metrics.json, such as "scan"
    object_noun: str  # what is looked for in it, such as "defect"
    params: "type[DatasetParams]"
    models: Mapping[str, ModelSpec]
    sample_name: str  # of the dataset that `aoi init --sample` makes from the simulated line
    sample_settings: tuple[str, ...]  # which let that dataset train within a minute
    no_examples_advice: str = "label some, or move the split"  # if train or val has no object
    finding_names: tuple[str, ...] = ()  # labels that the verdict rule gives, whatever the classes

    def predicted_labels(self, classes: Sequence[str]) -> list[str]:
        """`classes`, followed by the other labels that a prediction can have."""
        known = set(map(class_key, classes))
        return [*classes, *(name for name in self.finding_names if class_key(name) not in known)]

    @property
    def cataloguing(self) -> "Cataloguing":
        """Which images of a raw folder are templates, and which folders give verdicts."""
        return _plugin(self.name, "cataloguing")

    @property
    def preparation(self) -> "Preparation[Any]":
        """How an image becomes the pixels that a model sees."""
        return _plugin(self.name, "preparation")

    @property
    def labelling(self) -> "Labelling":
        """What an image's labels are, and which labels training needs."""
        return _plugin(self.name, "labelling")

    @property
    def synthesis(self) -> "Synthesizer[Any]":
        """How further training samples are made from real ones."""
        return _plugin(self.name, "synthesis")

    @property
    def verdicts(self) -> "VerdictRule":
        """How a model is run over an image, and when the image passes."""
        return _plugin(self.name, "verdicts")

    @property
    def inspecting(self) -> "type[Inspector]":
        """How a model meets an image that may be unlike those of its dataset."""
        return _plugin(self.name, "inspecting")

    @property
    def scoring(self) -> "Scoring":
        """When a prediction matches a label, and the headline metrics."""
        return _plugin(self.name, "scoring")

    @property
    def onboarding(self) -> "Onboarding[Any]":
        """What `aoi add` works out from a new folder, and what it prints."""
        return _plugin(self.name, "onboarding")

    @property
    def reporting(self) -> "Reporting[Any]":
        """The task's own metrics and report sections."""
        return _plugin(self.name, "reporting")

    @property
    def reviewing(self) -> "Reviewing":
        """How an image is shown in the review, and what an edit there means."""
        return _plugin(self.name, "reviewing")

    @property
    def simulation(self) -> "SimulatedLine":
        """A simulated production line, for `aoi init --sample`."""
        return _plugin(self.name, "simulation")

    def load_model(self, name: str) -> "Model[Any]":
        """Import one of `models`."""
        return import_module(self.model_module(name)).MODEL

    def model_module(self, name: str) -> str:
        """The full name of the module that defines one of `models`."""
        return f"{package_of(self.name)}.models.{self.models[name].module}"


def get_task(name: str) -> Task:
    """Import the task `name`. Raises ValueError if there is none."""
    if name not in TASK_NAMES:
        raise ValueError(f"should be one of {', '.join(TASK_NAMES)}")
    return import_module(package_of(name)).TASK


def package_of(task: str) -> str:
    """The full name of a task's package."""
    return f"aoi.pipeline.tasks.{task}"


def plugin_module(task: str, plugin: str) -> str:
    """The full name of the module that provides one of PLUGINS for a task."""
    own = f"{package_of(task)}.{plugin}"
    return own if find_spec(own) else PLUGINS[plugin] or own


@cache
def _plugin(task: str, plugin: str) -> Any:
    return import_module(plugin_module(task, plugin)).PLUGIN
