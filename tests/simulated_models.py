"""Labels and predictions drawn from a known quality, to test what is said about them."""

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.comparison import count_mistakes, overall_verdict
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import Units, changes
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.tasks.defects import TASK as DEFECTS


def simulate_labels(rng, count, classes=6, group_size=1):
    names = np.arange(count).astype(str)
    images = pd.DataFrame({"image": names, "group": (np.arange(count) // group_size).astype(str)})
    per_image = rng.poisson(6.3, count)
    x = np.concatenate([np.arange(n) for n in per_image]) * 100.0
    truth = pd.DataFrame(
        {"image": names.repeat(per_image), "label": rng.integers(classes, size=len(x)).astype(str)}
    )
    return images, truth.assign(x1=x, y1=0.0, x2=x + 35, y2=35.0)


def simulate_model(rng, images, truth, miss=0.02, group_spread=0.0):
    """With `group_spread`, this model happens to suit some groups better than others."""
    groups = images["group"].to_numpy(int)[truth["image"].to_numpy(int)]
    luck = rng.lognormal(-(group_spread**2) / 2, group_spread, len(images))[groups]
    found = truth[rng.random(len(truth)) > miss * luck].copy()
    found[XYXY] += rng.normal(0, 2, (len(found), 4))
    false = truth.sample(frac=0.1, random_state=rng).assign(y1=200.0, y2=235.0)
    scores = np.concatenate([rng.beta(12, 1.5, len(found)), rng.beta(1.5, 3, len(false))])
    return pd.concat([found, false], ignore_index=True).assign(score=scores)


def scored(seed, count, classes=6, lose=0.0, group_size=1, group_spread=0.0, same_model=False):
    """Two models of equal quality, the second of which then loses detections."""
    rng = np.random.default_rng(seed)
    images, truth = simulate_labels(rng, count, classes, group_size)
    old = simulate_model(rng, images, truth, group_spread=group_spread)
    new = old if same_model else simulate_model(rng, images, truth, group_spread=group_spread)
    new = new[rng.random(len(new)) >= lose]
    scorers = [Scorer(images["image"], model, truth, 0.5, DEFECTS) for model in (old, new)]
    return changes(*scorers, Units.of(images)), count_mistakes(*scorers)


def trial(*arguments, **options):
    """The rows' verdicts that claim a difference, and the verdict of the whole comparison."""
    rows, counts = scored(*arguments, **options)
    return {row.verdict for row in rows} & {"better", "worse"}, overall_verdict(
        rows, counts, DEFECTS
    )
