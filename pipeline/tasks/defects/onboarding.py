"""`aoi add` knows the tone of copper where the templates are CAD, since it draws them itself."""

from collections.abc import Collection

from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.cad.design import read_design
from aoi.pipeline.cad.package import is_cad
from aoi.pipeline.errors import InputError
from aoi.pipeline.onboarding import Onboarding
from aoi.pipeline.tasks.defects.params import DefectParams

_DESIGNS_LISTED = 5


class ScanOnboarding(Onboarding[DefectParams]):
    """So CAD and unlabelled scans are enough for a first model."""

    def suggest(
        self, contents: RawFolder, params: DefectParams, chosen: Collection[str]
    ) -> DefectParams:
        templates = _templates(contents)
        all_drawn = templates and all(is_cad(contents.path / name) for name in templates)
        if "synthesize.copper" in chosen or not all_drawn:
            return params
        synthesis = params.synthesize.model_copy(update={"copper": "dark"})
        return params.model_copy(update={"synthesize": synthesis})

    def describe(self, contents: RawFolder, params: DefectParams) -> dict[str, str]:
        designs = [name for name in _templates(contents) if is_cad(contents.path / name)]
        layers = "; ".join(_layers(contents, name) for name in designs[:_DESIGNS_LISTED])
        more = "; and others" if len(designs) > _DESIGNS_LISTED else ""
        return super().describe(contents, params) | ({"cad": layers + more} if designs else {})


def _templates(contents: RawFolder) -> list[str]:
    return sorted(contents.images["template"].dropna().unique())


def _layers(contents: RawFolder, template: str) -> str:
    try:
        names = dict.fromkeys(layer.name for layer in read_design(contents.path / template))
    except InputError as error:
        return f"{template} {error}"
    return f"{template} ({', '.join(names)})"


PLUGIN = ScanOnboarding()
