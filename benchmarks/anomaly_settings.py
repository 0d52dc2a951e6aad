"""Leave one product out: what the next product gets from constants that the others chose.

It varies the four constants of `patch_knn/comparison.py` that turn distances into a score. The
distances are noted while anomalies.py trains and inspects, so no network runs again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import report
from sklearn.metrics import roc_auc_score

from aoi.pipeline.tasks.anomalies.models.patch_knn import comparison, fitting, learning

CHOICES = {
    "_CONTRAST_POWER": (0, 0.1, 0.2),
    "_FORGIVEN": (0, 0.3, 0.6),
    "_LAYOUT_SHARE": (0, 0.1, 0.3),
    "_LAYOUT_WEIGHT": (0.15, 0.35, 0.6, 1),
}


@dataclass
class Noted:
    """A picture's maps are its patch distances, layout distances and contrast."""

    last: tuple | None = None  # the maps of the picture that was compared last
    good: list[tuple] = field(default_factory=list)  # of the remembered ones, each left out


@contextmanager
def noting_distances() -> Iterator[Noted]:
    """Notes the maps as they were before any of the constants was applied."""
    noted, compare = Noted(), comparison.Comparer.compare

    def comparing(comparer, cells, without=()):
        found = compare(comparer, cells, without)
        contrast = np.maximum(cells.contrast, comparer._memory.contrast) + comparison._NOISE
        weight, forgiven = contrast**comparison._CONTRAST_POWER, comparison._FORGIVEN
        whole = found.patch + forgiven / (1 - forgiven) * np.median(found.patch)
        noted.last = whole / weight, found.layout / weight, contrast
        return found

    def fit_memory(*arguments):
        noted.good.clear()
        return fitting.fit_memory(*arguments)

    def hottest(difference):
        noted.good.append(noted.last)
        return fitting.hottest(difference)

    with (
        patch.object(comparison.Comparer, "compare", comparing),
        patch.multiple(learning, fit_memory=fit_memory, hottest=hottest),
    ):
        yield noted


def aurocs(good: list, tested: list, is_bad: pd.Series) -> pd.Series:
    """One product's AUROC for every choice. `tested` has None for a photo that always fails."""

    def difference(maps: tuple) -> comparison.Difference:
        patches, layout = np.array(maps[:2]) * maps[2] ** comparison._CONTRAST_POWER
        patches -= comparison._FORGIVEN * np.median(patches)
        return fitting.hottest(comparison.Difference(patches, layout, layout[..., None]))

    found = {}
    for values in product(*CHOICES.values()):
        with patch.multiple(comparison, **dict(zip(CHOICES, values))):
            scale, _ = fitting.fit_scale([*map(difference, good)], [])
            heats = [scale.heat(difference(maps)).max() if maps else 1e9 for maps in tested]
        found[values] = roc_auc_score(is_bad, heats)
    return pd.Series(found)


def report_choices(table: pd.DataFrame) -> None:
    """`table` has a column of `aurocs` for each product."""
    each = {name: table[name][table.drop(columns=name).mean(axis=1).idxmax()] for name in table}
    report("each product, by the others' choice", **each, mean=np.mean([*each.values()]))
    means, shipped = table.mean(axis=1), tuple(getattr(comparison, name) for name in CHOICES)
    best = dict(zip(CHOICES, map(float, means.idxmax())))
    report("all choices", shipped=means[shipped], worst=means.min(), best=means.max(), **best)
