"""Works out which images and classes the numbers in a file of predictions stand for.

A wrong guess would give believable figures, so where two readings differ the user is asked.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aoi.pipeline.annotations.class_lists import NAMES_FILE, read_class_list
from aoi.pipeline.annotations.formats import coco
from aoi.pipeline.catalog import parsing
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

_ASK = "name the file that the tool was trained with, as --names FILE"


class CocoIds(NamedTuple):
    """Names by id, with each id as text."""

    images: dict[str, str]
    classes: dict[str, str]


@dataclass(frozen=True)
class Numbering:
    """The sources in which a prediction file's image and class numbers are looked up."""

    given: Path | None  # by the user: a COCO annotation file, or a YOLO class list
    beside: Path  # the folder that holds the predictions
    raw: Path
    images: Sequence[str]  # of the dataset
    classes: Sequence[str]  # in the order in which `aoi export` numbers them

    def yolo_names(self, folder: Path) -> dict[str, str]:
        """Class names by number for the text files in `folder`."""
        if self.given:
            return self._given_classes()
        for place in (folder, folder.parent):
            if lists := _class_lists(place, [path.name for path in place.iterdir()]):
                return _agreed(lists, f"the class lists in {place}")
        return self._dataset_numbering()

    def coco_ids(self, content: object, results: Sequence[JsonObject]) -> CocoIds:
        """The image and class names for the ids in `results`. `content` is the whole JSON file."""
        if declared := _coco_ids(content):
            return declared
        if self.given and self.given.suffix.lower() == ".json":
            return self._given_coco()
        image_ids = [each.get("image_id") for each in results if "file_name" not in each]
        used = set(map(str, image_ids))
        exported = {str(coco.image_id(image)): image for image in self.images}
        if used & exported.keys():
            return CocoIds(exported, {str(n): name for n, name in enumerate(self.classes, 1)})
        if any(isinstance(image_id, int) for image_id in image_ids):
            fitting = [ids for ids in self._coco_files() if used <= ids.images.keys()]
            if fitting:
                images = [{n: ids.images[n] for n in used} for ids in fitting]
                classes = [ids.classes for ids in fitting]
                return CocoIds(_agreed(images, "COCO files"), _agreed(classes, "COCO files"))
            if not used <= {Path(image).stem.lstrip("0") for image in self.images}:
                raise InputError(f"gives its images by number; {_ASK}")
        return CocoIds({}, self._classes_of_named_images(results))

    def _classes_of_named_images(self, results: Sequence[JsonObject]) -> dict[str, str]:
        """Class names by `category_id`, for results that name their images, as Ultralytics' do.

        Its ids count from 0 or from 1, by its version. Raises InputError if both would fit.
        """
        used = {str(each.get("category_id")) for each in results if "category_name" not in each}
        if not used:
            return {}
        from_zero = self._given_classes() if self.given else self._dataset_numbering()
        from_one = {str(int(n) + 1): name for n, name in from_zero.items() if n.isdigit()}
        readings = [names for names in (from_zero, from_one) if used <= names.keys()]
        if len(readings) == 2:
            raise InputError(
                "does not show whether its category_id counts from 0 or from 1; give a COCO "
                "annotation file with the same ids, as --names FILE"
            )
        return readings[0] if readings else from_zero

    def _dataset_numbering(self) -> dict[str, str]:
        """Class names by number, from `classes` and the raw folder's class lists, which must agree.

        The other tool may have been trained on either: an export, or the raw folder.
        """
        exported = {str(number): name for number, name in enumerate(self.classes)}
        lists = [exported, *_class_lists(self.raw, files.walk(self.raw))]
        return _agreed(lists, "annotate.classes and the raw folder's class lists")

    def _given_classes(self) -> dict[str, str]:
        assert self.given
        if self.given.suffix.lower() == ".json":
            return {str(n): name for n, name in enumerate(self._given_coco().classes.values())}
        if listed := read_class_list(self.given):
            return listed.names
        raise InputError(f"cannot be read by --names {self.given}, which lists no classes")

    def _given_coco(self) -> CocoIds:
        if ids := _coco_ids(parsing.load(str(self.given), "json")):
            return ids
        raise InputError(
            f"cannot be read by --names {self.given}, which is no COCO annotation file"
        )

    def _coco_files(self) -> Iterator[CocoIds]:
        in_raw = (self.raw / n for n in files.walk(self.raw) if n.lower().endswith(".json"))
        for path in (*sorted(self.beside.glob("*.json")), *in_raw):
            with suppress(InputError):  # not every JSON file is meant to be COCO
                if ids := _coco_ids(parsing.load(str(path), "json")):
                    yield ids


def _coco_ids(content: object) -> CocoIds | None:
    if not isinstance(content, dict):
        return None
    try:
        categories = sorted(content["categories"], key=lambda each: each["id"])
        return CocoIds(
            {str(image["id"]): str(image["file_name"]) for image in content["images"]},
            {str(category["id"]): str(category["name"]) for category in categories},
        )
    except (KeyError, TypeError):
        return None


def _class_lists(folder: Path, paths: Sequence[str]) -> list[dict[str, str]]:
    lists = []
    for path in filter(NAMES_FILE.search, sorted(paths)):
        with suppress(InputError, OSError):  # not every YAML file is meant to be one
            if listed := read_class_list(folder / path):
                lists.append(listed.names)
    return lists


def _agreed(readings: Sequence[dict[str, str]], sources: str) -> dict[str, str]:
    """Merge maps of names by number. Raises InputError if two give one number different names."""
    merged: dict[str, str] = {}
    for reading in readings:
        for number, name in reading.items():
            if merged.setdefault(number, name) != name:
                both = f"{merged[number]!r} or {name!r}"
                raise InputError(
                    f"has numbers that {sources} read differently ({number} is {both}); {_ASK}"
                )
    return merged
