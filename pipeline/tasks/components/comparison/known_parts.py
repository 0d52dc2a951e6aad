"""A good board's labels: from a label file near it, or as the model's dataset had them."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.samples.sample import boxes_within, group_by_image
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import AnnotateParams, IngestParams
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

_KEY = "labels"  # of a model's settings
_SUFFIXES = ".xml", ".json", ".txt", ".csv"
_LABEL_FOLDERS = "Annotations", "annotations", "labels"
_CLASS_LISTS = "classes.txt", "data.yaml", "dataset.yaml", "obj.names"
_SHARED_FILES = (
    "boxes.csv",
    "labels.csv",
    "annotations.json",
    "annotations.xml",
    "_annotations.coco.json",
)


class KnownParts(NamedTuple):
    """Boxes, and where they come from: a file's name, or `dataset`."""

    boxes: list[Box]
    source: str


def keeping_labels(code: ModelCode[PartParams]) -> ModelCode[PartParams]:
    """A model that also keeps the parts of each photo in train, by the photo's hash.

    So the review's corrections reach the line with the model. Each part is a class's number and
    four corners, all in one text, since model.json would give each number a line.
    """

    def train(context: TrainingContext[PartParams]) -> TrainedModel:
        trained, classes = code.train(context), context.manifest.classes
        kept = {
            tiles[0].image_hash: ";".join(
                " ".join(f"{number:.0f}" for number in (classes.index(box.label), *box.xyxy))
                for box in map(Box.of_row, boxes_within(tiles))
            )
            for tiles in group_by_image(context.real_samples).values()
        }
        return replace(trained, settings=trained.settings | {_KEY: kept})

    return replace(code, train=train)


def known_parts(photo: Path, manifest: ModelManifest) -> KnownParts | None:
    """None if the photo has no labels. Raises InputError if its label file is malformed.

    A file comes first, except in a project's raw folder, where it lacks the review's corrections.
    """
    kept = None
    if text := manifest.settings.get(_KEY, {}).get(files.hash_file(photo)):
        rows = ([int(cell) for cell in row.split()] for row in text.split(";"))
        kept = KnownParts([Box(manifest.classes[n], *xyxy) for n, *xyxy in rows], "dataset")
    is_raw = "/data/raw/" in photo.absolute().as_posix()
    return kept if kept and is_raw else _from_file(photo, manifest.classes) or kept


def label_files(photo: Path) -> list[Path]:
    """The files that may label a photo: beside it, or where VOC and YOLO keep them."""
    folder = photo.absolute().parent
    homes = [folder, *(top / name for top in (folder, folder.parent) for name in _LABEL_FOLDERS)]
    homes.append(folder.parent.parent / "labels" / folder.name)
    own = [home / f"{photo.stem}{suffix}" for home in homes for suffix in _SUFFIXES]
    shared = [top / name for top in (folder, folder.parent) for name in _SHARED_FILES]
    return [path for path in (*own, *shared) if path.is_file()]


def _from_file(photo: Path, classes: list[str]) -> KnownParts | None:
    if not (found := label_files(photo)):
        return None
    from aoi.pipeline.annotations.reading import read_labels
    from aoi.pipeline.catalog.images import catalog_images
    from aoi.pipeline.catalog.listing import Listing
    from aoi.pipeline.schema.task import get_task

    photo = photo.absolute()
    tops = photo.parents[:3]
    lists = [top / name for top in (*tops, found[0].parent) for name in _CLASS_LISTS]
    name, *others = (
        path.relative_to(tops[-1]).as_posix()
        for path in dict.fromkeys((photo, *found, *filter(Path.is_file, lists)))
    )
    listing = Listing(tops[-1], lambda path: path != name, [name], others=others)
    rows = catalog_images(listing, IngestParams(date_pattern=None), get_task("components")).rows
    labels = read_labels(listing, rows, AnnotateParams(classes=classes), open_classes=True)
    if error := next((each for each in labels.findings if each.severity == "error"), None):
        raise InputError(f"has a faulty label file: {tops[-1] / error.place} {error.cause}")
    boxes = list(labels.boxes.get(name, {}).values())
    return KnownParts(boxes, Path(labels.sources[name]).name) if boxes else None
