"""A station's recipes, and the job that is live: a recipe with its lot and its expected text."""

import bisect
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.system.errors import InputError

Selector = Literal["start", "plc", "page", "request"]
_JOBS_KEPT = 256  # for parts that were triggered before the latest changes


@dataclass(frozen=True)
class Recipe:
    """One product. `models` has the cameras that it uses."""

    name: str
    number: int
    models: Mapping[str, LiveModel]


@dataclass(frozen=True)
class Job:
    """What the line is making. With a `problem`, no recipe is live and no part passes."""

    recipe: str | None = None  # as it was asked for; it may be unknown
    lot: str | None = None
    expect: str | Mapping[str, str] | None = None  # in place of the recipe's; perhaps by camera
    problem: str | None = field(default=None, compare=False)
    by: Selector = field(default="start", compare=False)


class RecipeBook:
    """Holds the live job, and those before it. `on_change` is told of each new one, in order."""

    def __init__(
        self,
        recipes: Sequence[Recipe],
        last: Job | None = None,
        on_change: Callable[[Job], None] = lambda job: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.recipes = {recipe.name: recipe for recipe in recipes}
        self._on_change, self._clock, self._lock = on_change, clock, threading.RLock()
        job = last or Job()
        if len(recipes) == 1 and job.recipe is None:
            job = Job(recipes[0].name)
        self._jobs = deque([(-math.inf, self._checked(replace(job, by="start")))], _JOBS_KEPT)
        on_change(self.job)

    @property
    def job(self) -> Job:
        """The one that is live now."""
        return self._jobs[-1][1]

    def job_at(self, moment: float) -> Job:
        """The one that was live at a time of the clock."""
        jobs = self._jobs.copy()
        index = bisect.bisect_right(jobs, moment, key=lambda each: each[0])
        return jobs[index - 1][1] if index else Job(problem="its recipe is no longer known")

    def recipe_of(self, job: Job) -> Recipe | None:
        """None if the job passes nothing."""
        return None if job.problem or job.recipe is None else self.recipes[job.recipe]

    def name_of(self, number: int) -> str:
        """The name of the recipe that the PLC calls so; for an unknown one, such as "number 7"."""
        named = (name for name, recipe in self.recipes.items() if recipe.number == number)
        return next(named, f"number {number}")

    def select(self, by: Selector, recipe: str | None = None, **texts: object) -> Job:
        """Change the recipe, the `lot` or `expect`. Another recipe starts with neither of those."""
        with self._lock:
            job = self.job if recipe in (None, self.job.recipe) else Job(recipe)
            job = replace(job, by=by, **{key: text or None for key, text in texts.items()})  # type: ignore[arg-type]
            if job != self.job or (by == "plc" and self.job.by != "plc"):
                self._jobs.append((self._clock(), self._checked(job)))
                self._on_change(self.job)
            return self.job

    def expected_texts(self, job: Job) -> Mapping[str, str]:
        """By camera, the job's own text. A single one is for the cameras that check any."""
        if not isinstance(job.expect, str):
            return job.expect or {}
        models = self.recipes[job.recipe or ""].models
        checking = [camera for camera, live in models.items() if live.current.expect is not None]
        reading = (camera for camera, live in models.items() if _takes(live, job.expect))
        # If no model takes it, the first one will say why.
        return dict.fromkeys(checking or list(reading) or models, job.expect)

    def _checked(self, job: Job) -> Job:
        if job.recipe is None:
            return replace(job, problem="no recipe has been selected")
        if job.recipe not in self.recipes:
            return replace(job, problem=f"the recipe {job.recipe} is unknown")
        models = self.recipes[job.recipe].models
        try:
            for camera, text in self.expected_texts(job).items():
                if camera not in models:
                    raise InputError(f"the recipe has no camera {camera}")
                models[camera].current.check_expect(text)
        except InputError as error:
            return replace(job, problem=f"the expected text cannot be checked: {error}")
        return replace(job, problem=None)


def _takes(live: LiveModel, expect: str) -> bool:
    try:
        live.current.check_expect(expect)
    except InputError:
        return False
    return True
