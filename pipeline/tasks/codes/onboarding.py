"""`aoi add` finds the region of the frame in which the code is printed."""

from collections.abc import Collection

from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.errors import InputError
from aoi.pipeline.onboarding import Onboarding, tally
from aoi.pipeline.splits import assign_splits
from aoi.pipeline.tasks.codes.locator.lettering import FRAMES_LOOKED_AT, suggest_region
from aoi.pipeline.tasks.codes.params import CodeParams, RegionParams
from aoi.pipeline.tasks.codes.preparation import read_region


class CodeOnboarding(Onboarding[CodeParams]):
    """The region comes from good frames outside test. If it cannot, the whole frame is used."""

    def suggest(
        self, contents: RawFolder, params: CodeParams, chosen: Collection[str]
    ) -> CodeParams:
        split = assign_splits(contents.images, contents.annotations.labels, params.split)["split"]
        good = contents.images[
            (contents.annotations.labels["verdict"] != "defective") & (split != "test")
        ]
        if "tile.roi" in chosen or len(good.drop_duplicates(["width", "height"])) != 1:
            return params
        try:
            names = good["image"].iloc[:: 1 + len(good) // FRAMES_LOOKED_AT]
            frames = [read_region(contents.path / name, params.tile).pixels for name in names]
            region = RegionParams(roi=suggest_region(frames, params.synthesize.ink))
        except InputError:
            return params  # the stages will say what is wrong
        return params.model_copy(update={"tile": region})

    def describe(self, contents: RawFolder, params: CodeParams) -> dict[str, str]:
        return {
            "frames": tally(contents.annotations.labels["verdict"].fillna("with no verdict")),
            "region": str(params.tile.roi or "the whole frame"),
        }


PLUGIN = CodeOnboarding()
