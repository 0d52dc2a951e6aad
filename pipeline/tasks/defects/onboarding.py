"""`aoi add` sees whether the boards are in colour, and else which tone copper has in most."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from aoi.pipeline.annotations.onboarding import Onboarding
from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.catalog.cad_package import is_cad
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.design import read_design
from aoi.pipeline.tasks.defects.params import DefectParams, ScanTiling, Tone
from aoi.pipeline.tasks.defects.registration.aligned_photo import is_colour_photo
from aoi.pipeline.tasks.defects.templates.tone import likely_tone
from aoi.pipeline.tasks.defects.templates.working import WorkingTemplate

_TEMPLATES_LOOKED_AT = 15
_PAIRS_LOOKED_AT = 5
_DESIGNS_LISTED = 5


class ScanOnboarding(Onboarding[DefectParams]):
    """CAD is drawn with dark copper, so CAD and unlabelled scans are enough for a first model."""

    def suggest(
        self, contents: RawFolder, params: DefectParams, chosen: Collection[str]
    ) -> DefectParams:
        templates = _templates(contents)
        all_drawn = templates and all(is_cad(contents.path / name) for name in templates)
        if all_drawn and "synthesize.copper" not in chosen:
            synthesis = params.synthesize.model_copy(update={"copper": "dark"})
            params = params.model_copy(update={"synthesize": synthesis})
        tile = params.tile
        if "tile.scale" not in chosen:
            tile = tile.model_copy(update={"scale": "auto"})
        if not {"tile.colour", "tile.binarise"} & {*chosen} and _are_colour_photos(contents):
            tile = tile.model_copy(update={"colour": True})
        if tile.colour and "train.model" not in chosen and params.train.preset != "accurate":
            train = params.train.model_copy(update={"model": "difference"})
            params = params.model_copy(update={"train": train})
        if "tile.copper" not in chosen and tile.bilevel:
            stated = params.synthesize.copper
            if tone := _usual_tone(contents, tile) if stated == "auto" else stated:
                tile = tile.model_copy(update={"copper": f"mostly-{tone}"})
        return params.model_copy(update={"tile": tile})

    def describe(self, contents: RawFolder, params: DefectParams) -> dict[str, str]:
        designs = [name for name in _templates(contents) if is_cad(contents.path / name)]
        layers = "; ".join(_layers(contents, name) for name in designs[:_DESIGNS_LISTED])
        more = "; and others" if len(designs) > _DESIGNS_LISTED else ""
        kind = {"boards": "colour photos" if params.tile.colour else "two tones"}
        cad = {"cad": layers + more} if designs else {}
        return super().describe(contents, params) | kind | cad


def _are_colour_photos(contents: RawFolder) -> bool:
    """Whether most images have colour, and their templates too. CAD has none."""
    pairs = contents.images[["image", "template"]].dropna().drop_duplicates("template").to_numpy()
    votes = []
    for names in pairs[:: 1 + len(pairs) // _PAIRS_LOOKED_AT]:
        paths = [contents.path / name for name in names]
        with suppress(InputError):  # the stages will say what is wrong
            votes.append(not is_cad(paths[1]) and all(map(is_colour_photo, paths)))
    return 2 * sum(votes) > len(votes)


def _usual_tone(contents: RawFolder, params: ScanTiling) -> Tone | None:
    names = [name for name in _templates(contents) if not is_cad(contents.path / name)]
    votes: Counter[Tone] = Counter()
    for name in names[:: 1 + len(names) // _TEMPLATES_LOOKED_AT]:
        with suppress(InputError):  # the stages will say what is wrong
            working = WorkingTemplate.read(path := contents.path / name, path, params)
            if tone := likely_tone(working.dark_odds):
                votes[tone] += 1
    return max(votes, key=votes.__getitem__, default=None)


def _templates(contents: RawFolder) -> list[str]:
    return sorted(contents.images["template"].dropna().unique())


def _layers(contents: RawFolder, template: str) -> str:
    try:
        names = dict.fromkeys(layer.name for layer in read_design(contents.path / template))
    except InputError as error:
        return f"{template} {error}"
    return f"{template} ({', '.join(names)})"
