"""Reads manifest.csv files, which give each image's template, date, group, split and verdict."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from aoi.pipeline.catalog import csv_io, dates
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.split_names import split_in, split_name
from aoi.pipeline.catalog.split_sources import split_column
from aoi.pipeline.catalog.verdict_words import VERDICT_WORDS
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError

COLUMNS = ("image", "template", "date", "group", "split", "verdict")


@dataclass(frozen=True)
class ManifestRow:
    """What a manifest says of one image. None stands for an empty or missing cell."""

    template: str | None = None
    date: datetime.date | None = None
    group: str | None = None
    split: str | None = None
    verdict: str | None = None
    extra: dict[str, str] = field(default_factory=dict)  # the user's own columns

    @cached_property
    def columns(self) -> list[tuple[str, str]]:
        """`extra` as sorted (name, value) pairs, for the column `columns` of `images`."""
        return sorted(self.extra.items())

    def with_defaults(self, implied: "ManifestRow") -> "ManifestRow":
        """This row, filled in with the verdict and extra columns of `implied`.

        It is unchanged if `implied` has no verdict, or one that contradicts this row's.
        """
        if not implied.verdict or self.verdict not in (None, implied.verdict):
            return self
        return replace(self, verdict=implied.verdict, extra=implied.extra | self.extra)

    def cells(self, image: str) -> dict[str, object]:
        """The row by column name, as a manifest lists it for `image`."""
        values = (image, self.template, self.date, self.group, self.split, self.verdict)
        return {**dict(zip(COLUMNS, values, strict=True)), **self.extra}


def read_manifests(
    listing: Listing, finder: ImageFinder, params: IngestParams
) -> tuple[dict[str, ManifestRow], list[Finding]]:
    """Read every manifest into rows by image. A manifest's paths start from its own folder."""
    rows: dict[str, ManifestRow] = {}
    places: dict[str, tuple[str, int]] = {}  # file and line, for messages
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
        numbers = {name: number for number, name in enumerate(table.columns)}
        if "split" not in numbers and (column := split_column(table)):
            numbers["split"] = numbers[column]
        image_column = numbers.pop("image")
        days = {row[numbers["date"]] for _, row in table.rows} if "date" in numbers else {""}
        starts_at = params.day_starts_at if dates.has_times(days) else 0
        read_day = partial(
            dates.production_day,
            date_format=params.date_format,
            day_first=dates.day_comes_first(days),
            starts_at=starts_at,
        )
        alike: dict[tuple[str, ...], ManifestRow] = {}  # a cache; most rows differ only in image
        for line, row in table.rows:
            try:
                image = _find(row[image_column], path, finder, listing)
                if image is None:
                    continue
                if (cells := tuple([row[number] for number in numbers.values()])) not in alike:
                    named = dict(zip(numbers, cells))
                    alike[cells] = _read_row(named, path, finder, listing, read_day)
                if image not in rows:
                    rows[image], places[image] = alike[cells], (path, line)
                elif rows[image] != alike[cells]:
                    earlier = ":".join(map(str, places[image]))
                    raise InputError(f"{image} is also at {earlier}, with other values")
            except InputError as error:
                findings.append(Finding("error", "manifest", path, str(error), line))
    return rows, findings


def _find(reference: str, source: str, finder: ImageFinder, listing: Listing) -> str | None:
    """Resolve a row's image. None if it is excluded, or if the row is commented out."""
    if not reference:
        raise InputError("the image cell is empty")
    image = finder.find(reference, source)
    home = source[: source.rfind("/") + 1]
    if listing.is_excluded(image or home + reference.replace("\\", "/")):
        return None
    if image is None and not reference.startswith("#"):
        raise InputError(f"image {reference} is not in the folder")
    return image


def _read_row(
    row: dict[str, str],
    path: str,
    finder: ImageFinder,
    listing: Listing,
    read_day: Callable[[str], datetime.date],
) -> ManifestRow:
    template = None
    if name := row.get("template"):
        template = finder.find(name, path) or finder.find(name, "") or listing.cad.find(name, path)
        if template is None:
            raise InputError(f"template {name} is not in the folder")
    return ManifestRow(
        template=template,
        date=read_day(row["date"]) if row.get("date") else None,
        group=row.get("group") or None,
        split=_split(row.get("split")),
        verdict=_verdict(row.get("verdict")),
        extra={name: cell for name, cell in row.items() if name and cell and name not in COLUMNS},
    )


def _split(text: str | None) -> str | None:
    if text and not split_in(text):
        raise InputError(f"split {text!r} is none of train, val, test, trainval")
    return split_name(text) if text else None


def _verdict(text: str | None) -> str | None:
    if text and class_key(text) not in VERDICT_WORDS:
        raise InputError(f"verdict {text!r} is none of good, defective")
    return VERDICT_WORDS[class_key(text)] if text else None
