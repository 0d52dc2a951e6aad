"""The report on anomalies also has results by kind of fault, what the threshold vouches for, and
heat maps.
"""

from pathlib import Path
from typing import NamedTuple, TypedDict

import cv2
import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.metrics import rounded
from aoi.pipeline.evaluation.results import Results, stated_kinds
from aoi.pipeline.evaluation.uncertainty import exact_limits
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.inference.heat_maps import MapsHeat
from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.report.reporting import Evaluation, ReportSections
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import JsonObject, TileRow
from aoi.pipeline.tasks.anomalies.params import AnomalyParams
from aoi.pipeline.tiles.windows import Window

_WIDEST = 1120  # px of a picture, as wide as the page
_NO_KIND = "not stated"


class KindResult(TypedDict):
    """The test photos with one kind of fault. Their AUROC is against all of test's good photos."""

    photos: int
    escapes: int
    auroc: float | None


class _Shown(NamedTuple):
    image: str
    outcome: str
    score: float
    picture: bytes  # JPEG


def report_sections(evaluation: Evaluation[AnomalyParams]) -> ReportSections:
    """Score by kind of fault. With one of our models, also draw the most telling heat maps."""
    results, provenance = evaluation.results, evaluation.facts.provenance
    metrics: JsonObject = {"by_kind": _by_kind(results), "located": _located(results)}
    values: JsonObject = {
        "heat_maps": _heat_maps(evaluation),
        "set_aside": provenance.get("set_aside", []),
        "faults_learnt": len(provenance.get("faults_learnt", [])),
        "product": provenance.get("product"),
    }
    if basis := provenance.get("calibration"):
        values["vouched"] = exact_limits(basis["good_left_out_rejected"], basis["good_left_out"])
        metrics["calibration"] = basis | {
            "vouched_false_reject_rate": rounded(values["vouched"][1])
        }
    return ReportSections(metrics, Path(__file__).with_name("report.html.j2"), values)


def _by_kind(results: Results) -> dict[str, KindResult]:
    test, stated = results.test, stated_kinds(results.scored("test"))
    kinds = np.array([stated.get(image, _NO_KIND) for image in test.images], object)
    is_bad, by_kind = test.per_image.bad > 0, {}
    for kind in sorted(set(kinds[is_bad])):
        own = test.summary(~is_bad | (kinds == kind))
        by_kind[kind] = KindResult(
            photos=own["bad_images"], escapes=own["bad_passed"], auroc=own["auroc"]
        )
    return by_kind


def _located(results: Results) -> dict[str, int]:
    """Of the rejected photos whose fault is marked, on how many the best call touches the mark."""
    test, sizes = results.test, results.images[["image", "width", "height"]]
    both = test.labels.merge(test.calls, on="image", suffixes=("", "_call")).merge(sizes)
    marks, calls = (both[[edge + end for edge in XYXY]].to_numpy(float) for end in ("", "_call"))
    is_marked = geometry.areas(marks) < both["width"].to_numpy() * both["height"].to_numpy()
    touches = geometry.areas(geometry.intersection(marks, calls)) > 0
    return {"on_the_mark": int((touches & is_marked).sum()), "of": int(is_marked.sum())}


def most_telling(results: Results, count: int) -> list[int]:
    """The numbers of `count` test photos, taken in turn from each of the four outcomes.

    The order is escapes, caught faults, false rejects, and good photos that passed. Within each,
    the worst mistake or closest verdict comes first, and each kind of fault before any repeats.
    """
    test, kinds = results.test, stated_kinds(results.scored("test"))
    is_bad, passes = test.per_image.bad > 0, test.image_scores < results.threshold
    photos = pd.DataFrame(
        {
            "outcome": np.where(is_bad, 1 - passes, 2 + passes),
            "kind": [kinds.get(image, _NO_KIND) for image in test.images],
            "margin": np.where(is_bad, test.image_scores, -test.image_scores),
        }
    ).sort_values("margin", kind="stable")
    photos["turn"] = photos.groupby(["outcome", "kind"]).cumcount()
    photos = photos.sort_values("turn", kind="stable")
    photos["turn"] = photos.groupby("outcome").cumcount()
    chosen = photos.sort_values(["turn", "outcome"]).head(count)
    return chosen.sort_values(["outcome", "turn"]).index.tolist()


def _heat_maps(evaluation: Evaluation[AnomalyParams]) -> list[_Shown]:
    inspector = load_inspector(evaluation.model) if evaluation.model else None
    if inspector is None or not isinstance(inspector.runner, MapsHeat):
        return []
    test, threshold = evaluation.results.test, evaluation.results.threshold
    is_bad, scores = test.per_image.bad > 0, test.image_scores
    tiles, shown = tables.by_image(evaluation.tiles, TileRow), []
    for number in most_telling(evaluation.results, evaluation.params.evaluate.pictures):
        image, passes = test.images[number], scores[number] < threshold
        planes = evaluation.store.read_window(Window.of_tile(tiles[image][0]))
        picture = inspector.runner.heat_map(planes).of_part(planes[0], threshold)
        scale = min(1, _WIDEST / picture.shape[1])
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        truth, verdict = "Defective" if is_bad[number] else "Good", "passed" if passes else "failed"
        outcome = f"{truth}, {'but' if passes == is_bad[number] else 'and'} {verdict}"
        jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
        shown.append(_Shown(image, outcome, scores[number], jpeg))
    return shown
