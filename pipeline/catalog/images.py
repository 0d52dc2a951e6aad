"""Builds the `images` table: every image with its template, date, group, size and hash."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from aoi.pipeline.catalog import dates
from aoi.pipeline.catalog.cad_package import hash_template
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.folder_verdicts import find_idle_folders
from aoi.pipeline.catalog.given_splits import find_given_splits
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.manifest import ManifestRow, read_manifests
from aoi.pipeline.catalog.masks import note_masks
from aoi.pipeline.catalog.placement_files import placement_beside
from aoi.pipeline.images.header import read_header
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError
from aoi.pipeline.system.workers import progress

_KNOWN_GROUPS = [
    deeppcb.GROUP_PATTERN,
    r"([^/]+)\.rf\.[0-9a-f]+\.\w+$",  # Roboflow's augmented copies of one image
]
_TIME = r"[T_ ](?:[01]\d|2[0-3])(?:[0-5]\d[0-5]\d|(?:[-:.][0-5]\d){1,2})(?!\d)"
# 2026-04-03 anywhere, perhaps with a time; 20260403 only as a folder, since serials look like it.
_DATE_IN_PATH = (
    rf"((?<!\d)\d{{4}}-\d\d-\d\d(?!\d)(?:{_TIME})?|(?<![^/])20\d\d(?:0[1-9]|1[0-2])[0-3]\d(?=/))"
)
_EMPTY_ROW = ManifestRow()
_NO_GROUP = "does not match ingest.group_pattern; change that, or give a group in manifest.csv"
_NO_TEMPLATE = "has no template; name one in manifest.csv, or as ingest.template in params.yaml"


@dataclass(frozen=True)
class Catalog:
    """The rows of the `images` table, and the problems that were found on the way."""

    rows: list[ImageRow]
    findings: list[Finding]


class FileInfo(NamedTuple):
    """An image file's header and content hash. It is a tuple so that JSON can store it."""

    width: int  # in pixels, as displayed
    height: int
    orientation: int  # EXIF's, 1 to 8
    taken: str | None  # EXIF's capture time
    hash: str


Describe = Callable[[str], FileInfo]


def describe_file(path: str) -> FileInfo:
    """Read an image's header, and hash the file."""
    return FileInfo(*read_header(path), files.hash_file(path))


def catalog_images(
    listing: Listing, params: IngestParams, task: Task, describe: Describe = describe_file
) -> Catalog:
    """Make a row for each image of `listing` that is not a template.

    `describe` reads one file, and may be a cached `describe_file`. A bad file gives a finding.
    """
    finder = ImageFinder([*listing.images, *listing.excluded_images], listing.masks)
    manifest, manifest_findings = read_manifests(listing, finder, params)
    if listed := manifest.keys() & set(listing.masks):  # real images that are named like masks
        listing = replace(listing, images=sorted([*listing.images, *listed]))
    findings = [*listing.findings, *manifest_findings]
    rules = task.cataloguing
    stated = {i: row.template for i, row in manifest.items() if row.template}
    pairing = rules.pair_templates(listing, finder, stated, params)
    if pairing.only_templates:
        manifest = {image: ManifestRow(verdict="good") for image in listing.images}

    described: dict[str, FileInfo] = {}
    set_aside = {*listing.excluded_images, *listing.masks} - listed
    needed = [*listing.images, *(set_aside & {*pairing.template_of.values()})]
    findings += note_masks(listing.masks, {*needed, *rules.claimed_masks(listing)})
    scans = [image for image in listing.images if image not in pairing.templates]
    given_splits, split_findings = find_given_splits(listing, finder, scans)
    findings += split_findings
    for path in progress(needed, "ingest"):
        try:
            described[path] = describe(f"{listing.root}/{path}")
        except (InputError, OSError) as error:
            findings.append(Finding.of_error("unreadable-image", path, error))

    templates = set(pairing.template_of.values())
    hashes = {path: info.hash for path, info in described.items() if path in templates}
    with_placement = [path for path in hashes if placement_beside(listing.root / path)]
    for path in {*listing.cad.designs, *listing.cad.layers, *with_placement} & templates:
        try:
            hashes[path] = hash_template(listing.root / path)
        except OSError as error:
            findings.append(Finding.of_error("unreadable-file", path, error))

    rows: list[ImageRow] = []
    implied = rules.implied_by_folders(listing, params)
    findings += find_idle_folders(implied, params)
    for image in scans:
        if image not in described:
            continue
        given = manifest.get(image, _EMPTY_ROW).with_defaults(implied[image.rpartition("/")[0]])
        template = pairing.template_of.get(image)
        info = described.pop(image)
        try:
            day = given.date or _date_of(image, info.taken, params)
        except InputError as error:
            findings.append(Finding.of_error("date", image, error))
            continue
        group = given.group or _group_of(image, params)
        if params.group_pattern and not (group or pairing.only_templates):  # risks a split leak
            findings.append(Finding("error", "group", image, _NO_GROUP))
        # A bad manifest row is reported already, and may be why the template is missing.
        if image in pairing.template_of and template is None and not manifest_findings:
            findings.append(Finding("error", "missing-template", image, _NO_TEMPLATE))
        rows.append(
            {
                "image": image,
                "template": template,
                "date": day,
                "group": group or image,
                "width": info.width,
                "height": info.height,
                "hash": info.hash,
                "template_hash": hashes.get(template or ""),
                "orientation": info.orientation,
                "given_split": given.split
                or given_splits.get(image, pairing.split_if_paired if template else None),
                "given_verdict": given.verdict,
                "columns": given.columns,
            }
        )
    findings += [*pairing.findings, *_unify_groups(rows)]
    if params.exclude_days:
        days = {row["image"]: row["date"] for row in rows}
        days |= {i: _stated_day(i, manifest, params) for i in listing.images if i not in days}
        left_out = {image for image, day in days.items() if str(day) in params.exclude_days}
        rows = [row for row in rows if row["image"] not in left_out]
        left_out -= {row["template"] for row in rows}
        findings = [finding for finding in findings if finding.file not in left_out]
    if not rows and not any(finding.severity == "error" for finding in findings):
        raise InputError(f"{listing.root} holds no {task.image_noun}s (TIFF, PNG, BMP or JPEG)")
    return Catalog(rows, findings)


def _date_of(image: str, taken: str | None, params: IngestParams) -> datetime.date | None:
    pattern = _DATE_IN_PATH if params.date_pattern == "auto" else params.date_pattern
    if pattern and (found := re.findall(pattern, image)):
        return dates.production_day(found[-1], params.date_format, None, params.day_starts_at)
    if taken and re.match(r"(19[89]|2[01]\d)\d:", taken):  # an unset clock has 0 or 1970
        return dates.production_day(taken, None, None, params.day_starts_at)
    return None


def _stated_day(
    image: str, manifest: Mapping[str, ManifestRow], params: IngestParams
) -> datetime.date | None:
    """An image's day by its manifest or its path, which is known even if the file is damaged."""
    try:
        return manifest.get(image, _EMPTY_ROW).date or _date_of(image, None, params)
    except InputError:
        return None


def _group_of(image: str, params: IngestParams) -> str | None:
    patterns = [params.group_pattern] if params.group_pattern else _KNOWN_GROUPS
    match = next(filter(None, (re.search(pattern, image) for pattern in patterns)), None)
    return match[1] if match and match[1] else None


def _unify_groups(rows: list[ImageRow]) -> list[Finding]:
    """Give one spelling to groups that differ only in case or spacing, and note each change.

    It changes `rows` in place. The oldest image's spelling wins, so that new data does not move the
    group to another split.
    """
    grouped = [row for row in rows if row["group"] != row["image"]]
    spellings: dict[str, str] = {}
    respelt = {}
    for row in sorted(grouped, key=lambda row: row["date"] or datetime.date.max):
        spelling = row["group"]
        if spelling not in respelt:
            visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", spelling)))
            respelt[spelling] = spellings.setdefault(class_key(visible), spelling)
        row["group"] = respelt[spelling]
    return [
        Finding("note", "spelling", ".", f"the group {spelling!r} is read as {name!r}")
        for spelling, name in sorted(respelt.items())
        if spelling != name
    ]
