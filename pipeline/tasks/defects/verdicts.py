"""A scan is inspected a tile at a time. It passes if it has no call and covers its template."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from aoi.pipeline.inference.detections import Detections, merge_tiles
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.inference.verdicts import VerdictRule
from aoi.pipeline.rows import ScoredBox, Verdict
from aoi.pipeline.scans.difference import difference
from aoi.pipeline.scans.windows import View, Window
from aoi.pipeline.tasks.defects.large_difference import with_large_differences

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.scans.shards import TileStore


class ScanVerdicts(VerdictRule):
    """Tiles that equal their template are skipped, and detections are merged across seams."""

    def stored_views(self, tiles: Sequence[Window], store: "TileStore") -> Iterator[View]:
        for tile in tiles:
            planes = None if tile.differs is False else store.read_window(tile)
            if planes and tile.differs is None and not difference(*planes).any():
                planes = None
            yield View(tile.xyxy, planes, tile.uncovered)

    def detect(self, runner: Runner, views: Iterable[View], classes: int) -> Detections:
        grid, found, nothing = [], [], Detections.none(classes)
        for view in views:
            grid.append(view.xyxy)
            pair = view.planes
            found.append(with_large_differences(runner.detect(pair), pair) if pair else nothing)
        return merge_tiles(np.array(grid), found)

    def decide(
        self, calls: Sequence[ScoredBox], uncovered: Sequence[list[int]]
    ) -> tuple[Verdict, str | None]:
        if not uncovered:
            return super().decide(calls, uncovered)
        reason = f"the scan does not cover {len(uncovered)} of the template's tiles in full"
        return "fail" if calls else "error", reason


PLUGIN = ScanVerdicts()
