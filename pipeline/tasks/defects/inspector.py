"""A scan is inspected a tile at a time. It passes if it has no call and covers its template."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from pydantic import ValidationError

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import ImageSource
from aoi.pipeline.inference.detections import Detections, merge_tiles
from aoi.pipeline.inference.inspector import Inspector, Request, check_source
from aoi.pipeline.inference.result import Detection, Result
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.copper.findings import (
    as_findings,
    name_of,
    with_findings,
    with_marks,
)
from aoi.pipeline.tasks.defects.copper.naming import CREDIBLE, named_by_nets, opens_and_shorts_first
from aoi.pipeline.tasks.defects.copper.sizes import boxes_of_change, with_sizes
from aoi.pipeline.tasks.defects.copper.tile_check import binarised, check_tile, colour_flaws
from aoi.pipeline.tasks.defects.kinds import UNEXPLAINED, learnt_classes
from aoi.pipeline.tasks.defects.params import MAX_SCALE, MIN_SCALE, ScanTiling, Tone
from aoi.pipeline.tasks.defects.preparation import PreparedScan, prepare_scan
from aoi.pipeline.tasks.defects.templates.working import ToneRule, WorkingTemplate
from aoi.pipeline.tiles.windows import PreparedImage, View


class ScanInspector(Inspector):
    """The model and the checks of the copper see each tile that differs from its template.

    A scan gets its tone and its scale as the scans of the model's dataset did, unless `copper` or
    `scale` says otherwise. docs/defects.md explains both.
    """

    options = "copper", "scale"

    def __init__(
        self,
        manifest: ModelManifest,
        runner: Runner,
        copper: ToneRule = None,
        scale: str | float | None = None,
    ) -> None:
        super().__init__(manifest, runner)
        if copper not in (None, "auto", "dark", "bright"):
            raise InputError(f"copper is auto, dark or bright, not {copper!r}")
        try:
            stated = {} if scale is None else {"scale": scale}
            self._params = params = ScanTiling(**manifest.tile.model_dump() | stated)
        except ValidationError:
            raise InputError(
                f"scale is auto or a number from {MIN_SCALE} to {MAX_SCALE}, not {scale!r}"
            ) from None
        self._nothing = Detections.none(len(manifest.classes))
        self._classes = learnt_classes(manifest)
        self._tone_rule = copper or params.copper
        self._model_tone: Tone | None = params.tone  # of copper, in the tiles that it learnt from
        if not (params.tone or params.colour) and (copper or "bright_copper" in manifest.settings):
            self._model_tone = "bright" if manifest.settings.get("bright_copper") else "dark"

    def templates_for(self, request: Request) -> ImageSource | list[Path]:
        image, given = request.image, request.template
        # In a dataset, a folder is the Gerber files of the scan's own design.
        if isinstance(given, str | os.PathLike) and not request.is_in_dataset:
            given = [given] if os.path.isdir(given) else given
        if isinstance(given, list | tuple):
            from aoi.pipeline.tasks.defects.templates.choice import check_templates

            if not given or not all(isinstance(each, str | os.PathLike) for each in given):
                raise InputError("several templates are given as a list of paths")
            check_templates(paths := list(map(Path, given)))
            return paths
        if given is not None:
            check_source(given)
            return cast(ImageSource, given)
        if isinstance(image, np.ndarray):
            raise InputError("a scan needs its golden image: give a template")
        if stem := deeppcb.template_stem(Path(image).stem):
            return Path(image).with_stem(stem)
        raise InputError(f"{image} needs its golden image: add --template")

    def _inspect(self, request: Request) -> Result:
        template = self.templates_for(request)
        if not isinstance(template, list):
            return self._inspect_against(request.image, template)
        from aoi.pipeline.tasks.defects.templates.choice import choose_template

        chosen = choose_template(request.image, template, request.image_name)
        try:
            result = self._inspect_against(request.image, chosen)
        except InputError as error:
            result = self.refuse(str(error))
        return replace(result, template=str(chosen))

    def _inspect_against(self, image: ImageSource, template: ImageSource) -> Result:
        working = WorkingTemplate.read(template, image, self._params)
        result = self.judge(self._prepare(image, working))
        uncovered = tuple(
            tuple(min(round(e * working.scale), side) for e, side in zip(box, working.raw.size * 2))
            for box in result.uncovered
        )
        return self._with_tone_warning(replace(result, uncovered=uncovered), working)

    def prepare(self, request: Request) -> PreparedImage:
        """`request.template` must be one template, and no folder of them."""
        template = cast(ImageSource | None, request.template)
        working = WorkingTemplate.read(template, request.image, self._params)
        return self._prepare(request.image, working)

    def _prepare(self, image: ImageSource, working: WorkingTemplate) -> PreparedImage:
        inverted = working.differs_from(self._model_tone, self._tone_rule)
        return prepare_scan(image, working, inverted, self._params)

    def detect(self, views: Iterable[View]) -> Detections:
        grid, found = [], []
        for view in views:
            grid.append(view.xyxy)
            found.append(self.runner.detect(view.planes) if view.planes else self._nothing)
        return merge_tiles(np.array(grid), found)

    def judge(self, image: PreparedImage) -> Result:
        """Run the model and the checks on each tile, and merge what they find across seams."""
        scan = image if isinstance(image, PreparedScan) else PreparedScan(**vars(image))
        grid, found, findings, uncovered, changes = [], [], [], [], [np.empty((0, 4), int)]
        for view in scan.views:
            grid.append(view.xyxy)
            by_model, by_checks = self._judge_tile(view, scan.warp.size)
            found.append(by_model)
            findings.append(by_checks)
            if view.uncovered:
                uncovered.append(tuple(view.xyxy.tolist()))
            if view.planes and scan.pixels_per_mm:
                changes.append(geometry.shifted(boxes_of_change(view.planes), *view.xyxy[:2]))
        by_model, by_checks = (merge_tiles(np.array(grid), each) for each in (found, findings))
        every = with_findings(by_model, by_checks, self.threshold)
        every = with_marks(every, scan.marks, np.array(scan.warp.size), self.manifest)
        if self._model_tone:
            every = opens_and_shorts_first(every, self.manifest, self._classes)
        result = with_sizes(self._result(every, scan), scan, np.vstack(changes))
        if scan.not_seen is not None:
            result = replace(result, extras={"not_seen": round(scan.not_seen, 4)})
        if not uncovered:
            return result
        return replace(
            result,
            verdict="fail" if result.detections else "error",
            reason=f"the scan does not cover {len(uncovered)} of the template's tiles in full",
            uncovered=tuple(uncovered),
        )

    def _judge_tile(
        self, view: View, template_size: tuple[int, int]
    ) -> tuple[Detections, Detections]:
        """What the model finds in a tile, named by the nets, and what the checks find besides."""
        if not (planes := view.planes):
            return self._nothing, self._nothing
        found, tone = self.runner.detect(planes), self._model_tone
        if planes[0].ndim == 3:
            flaws = colour_flaws(planes)
            names = [UNEXPLAINED] * len(flaws)
        elif pair := planes if self._params.bilevel else binarised(planes):
            calls = found.boxes[found.best_scores >= self.threshold]
            flaws = check_tile(pair, tone, calls, view.xyxy != (0, 0, *template_size))
            names = [UNEXPLAINED] * len(flaws)
            if tone and (flaws or len(calls)):
                copper = pair if tone == "bright" else (~pair[0], ~pair[1])
                least = self.threshold * (CREDIBLE if flaws else 1)
                found = named_by_nets(found, least, copper, self.manifest, self._classes)
                names = [name_of(flaw, copper, tone) for flaw in flaws]
        else:
            flaws = []
        size = np.array(planes[0].shape[1::-1])
        return found, as_findings(flaws, size, names, self.manifest) if flaws else self._nothing

    def _describe_calls(self, result: Result) -> list[str]:
        lines = [
            line + (", {:.2f} x {:.2f} mm".format(*call.size_mm) if call.size_mm else "")
            for line, call in zip(super()._describe_calls(result), result.detections)
        ]
        if share := result.extras.get("not_seen"):
            lines.append(
                f"not seen: {share:.1%} of the copper's edges, under the legend or too faint"
            )
        return lines

    def _with_tone_warning(self, result: Result, working: WorkingTemplate) -> Result:
        """Say so if the template's tone is unsure. The verdict holds either way, but no class."""
        if result.verdict != "fail" or not working.has_uncertain_tone(self._tone_rule):
            return result
        note = f"the classes take it to be {self._model_tone}"
        if self._tone_rule == "auto":  # with the tones swapped, an open would be a short
            unnamed: dict[object, Detection] = {}
            for each in result.predictions:
                unnamed.setdefault(each.box, replace(each, label=UNEXPLAINED))
            calls = tuple(each for each in unnamed.values() if each.score >= self.threshold)
            result = replace(result, detections=calls, predictions=tuple(unnamed.values()))
            note = "no class is named"
        warning = (
            f"the template does not show clearly whether copper is dark or bright, so {note}; "
            "state it with --copper"
        )
        return replace(result, reason="; ".join(filter(None, (result.reason, warning))))
