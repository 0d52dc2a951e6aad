"""Parts are counted. With no good board to compare with, that is never a pass."""

from dataclasses import replace
from itertools import compress

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.inspector import Inspector
from aoi.pipeline.inference.result import Result
from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.tasks.components.image_quality import quality_problem
from aoi.pipeline.tiles.windows import PreparedImage


class PartInspector(Inspector):
    """The answer is an inventory, in which each part stands once, under its best class."""

    can_pass = False

    def judge(self, image: PreparedImage) -> Result:
        (view,) = image.views
        assert view.planes is not None
        found = self.detect([view])
        result = self._result(found, image)
        boxes = np.array([call.box for call in result.detections]).reshape(-1, 4)
        is_part = geometry.is_top_class(boxes, np.array([call.score for call in result.detections]))
        parts = tuple(compress(result.detections, is_part))
        # By class: how many parts, and the area of their boxes in square pixels.
        totals = {name: {"count": 0, "area": 0} for name in self.manifest.classes}
        for part, area in zip(parts, geometry.areas(boxes[is_part]).tolist()):
            totals[part.label]["count"] += 1
            totals[part.label]["area"] += round(area)
        problem = quality_problem(view.planes[0], len(parts), self.manifest.settings)
        verdict: Verdict = "error" if problem else "counted"
        return replace(
            result, verdict=verdict, detections=parts, reason=problem, extras={"components": totals}
        )

    def _describe_calls(self, result: Result) -> list[str]:
        return [
            f"{name}: {total['count']:,}, covering {total['area']:,} square px"
            for name, total in result.extras.get("components", {}).items()
        ]
