"""What manifests and split lists say about each image."""

import datetime
from dataclasses import dataclass, field, replace

from aoi.pipeline import deeppcb, files
from aoi.pipeline.catalog import csv_io, dates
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
# A cell or a tag may also have these words. As a folder's name, they could mean something else.
VERDICT_WORDS = {
    **VERDICTS,
    **dict.fromkeys(("passed", "normal", "nodefect", "nodefects", "defectfree"), "good"),
    **dict.fromkeys(("failed", "faulty", "notok", "reject", "rejected"), "defective"),
}


@dataclass(frozen=True)
class ManifestRow:
    """What a manifest says of one image. None stands for an empty or missing cell."""

    template: str | None = None
    date: datetime.date | None = None
    group: str | None = None
    split: str | None = None
    verdict: str | None = None
    extra: dict[str, str] = field(default_factory=dict)  # the user's own columns
    place: str = field(default="", compare=False)  # file and line, for messages

    def cells(self, image: str) -> dict[str, object]:
        """The row by column name, as a manifest lists it for `image`."""
        values = (image, self.template, self.date, self.group, self.split, self.verdict)
        return {**dict(zip(COLUMNS, values, strict=True)), **self.extra}


def read_manifests(
    listing: Listing, finder: ImageFinder, params: IngestParams
) -> tuple[dict[str, ManifestRow], list[Finding]]:
    """Read every manifest into rows by image. A manifest's paths start from its own folder."""
    rows: dict[str, ManifestRow] = {}
    findings = []
    for path in listing.manifests:
        try:
            text = files.read_text(listing.root / path)
            table = csv_io.read_csv(text, ["image"], COLUMNS, csv_io.IMAGE_COLUMN)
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
                read = _read_row(row, path, finder, listing, params, day_first)
                earlier = rows.setdefault(image, replace(read, place=f"{path}:{line}"))
                if earlier != read:
                    raise InputError(f"{image} is also at {earlier.place}, with other values")
            except InputError as error:
                findings.append(Finding("error", "manifest", path, str(error), line))
    return rows, findings


def read_split_lists(listing: Listing, finder: ImageFinder) -> tuple[dict[str, str], list[Finding]]:
    """Read each image's split from lists such as train.txt, as DeepPCB, VOC and YOLO have."""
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
            pair = deeppcb.listed_image(line)
            reference = (pair or line).strip()
            try:
                if reference and (
                    image := _find(reference, path, finder, listing, deeppcb_names=bool(pair))
                ):
                    earlier = splits.get(image, split)
                    if split not in earlier:  # train and val are both within trainval
                        raise InputError(f"{image} is also listed for {earlier}")
                    splits[image] = split
            except InputError as error:
                findings.append(Finding("error", "split-list", path, str(error), number))
    return splits, findings


def _find(
    reference: str,
    source: str,
    finder: ImageFinder,
    listing: Listing,
    *,
    deeppcb_names: bool = False,
) -> str | None:
    """None for an image that is excluded, whether it exists or not."""
    if not reference:
        raise InputError("the image cell is empty")
    image = finder.find(reference, source, deeppcb_names=deeppcb_names)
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
    listing: Listing,
    params: IngestParams,
    day_first: bool | None,
) -> ManifestRow:
    template = day = None
    if name := row.get("template"):
        template = finder.find(name, path) or finder.find(name, "") or listing.cad.find(name, path)
        if template is None:
            raise InputError(f"template {name} is not in the folder")
    if text := row.get("date"):
        day = dates.production_day(text, params.date_format, day_first, params.day_starts_at)
    return ManifestRow(
        template=template,
        date=day,
        group=row.get("group") or None,
        split=_choice(row, "split", SPLIT_NAMES),
        verdict=_choice(row, "verdict", VERDICT_WORDS),
        extra={name: cell for name, cell in row.items() if name and cell and name not in COLUMNS},
    )


def _choice(row: dict[str, str], column: str, spellings: dict[str, str]) -> str | None:
    """The value that a cell spells; None if it is empty."""
    if not (text := row.get(column)):
        return None
    if class_key(text) not in spellings:
        choices = ", ".join(dict.fromkeys(spellings.values()))
        raise InputError(f"{column} {text!r} is none of {choices}")
    return spellings[class_key(text)]
