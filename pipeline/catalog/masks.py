"""Finds the masks and label overlays that exports include, which are not images to inspect."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from aoi.pipeline.catalog.folder_verdicts import MASK_FOLDER, without_splits
from aoi.pipeline.catalog.verdict_words import verdicts_mentioned
from aoi.pipeline.system.errors import Finding, counted

MASK = "mask"  # the name of the check
# The names that VOC, CVAT, LabelMe, Ultralytics and Label Studio give to such pictures.
_OF_A_TOOL = re.compile(
    r"(^|/)(Segmentation(Class|Object)\w*|\w*Visuali[sz]ation)/|_json/label(_viz)?\.png$"
    r"|(^|/)(train|val|test)_batch\d+(_labels|_pred)?\.jpg$|(^|/)task-\d+-annotation-\d+-by-[^/]*\.png$"
)
# A picture in such a folder is derived from any image of the same name.
_FOLDER = re.compile(
    r"(\w+[-_ ])?(masks|ground[-_ ]?truths?|segmentations?|visuali[sz]ations?|overlays|previews)"
    r"|(gt|label|binary|seg)[-_ ]?masks?|masks?[-_ ](images|imgs|dir)|\w+annot"
)
# These may also name a defect or a lot, so they count only if they mirror an image's folder.
_LOOSE_FOLDER = re.compile(
    r"mask|gts?|seg|labels?|annotations?|annotated|vis|viz|visual|overlay|preview|results?"
    r"|pred(ict(ion)?)?s?\d*"
)
_IMAGE_FOLDER = re.compile(r"(jpeg)?(image|img|scan|photo|picture|frame)s?|raw|rgb|originals?")
_ENDING = re.compile(r"[-_. ](mask|gt|label|seg|vis|viz|overlay|annotated|pred)$")
# MVTec LOCO has a folder of masks for each image: ground_truth/KIND/IMAGE/000.png
_LOCO = re.compile(r"(?:^|/)ground_truth/[^/]+/(\d+)/\d+\.png$", re.IGNORECASE)


def find_masks(images: Sequence[str]) -> set[str]:
    """The paths in `images` that, by name or folder, are masks or visualisations of the others."""
    masks = set(filter(_OF_A_TOOL.search, images))
    folders_in_use = {_parse(f"{folder}/")[0] for folder in {i.rpartition("/")[0] for i in images}}
    if {*map(_kind, folders_in_use)} == {"plain"} and not any(map(_has_ending, images)):
        return masks
    parsed = {image: _parse(image) for image in images if image not in masks}
    kinds = {folders: _kind(folders) for folders in {folders for folders, _ in parsed.values()}}
    places = defaultdict(set)
    for folders, stem in parsed.values():
        if kinds[folders] != "derived":
            places[stem].add(folders)
    for image, (folders, stem) in parsed.items():
        original = original_stem(stem)
        if kinds[folders] == "derived":
            is_mask = original in places or folders[-1] in places or bool(_LOCO.search(image))
        elif original != stem:
            is_mask = original in places
        elif kinds[folders] == "loose":
            twins = (other for other in places[stem] if kinds[other] == "plain")
            is_mask = any(_mirrors(folders, twin) for twin in twins)
        else:
            continue
        if is_mask:
            masks.add(image)
    # The mask of an image that has been deleted is still no image.
    mask_folders = {parsed[mask][0] for mask in masks if mask in parsed}
    return masks | {
        image
        for image, (folders, _) in parsed.items()
        if folders in mask_folders and (kinds[folders] == "derived" or _is_named_mask(folders))
    }


def original_stem(stem: str) -> str:
    """The stem of a mask's image: the mask's lower-case stem without an ending such as `_mask`."""
    return _ENDING.sub("", stem)


def image_stem(mask: str, stems: Collection[str], image_folders: Collection[str]) -> str:
    """The stem of a mask's image: the mask's own, or the name of a folder of that image's masks.

    `stems` and `image_folders` are the lower-case names of the images and of their folders.
    """
    folders, stem = _parse(mask)
    parent = folders[-1] if folders else ""
    is_per_image = _LOCO.search(mask) or (parent in stems and _kind(folders[:-1]) != "plain")
    return parent if is_per_image and parent not in image_folders else original_stem(stem)


def note_masks(masks: Iterable[str], used: Collection[str]) -> list[Finding]:
    """A note for each folder with masks that are not among `used`."""
    counts = Counter(posixpath.dirname(mask) or "." for mask in masks if mask not in used)
    nouns = "mask or visualisation", "masks or visualisations"
    advice = "not used as images; list them in manifest.csv if they are"
    return [
        Finding("note", MASK, folder, f"has {counted(n, *nouns)}, {advice}")
        for folder, n in sorted(counts.items())
    ]


def _parse(image: str) -> tuple[tuple[str, ...], str]:
    *folders, name = image.casefold().split("/")
    return tuple(folders), name.rpartition(".")[0]


def _has_ending(image: str) -> bool:
    return _ENDING.search(image.rpartition(".")[0].casefold()) is not None


def _kind(folders: tuple[str, ...]) -> str:
    """Classify a path's folders: `derived` if one holds masks, `loose` if one may, else `plain`."""
    if any(map(_FOLDER.fullmatch, folders)):
        return "derived"
    return "loose" if any(map(_LOOSE_FOLDER.fullmatch, folders)) else "plain"


def _is_named_mask(folders: tuple[str, ...]) -> bool:
    return any(map(MASK_FOLDER.fullmatch, folders))


def _mirrors(folders: tuple[str, ...], twin: tuple[str, ...]) -> bool:
    """Whether a loosely named folder matches `twin`, as mask/crack does NG/crack or test/crack."""
    if _place(folders) == _place(twin):
        return True

    def defect_folders(names: tuple[str, ...]) -> list[str]:
        return [n for n in _place(without_splits(names)) if verdicts_mentioned(n) != {"defective"}]

    return _is_named_mask(folders) and defect_folders(folders) == defect_folders(twin)


def _place(folders: tuple[str, ...]) -> list[str]:
    return [f for f in folders if not (_LOOSE_FOLDER.fullmatch(f) or _IMAGE_FOLDER.fullmatch(f))]
