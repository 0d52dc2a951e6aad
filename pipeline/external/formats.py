"""Parses predictions as tools write them: COCO results, YOLO text with scores, or CSV."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aoi.pipeline.annotations.class_lists import NAMES_FILE
from aoi.pipeline.annotations.formats import plain_csv
from aoi.pipeline.catalog import parsing
from aoi.pipeline.catalog.csv_io import read_csv
from aoi.pipeline.catalog.listing import is_stray, stem_of
from aoi.pipeline.external.numbering import Numbering
from aoi.pipeline.geometry.boxes import XYXY, Box
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError

_SPLIT_LISTS = ("train", "val", "test")


@dataclass(frozen=True)
class RawPrediction:
    """One prediction as a file states it, not yet checked. With no score it only names an image."""

    image: str
    file: str
    line: int | None = None
    score: float | None = None
    box: Box | None = None  # None stands for the whole image
    relative: bool = False  # whether the corners are normalised to 0 to 1


@dataclass
class ParsedPredictions:
    """The predictions in a file or folder, and an error for each line that could not be parsed."""

    stated: list[RawPrediction] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def refuse(self, file: str, line: int | None, cause: str) -> None:
        """Note a bad line and read on, so that all are listed at once."""
        self.findings.append(Finding("error", "predictions", file, cause, line))


def parse(path: Path, numbering: Numbering) -> ParsedPredictions:
    """Parse one file of predictions, or a folder: of YOLO text, or made by `aoi export`."""
    exported = (path / name for name in ("annotations.json", "boxes.csv"))
    path, parsed = next(filter(Path.is_file, exported), path), ParsedPredictions()
    suffix = path.suffix.lower().removeprefix(".")
    if path.is_dir() or suffix == "txt":
        _parse_yolo(path, numbering, parsed)
    elif suffix == "json":
        _parse_coco(parsing.load(str(path), suffix), path.name, numbering, parsed)
    elif suffix in plain_csv.SUFFIXES:
        _parse_csv(parsing.load(str(path), suffix), path.name, parsed)
    else:
        raise InputError("is not COCO results (.json), CSV, or a folder of YOLO text files")
    return parsed


def _parse_coco(
    content: object, file: str, numbering: Numbering, parsed: ParsedPredictions
) -> None:
    """A list of results, or a whole COCO file whose annotations have scores."""
    results = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(results, list) or not all(isinstance(each, dict) for each in results):
        raise InputError("is not a list of COCO results, each with image_id, bbox and score")
    ids = numbering.coco_ids(content, results)
    if isinstance(content, dict):
        parsed.stated += [RawPrediction(name, file) for name in ids.images.values()]
    for number, result in enumerate(results, 1):
        try:
            parsed.stated.append(_coco_result(result, file, ids.images, ids.classes))
        except KeyError as error:
            parsed.refuse(file, None, f"result {number} lacks {error}")
        except (InputError, TypeError, ValueError) as error:
            parsed.refuse(file, None, f"result {number} is not valid: {error}")


def _coco_result(
    result: JsonObject, file: str, images: Mapping[str, str], classes: Mapping[str, str]
) -> RawPrediction:
    image = str(result.get("file_name") or result["image_id"])
    label = result.get("category_name") or classes.get(str(result["category_id"]))
    if label is None:
        raise InputError(f"no class has the id {result['category_id']}")
    x, y, width, height = map(float, result["bbox"])
    box = Box(str(label), x, y, x + width, y + height)
    return RawPrediction(images.get(image, image), file, None, float(result["score"]), box)


def _parse_yolo(path: Path, numbering: Numbering, parsed: ParsedPredictions) -> None:
    folder = path if path.is_dir() else path.parent
    names = numbering.yolo_names(folder)
    for file in _yolo_files(path) if path.is_dir() else [path.name]:
        image = stem_of(file)
        parsed.stated.append(RawPrediction(image, file))
        try:
            lines = parsing.load(str(folder / file), "txt").split("\n")
        except InputError as error:
            parsed.refuse(file, None, str(error))
            continue
        for line, text in enumerate(lines, 1):
            if not text.strip():
                continue
            try:
                index, x, y, width, height, score = map(float, text.replace(",", ".").split())
            except ValueError:
                expected = "`class cx cy width height score` (Ultralytics needs save_conf=True)"
                parsed.refuse(file, line, f"expected {expected}, found {text[:60]!r}")
                continue
            if (label := names.get(f"{index:g}")) is None:
                parsed.refuse(file, line, f"class number {index:g} is not in the class list")
                continue
            box = Box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            parsed.stated.append(RawPrediction(image, file, line, score, box, relative=True))


def _yolo_files(folder: Path) -> Iterator[str]:
    for file in files.walk(folder):
        is_about_the_run = NAMES_FILE.search(file) or stem_of(file) in _SPLIT_LISTS
        if file.lower().endswith(".txt") and not is_stray(file) and not is_about_the_run:
            yield file


def _parse_csv(text: str, file: str, parsed: ParsedPredictions) -> None:
    """The columns image, label, x1, y1, x2, y2 and score; or image and score alone."""
    table = read_csv(text, ("image", "score"), plain_csv.COLUMNS, plain_csv.ALIASES)
    if table is None:
        raise InputError("has no header with the columns image and score")
    has_boxes = not {*XYXY, "x", "y"}.isdisjoint(table.columns)
    if has_boxes and (missing := [n for n in ("label", *XYXY) if n not in table.columns]):
        raise InputError(f"lacks the columns {', '.join(missing)}; a box is its two corners")
    if not has_boxes and "label" in table.columns:
        raise InputError(
            "has a label but no box, so its score could mean either; give each image only the "
            "score that it is defective, and remove the column of labels"
        )
    number = table.number_reader(XYXY)
    for line, cells in table.rows:
        row = dict(zip(table.columns, cells))
        try:
            if has_boxes and not any(row[name] for name in ("label", "score", *XYXY)):
                parsed.stated.append(RawPrediction(row["image"], file, line))
                continue
            box = Box(row["label"], *(number(row[n]) for n in XYXY)) if has_boxes else None
            score = float(row["score"].replace(",", "."))  # at most 1, so never with thousands
            parsed.stated.append(RawPrediction(row["image"], file, line, score, box))
        except InputError as error:
            parsed.refuse(file, line, str(error))
        except ValueError:
            parsed.refuse(file, line, f"the score {row['score']!r} is not a number")
