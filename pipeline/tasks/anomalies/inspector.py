"""Any call fails a part. The verdict says so if the part is absent or lies in the wrong place."""

from dataclasses import replace

import numpy as np

from aoi.pipeline.images.raster import ImageSource
from aoi.pipeline.inference.heat_maps import MapsHeat
from aoi.pipeline.inference.inspector import Inspector, Request
from aoi.pipeline.inference.result import Result
from aoi.pipeline.tasks.anomalies.params import MISPLACED, NO_PART
from aoi.pipeline.tasks.anomalies.photo_kind import PhotoKind
from aoi.pipeline.tiles.windows import PreparedImage

_REASONS = {
    NO_PART: "the part that the model learnt is not to be seen",
    MISPLACED: "the part lies as no good one did: shifted, turned, out of view or of another size",
}


class AnomalyInspector(Inspector):
    """An absent or misplaced part has a call with the score 1, which no threshold lets pass."""

    @property
    def draws_heat_maps(self) -> bool:
        return isinstance(self.runner, MapsHeat)

    def judge(self, image: PreparedImage) -> Result:
        (view,) = image.views
        assert view.planes
        learnt = self.manifest.settings.get("photos")
        if learnt and (reason := PhotoKind(**learnt).mismatch(image.size, view.planes[0])):
            return self.refuse(reason)
        result = self._result(self.detect([view]), image)
        calls = result.detections
        return replace(result, reason=_REASONS.get(calls[0].label)) if calls else result

    def heat_map(self, image: ImageSource) -> np.ndarray:
        if not isinstance(self.runner, MapsHeat):
            return super().heat_map(image)
        (view,) = self.prepare(Request(image)).views
        assert view.planes
        picture = self.runner.heat_map(view.planes).of_part(view.planes[0], self.threshold)
        return np.ascontiguousarray(picture[..., ::-1])
