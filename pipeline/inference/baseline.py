"""The usual scores, brightness and sharpness of a model's images, to measure drift against."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from aoi.pipeline.inference.appearance import Appearance
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.rows import REJECTS, Verdict

PROVENANCE_KEY = "baseline"
_QUANTILES = 0.02, 0.98

Range = tuple[float, float]


class DriftBaseline(BaseModel):
    """The 2nd and 98th percentile of each quantity, or None if there were no values."""

    images: int
    rejects: int  # how many of the images did not pass
    score: Range | None  # of the images that passed
    brightness: Range | None
    sharpness: Range | None

    @classmethod
    def measure(
        cls, answers: Sequence[tuple[Verdict, float | None]], appearances: Sequence[Appearance]
    ) -> Self:
        """The baseline of (verdict, score) pairs and of `appearances`, maybe of other images."""
        passed = [score or 0 for verdict, score in answers if verdict not in REJECTS]
        return cls(
            images=len(answers),
            rejects=len(answers) - len(passed),
            score=_range_of(passed),
            brightness=_range_of([each.brightness for each in appearances]),
            sharpness=_range_of([each.sharpness for each in appearances]),
        )

    @classmethod
    def of_model(cls, manifest: ModelManifest) -> Self | None:
        """The baseline that training stored. None for release 0.1, or with no real image in val."""
        stored = manifest.provenance.get(PROVENANCE_KEY)
        baseline = cls.model_validate(stored) if stored else None
        return baseline if baseline and baseline.images and baseline.brightness else None


def _range_of(values: Sequence[float]) -> Range | None:
    if not values:
        return None
    low, high = np.quantile(values, _QUANTILES).round(4).tolist()
    return low, high
