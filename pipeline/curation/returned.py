"""Reads what an annotation tool exports of a hand-off's images."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aoi.pipeline.annotations.formats import cvat
from aoi.pipeline.annotations.prelabels import CHECKED, MARKERS, UNCHECKED
from aoi.pipeline.annotations.reading import read_labels
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.curation.handoff import SentImage
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding

# When CVAT wrote the file, or when Label Studio last saved something in it. Both use UTC.
_TIME = re.compile(r'(?:<dumped>|"updated_at":\s*")(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)')
_ID = re.compile(rb"_([0-9a-f]{8})\.")  # ends the name of an image that was sent


@dataclass(frozen=True)
class ReturnedImage:
    """One image's boxes, apart from its markers."""

    boxes: list[Box]
    is_unchecked: bool
    is_checked: bool
    when: str | None  # the latest time in its label file, in a correction's format
    fault: str | None = None  # why its labels cannot be imported, if so
    may_be_unopened: bool = False  # it has no box, in a file that CVAT wrote


def read_returned(
    folder: Path, sent: Mapping[str, SentImage], params: AnnotateParams, others: Sequence[str]
) -> tuple[dict[str, ReturnedImage], list[Finding]]:
    """The boxes in `folder` for each `sent` image, by its exported name, and the findings.

    `others` are the labels that a pre-label can have without being a class.
    """
    listing = replace(list_folder(folder), images=list(sent))
    rows = [_row(name, image) for name, image in sent.items()]
    # Aliases hold, so a class that was renamed since is no error. Both tools count VOC from 0.
    with_markers = AnnotateParams(
        classes=[*params.classes, *others, *MARKERS],
        aliases=params.aliases,
        ignore=params.ignore,
        voc_origin=0,
    )
    labels = read_labels(listing, rows, with_markers)
    empty = {n: f for n, f in labels.unopened.items() if f.cause.endswith(cvat.MAYBE_UNOPENED)}
    sources = {*labels.sources.values(), *(finding.file for finding in empty.values())}
    times = {source: _time_of(folder / source) for source in sources}
    returned = {
        name: ReturnedImage([], False, False, times[finding.file], may_be_unopened=True)
        for name, finding in empty.items()
    }
    for name, source in labels.sources.items():
        boxes, tagged = labels.boxes.get(name, {}).values(), labels.tagged.get(name)
        present = {box.label for box in boxes}
        real, fault = [box for box in boxes if box.label not in MARKERS], None
        if name in labels.ignored:
            fault = "has a box that is marked as difficult or crowd; unmark or delete it"
        elif tagged == ("good" if real else "defective") or not (name in labels.boxes or tagged):
            fault = "has a tag that its boxes do not bear out; only boxes are taken"
        is_checked = CHECKED in present or tagged == "good"
        returned[name] = ReturnedImage(real, UNCHECKED in present, is_checked, times[source], fault)
    return returned, [f for f in labels.findings if f != empty.get(f.image or "")]


def mentioned_ids(paths: Iterable[tuple[str, Path]], ids: Collection[str]) -> set[str]:
    """The hand-off `ids` that occur in the files' names, or in the text of JSON and XML files.

    `paths` gives each file's name in the export, and its place.
    """
    found: set[bytes] = set()
    for name, path in paths if ids else ():
        found.update(_ID.findall(name.encode(errors="replace")))
        if name.lower().endswith((".json", ".xml")):
            found.update(_ID.findall(path.read_bytes()))
    return {each.decode() for each in found}.intersection(ids)


def _row(name: str, image: SentImage) -> ImageRow:
    return ImageRow(
        image=name,
        template=None,
        date=None,
        group=name,
        width=image.size[0],
        height=image.size[1],
        hash=image.image_hash,
        template_hash=None,
        orientation=1,
        given_split=None,
        given_verdict=None,
        columns=[],
    )


def _time_of(path: Path) -> str | None:
    """The latest time that a label file states, if any."""
    stated = [f"{day}T{time}Z" for day, time in _TIME.findall(files.read_text(path))]
    return max(stated, default=None)
