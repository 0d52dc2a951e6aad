"""A scan is inspected a tile at a time. It passes if it has no call and covers its template."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.detections import Detections, merge_tiles
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.inference.verdicts import VerdictRule
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.rows import ScoredBox, Verdict
from aoi.pipeline.scans.colour_difference import ColourDifference
from aoi.pipeline.scans.difference import difference
from aoi.pipeline.scans.windows import View, Window
from aoi.pipeline.tasks.defects.copper.findings import as_findings, with_findings
from aoi.pipeline.tasks.defects.copper.tile_check import check_tile, colour_flaws
from aoi.pipeline.tasks.defects.learnt_tone import learnt_tone

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.scans.shards import TileStore


class ScanVerdicts(VerdictRule):
    """The model and the checks of the copper see each tile that differs from its template.

    What they find is merged across seams.
    """

    def stored_views(self, tiles: Sequence[Window], store: "TileStore") -> Iterator[View]:
        for tile in tiles:
            planes = None if tile.differs is False else store.read_window(tile)
            if planes and tile.differs is None and not _differs(*planes):
                planes = None
            yield View(tile.xyxy, planes, tile.uncovered)

    def detect(self, runner: Runner, views: Iterable[View], classes: int) -> Detections:
        grid, found, nothing = [], [], Detections.none(classes)
        for view in views:
            grid.append(view.xyxy)
            found.append(runner.detect(view.planes) if view.planes else nothing)
        return merge_tiles(np.array(grid), found)

    def examine(self, runner: Runner, views: Iterable[View], manifest: ModelManifest) -> Detections:
        grid, found, findings, nothing = [], [], [], Detections.none(len(manifest.classes))
        for view in views:
            own, flaws = nothing, []
            if (pair := view.planes) and pair[0].ndim == 3:
                own, flaws = runner.detect(pair), colour_flaws(pair)
            elif pair:
                own = runner.detect(pair)
                called = own.boxes[own.best_scores >= manifest.threshold]
                flaws = check_tile(pair, manifest.tile.bilevel, called)
            grid.append(view.xyxy)
            found.append(own)
            size = geometry.sizes(view.xyxy)
            tone = learnt_tone(runner, manifest) if flaws and pair and pair[0].ndim == 2 else None
            findings.append(as_findings(flaws, size, tone, manifest) if flaws else nothing)
        by_model, by_rules = (merge_tiles(np.array(grid), each) for each in (found, findings))
        return with_findings(by_model, by_rules, manifest.threshold)

    def decide(
        self, calls: Sequence[ScoredBox], uncovered: Sequence[list[int]]
    ) -> tuple[Verdict, str | None]:
        if not uncovered:
            return super().decide(calls, uncovered)
        reason = f"the scan does not cover {len(uncovered)} of the template's tiles in full"
        return "fail" if calls else "error", reason


def _differs(scan: np.ndarray, template: np.ndarray) -> bool:
    is_photo = scan.ndim == 3
    return bool(
        (ColourDifference(scan, template).mask if is_photo else difference(scan, template)).any()
    )


PLUGIN = ScanVerdicts()
