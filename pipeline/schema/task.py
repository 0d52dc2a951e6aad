"""The interface between shared code and a task, such as finding defects on bare boards.

Each package under `tasks/` subclasses `Task`, and names its instance `TASK`. A member imports its
code when it is first used. So a stage loads only what it needs, and its fingerprint covers only
that.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from typing_extensions import TypeVar

from aoi.pipeline.schema.classes import class_key

if TYPE_CHECKING:
    from pathlib import Path

    from aoi.pipeline.annotations.labelling import Labelling
    from aoi.pipeline.annotations.onboarding import Onboarding
    from aoi.pipeline.catalog.cataloguing import Cataloguing
    from aoi.pipeline.evaluation.metrics import Scoring
    from aoi.pipeline.inference.inspector import Inspector
    from aoi.pipeline.report.reporting import Evaluation, ReportSections
    from aoi.pipeline.review.reviewing import Reviewing
    from aoi.pipeline.samples.sample import Sample
    from aoi.pipeline.samples.synthesis import SyntheticSample
    from aoi.pipeline.schema.params import DatasetParams
    from aoi.pipeline.tiles.preparation import Preparation
    from aoi.pipeline.tiles.shards import TileStore
    from aoi.pipeline.training.context import ModelCode

TASK_NAMES = ("defects", "codes", "components", "anomalies")
_COMPARED = ".compared"

Params = TypeVar("Params", bound="DatasetParams", default=Any)


class ModelSpec(NamedTuple):
    """Which parameters a model takes, so that they can be checked without importing its code."""

    presets: tuple[str, ...] = ()  # beside `default` and `quick`
    is_network: bool = True  # if not, train.steps, batch_size and the like are refused
    settings: tuple[str, ...] = ()  # the task-specific keys under `train` that this model accepts


class Task(ABC, Generic[Params]):
    """One kind of inspection. A subclass overrides the members in which it differs."""

    name: str
    image_noun: str  # what an image is called in messages and in metrics.json, such as "scan"
    object_noun: str  # what is looked for in it, such as "defect"
    params: type[Params]
    sample_name: str  # of the dataset that `aoi init --sample` makes from the simulated line
    sample_settings: tuple[str, ...] = ()  # parameter overrides, so that it trains within a minute
    no_examples_advice: str = "label some, or move the split"  # if train or val has no object
    finding_names: tuple[str, ...] = ()  # labels that a prediction can have besides the classes

    def __init_subclass__(cls) -> None:
        """Refuse a misspelt member, which would leave the default in force."""
        known = {*dir(Task), *Task.__annotations__}
        if unknown := [name for name in vars(cls) if name not in known and name[0] != "_"]:
            raise TypeError(f"a task has no member {unknown[0]!r}")

    def predicted_labels(self, classes: Sequence[str]) -> list[str]:
        """`classes`, followed by the other labels that a prediction can have."""
        known = set(map(class_key, classes))
        return [*classes, *(name for name in self.finding_names if class_key(name) not in known)]

    @property
    def cataloguing(self) -> "Cataloguing":
        """The rules for finding templates, masks and verdict folders in a raw folder."""
        from aoi.pipeline.catalog.cataloguing import Cataloguing

        return Cataloguing()

    @property
    def labelling(self) -> "Labelling":
        """The rules for reading an image's labels, and for which labels training needs."""
        from aoi.pipeline.annotations.labelling import Labelling

        return Labelling()

    @property
    def onboarding(self) -> "Onboarding[Params]":
        """The parameters that `aoi add` suggests for a new folder, and the summary it prints."""
        from aoi.pipeline.annotations.onboarding import Onboarding

        return Onboarding()

    @property
    @abstractmethod
    def preparation(self) -> "Preparation[Any]":
        """How an image becomes the pixels that a model sees."""

    @property
    def inspector(self) -> "type[Inspector]":
        """The `Inspector` class that runs a model on an image and gives the verdict."""
        from aoi.pipeline.inference.inspector import Inspector

        return Inspector

    @property
    @abstractmethod
    def scoring(self) -> "Scoring":
        """When a prediction matches a label, and the headline metrics."""

    def scored_with_templates(self) -> "Task[Params]":
        """The task whose `scoring` and nouns apply if the images of a dataset have templates."""
        return self

    @property
    def reviewing(self) -> "Reviewing":
        """How an image is shown in the review, and what an edit there means."""
        from aoi.pipeline.review.reviewing import Reviewing

        return Reviewing()

    @abstractmethod
    def load_model(self, model: str) -> "ModelCode[Params]":
        """The code that trains and runs `model`, a value of `train.model`. KeyError if unknown."""

    @abstractmethod
    def simulate(self, folder: "Path") -> None:
        """Fill `folder` with a simulated line's images and labels, for `aoi init --sample`."""

    def synthetic_samples(
        self, trainset: "Sequence[Sample]", store: "TileStore", params: Params, cores: int
    ) -> "Iterator[SyntheticSample]":
        """Yield synthetic training samples made from `trainset`; by default none.

        The result must not depend on `cores`, the number of processes.
        """
        return iter(())

    def report_sections(self, evaluation: "Evaluation[Params]") -> "ReportSections":
        """The task's own metrics, and its own sections of the report."""
        from aoi.pipeline.report.reporting import ReportSections

        return ReportSections()


def get_task(name: str) -> Task:
    """Import the task `name`. Raises ValueError if there is none."""
    if name.endswith(_COMPARED):  # as metrics.json may have it
        return get_task(name.removesuffix(_COMPARED)).scored_with_templates()
    if name not in TASK_NAMES:
        raise ValueError(f"should be one of {', '.join(TASK_NAMES)}")
    task: Task = import_module(f"aoi.pipeline.tasks.{name}").TASK
    return task
