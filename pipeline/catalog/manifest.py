"""What manifests and split lists say about each image."""

import re
from dataclasses import dataclass, field, replace

from aoi.pipeline import files
from aoi.pipeline.catalog import dates, sheet
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing, stem_of
from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import Finding, InputError
from aoi.pipeline.params import IngestParams

COLUMNS = ("image", "template", "date", "group", "split", "verdict")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
VERDICTS = {
    **dict.fromkeys(("good", "ok", "pass", "clean"), "good"),
    **dict.fromkeys(("defective", "defect", "defects", "ng", "nok", "fail", "bad"), "defective"),
}


@dataclass(frozen=True)
class ManifestRow:
    """Facts under the names in COLUMNS, and the user's own `extra` columns."""

    facts: dict = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)
    place: str = ""


def read_manifests(
    listing: Listing, finder: ImageFinder, params: IngestParams
) -> tuple[dict[str, ManifestRow], list[Finding]]:
    """Rows by image. A manifest may lie in any folder, and its paths start from there."""
    rows: dict[str, ManifestRow] = {}
    findings = []
    for path in listing.manifests:
        try:
            text = files.read_text(listing.root / path)
            table = sheet.read_sheet(text, ["image"], COLUMNS, sheet.IMAGE_COLUMN)
            if table is None:
                raise InputError("has no column named image")
        except InputError as error:
            findings.append(Finding.of_error("manifest", path, error))
            continue
        cells = [(line, dict(zip(table.columns, row))) for line, row in table.rows]
        day_first = dates.day_comes_first(row.get("date", "") for _, row in cells)
        for line, row in cells:
            try:
                image = _find(row["image"], path, finder, listing)
                if image is None:
                    continue
                read = _read_row(row, path, finder, params, day_first)
                earlier = rows.setdefault(image, replace(read, place=f"{path}:{line}"))
                if (earlier.facts, earlier.extra) != (read.facts, read.extra):
                    raise InputError(f"{image} is also at {earlier.place}, with other values")
            except InputError as error:
                findings.append(Finding("error", "manifest", path, str(error), line))
    return rows, findings


def read_split_lists(listing: Listing, finder: ImageFinder) -> tuple[dict[str, str], list[Finding]]:
    """Splits by image from train.txt and its kin, as DeepPCB, Pascal VOC and YOLO keep them."""
    splits: dict[str, str] = {}
    findings = []
    # VOC lists an image under both trainval and train or val; the finer list has the last word.
    for path in sorted(listing.split_lists, key=lambda path: "trainval." not in path.lower()):
        split = SPLIT_NAMES[stem_of(path).rpartition("/")[2].lower()]
        try:
            lines = files.read_text(listing.root / path).splitlines()
        except InputError as error:
            findings.append(Finding.of_error("split-list", path, error))
            continue
        for number, line in enumerate(lines, 1):
            reference = re.sub(r"(\.jpg)\s+\S+\.txt\s*$", r"\1", line).strip()
            try:
                if reference and (image := _find(reference, path, finder, listing)):
                    earlier = splits.get(image, split)
                    if split not in earlier:  # train and val are both within trainval
                        raise InputError(f"{image} is also listed for {earlier}")
                    splits[image] = split
            except InputError as error:
                findings.append(Finding("error", "split-list", path, str(error), number))
    return splits, findings


def _find(reference: str, source: str, finder: ImageFinder, listing: Listing) -> str | None:
    """None for an image that is excluded, whether it exists or not."""
    if not reference:
        raise InputError("the image cell is empty")
    image = finder.find(reference, source)
    home = source[: source.rfind("/") + 1]
    if listing.is_excluded(image or home + reference.replace("\\", "/")):
        return None
    if image is None:
        raise InputError(f"image {reference} is not in the folder")
    return image


def _read_row(
    row: dict[str, str],
    path: str,
    finder: ImageFinder,
    params: IngestParams,
    day_first: bool | None,
) -> ManifestRow:
    facts: dict = {"group": row.get("group") or None}
    if name := row.get("template"):
        facts["template"] = finder.find(name, path) or finder.find(name, "")
        if facts["template"] is None:
            raise InputError(f"template {name} is not in the folder")
    if text := row.get("date"):
        facts["date"] = dates.production_day(
            text, params.date_format, day_first, params.day_starts_at
        )
    for column, allowed in (("split", SPLIT_NAMES), ("verdict", VERDICTS)):
        if text := row.get(column):
            if class_key(text) not in allowed:
                choices = ", ".join(dict.fromkeys(allowed.values()))
                raise InputError(f"{column} {text!r} is none of {choices}")
            facts[column] = allowed[class_key(text)]
    extra = {name: cell for name, cell in row.items() if name and cell and name not in COLUMNS}
    return ManifestRow(facts, extra)
