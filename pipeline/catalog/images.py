"""Builds the `images` table: every image with its template, date, group, size and hash."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aoi.pipeline import files
from aoi.pipeline.catalog import dates
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.manifest import (
    SPLIT_NAMES,
    VERDICTS,
    ManifestRow,
    read_manifests,
    read_split_lists,
)
from aoi.pipeline.catalog.templates import TemplateNames
from aoi.pipeline.errors import Finding, InputError
from aoi.pipeline.params import IngestParams
from aoi.pipeline.scans.header import read_header
from aoi.pipeline.tasks import Task
from aoi.pipeline.workers import progress

_KNOWN_GROUPS = [
    r"(?:^|/)(group\d+)/\d+/\d+_test\.\w+$",  # DeepPCB's boards
    r"([^/]+)\.rf\.[0-9a-f]+\.\w+$",  # Roboflow's augmented copies of one image
]
_TIME = r"[T_ ](?:[01]\d|2[0-3])(?:[0-5]\d[0-5]\d|(?:[-:.][0-5]\d){1,2})(?!\d)"
# 2026-04-03 anywhere, perhaps with a time; 20260403 only as a folder, since serials look like it.
_DATE_IN_PATH = (
    rf"((?<!\d)\d{{4}}-\d\d-\d\d(?!\d)(?:{_TIME})?|(?<![^/])20\d\d(?:0[1-9]|1[0-2])[0-3]\d(?=/))"
)
_SPLIT_FOLDER = re.compile(r"(?:obj_)?([a-z]+?)(?:20\d\d|_data)?")
_NO_GROUP = "does not match ingest.group_pattern; change that, or give a group in manifest.csv"
_NO_TEMPLATE = "has no template; name one in manifest.csv, or as ingest.template in params.yaml"


@dataclass(frozen=True)
class Catalog:
    rows: list[dict]
    findings: list[Finding]


def describe_file(path: str) -> list:
    """Width, height, orientation, capture time and hash, in a form that JSON can keep."""
    return [*read_header(path), files.hash_file(path)]


def catalog_images(
    listing: Listing,
    params: IngestParams,
    task: Task,
    describe: Callable[[str], Sequence] = describe_file,
) -> Catalog:
    finder = ImageFinder([*listing.images, *listing.excluded_images])
    manifest, manifest_findings = read_manifests(listing, finder, params)
    listed_splits, list_findings = read_split_lists(listing, finder)
    findings = [*listing.findings, *manifest_findings, *list_findings]
    if not task.has_templates:
        params = params.model_copy(update={"template": None})
        manifest = {
            i: replace(row, facts=row.facts | {"template": None}) for i, row in manifest.items()
        }
    names = TemplateNames(listing.images if task.has_templates else ())
    fallback = finder.find(params.template, "") if params.template else None
    if params.template and not fallback:
        raise InputError(f"ingest.template {params.template} is not in {listing.root}")
    named = {row.facts.get("template") for row in manifest.values()} | {fallback}
    paired = {image for image, row in manifest.items() if row.facts.get("template")}
    templates = (names.all | named) - paired
    # A new line may have only its golden boards. Each is then a clean scan of itself.
    only_templates = templates >= set(listing.images)
    if only_templates:
        manifest = {i: ManifestRow({"template": i, "verdict": "good"}) for i in listing.images}

    facts: dict[str, Sequence] = {}
    needed = [*listing.images, *(named & set(listing.excluded_images))]
    for path in progress(needed, "ingest"):
        try:
            facts[path] = describe(f"{listing.root}/{path}")
        except (InputError, OSError) as error:
            findings.append(Finding.of_error("unreadable-image", path, error))

    rows = []
    for image in listing.images:
        if (image in templates and not only_templates) or image not in facts:
            continue
        said = manifest.get(image, ManifestRow())
        template = said.facts.get("template") or fallback or names.template_of(image)
        width, height, orientation, taken, content = facts[image]
        try:
            day = said.facts.get("date") or _date_of(image, taken, params)
        except InputError as error:
            findings.append(Finding.of_error("date", image, error))
            continue
        group = said.facts.get("group") or _group_of(image, params)
        if params.group_pattern and not (group or only_templates):  # alone, it could leak
            findings.append(Finding("error", "group", image, _NO_GROUP))
        # A manifest row that failed is reported already, and took its template with it.
        if task.has_templates and template is None and not manifest_findings:
            findings.append(Finding("error", "missing-template", image, _NO_TEMPLATE))
        folders = image.casefold().split("/")[:-1]
        rows.append(
            {
                "image": image,
                "template": template,
                "date": day,
                "group": group or image,
                "width": width,
                "height": height,
                "hash": content,
                "template_hash": facts[template][4] if template in facts else None,
                "orientation": orientation,
                "given_split": said.facts.get("split")
                or listed_splits.get(image)
                or _split_of(folders),
                "given_verdict": said.facts.get("verdict") or _verdict_of(folders, task),
                "columns": sorted(said.extra.items()),
            }
        )
    for unused in sorted(names.all - {row["template"] for row in rows} - paired):
        findings.append(Finding("warning", "orphan-file", unused, "is a template with no scan"))
    if not rows and not any(finding.severity == "error" for finding in findings):
        raise InputError(f"{listing.root} holds no {task.image}s (TIFF, PNG, BMP or JPEG)")
    return Catalog(rows, findings)


def _date_of(image: str, taken: str | None, params: IngestParams) -> object:
    pattern = _DATE_IN_PATH if params.date_pattern == "auto" else params.date_pattern
    if pattern and (found := re.findall(pattern, image)):
        return dates.production_day(found[-1], params.date_format, None, params.day_starts_at)
    if taken and re.match(r"(19[7-9]|2[01]\d)\d:", taken):  # an unset clock writes zeros
        return dates.production_day(taken, None, None, params.day_starts_at)
    return None


def _group_of(image: str, params: IngestParams) -> str | None:
    patterns = [params.group_pattern] if params.group_pattern else _KNOWN_GROUPS
    match = next(filter(None, (re.search(pattern, image) for pattern in patterns)), None)
    return match[1] if match and match[1] else None


def _verdict_of(folders: list[str], task: Task) -> str | None:
    """Where there are label files, a folder such as `clean` too often means something else."""
    names = VERDICTS if task.by_verdict else ("good", "defective")
    return next((VERDICTS[name] for name in folders[::-1] if name in names), None)


def _split_of(folders: list[str]) -> str | None:
    matches = (_SPLIT_FOLDER.fullmatch(folder) for folder in folders[::-1])
    return next((SPLIT_NAMES[m[1]] for m in matches if m and m[1] in SPLIT_NAMES), None)
