"""Adds the frames that a station stored to a dataset, dated, unlabelled and without duplicates."""

import re
import shutil
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from aoi.pipeline.annotations.operator_marks import write_marks
from aoi.pipeline.catalog.cad_package import hash_template
from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.catalog.dates import production_day
from aoi.pipeline.catalog.sampling_columns import COLLECTED, KEPT_FOR, SUGGESTED
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.station.store.kept_files import copy_template
from aoi.pipeline.station.store.remote import RemoteStore, is_url
from aoi.pipeline.station.store.verdicts import Record, kept_records
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import progress
from aoi.project.adding.add import add_folder
from aoi.project.current import current
from aoi.project.dataset import Dataset, say

_HASH_DIGITS = 8  # in a file's name
_LONGEST_NAME = 4096  # characters kept of a frame's old name; no path is longer
_SUGGESTIONS = {"true": "defective", "false": "good", None: None}  # by the operator's mark
_COLUMNS = (
    *("image", "template", "date", "group", "split", KEPT_FOR, SUGGESTED),
    *("line_image", "line_verdict", "line_score", "line_model"),
)


class _CollectedFolder:
    """A new folder of frames with its manifest, made to suit a dataset that has `images`."""

    def __init__(self, folder: Path, dataset: Dataset, images: Sequence[ImageRow]) -> None:
        self.folder, self._dataset = folder, dataset
        self.rows: list[list[object]] = []
        self._templates = {row["template_hash"]: row["template"] for row in images}
        self._groups: dict[str | None, set[str]] = defaultdict(set)
        for row in images:
            self._groups[row["template"]].add(row["group"])
        self._names: dict[Path, str] = {}

    def add(self, record: Record, suggested: str | None) -> None:
        """Copy a frame in. Raises InputError if it would stop the dataset's stages."""
        assert record.picture and record.digest
        dataset, line = self._dataset, record.line
        production_day(record.taken.isoformat())  # refuses a date that no line can have
        name = f"{record.taken:%Y-%m-%d/%H%M%S}-{record.digest[:_HASH_DIGITS]}"
        copy = self.folder / (name + record.picture.suffix)
        with files.atomic(copy) as scratch:
            try:
                shutil.copyfile(record.picture, scratch)
            except FileNotFoundError:
                raise InputError("is no longer in the store") from None
            if files.hash_file(scratch) != record.digest:
                raise InputError("is damaged in the store")
            self._check(scratch, record.template)
        template = self._template_name(record.template) if record.template else None
        original = (line["image"] or "")[:_LONGEST_NAME]
        self.rows.append(
            [
                copy.relative_to(self.folder).as_posix(),
                template,
                f"{record.taken:%Y-%m-%d %H:%M:%S}",
                self._group_of(original, template, copy.stem),
                "train" if dataset.params.split.method == "given" else None,
                record.kept_for,
                suggested,
                original,
                *(line[key] for key in ("verdict", "score", "model")),
            ]
        )

    def _check(self, image: Path, template: Path | None) -> None:
        preparation = self._dataset.task.preparation
        deque(preparation.prepare(image, template, self._dataset.params.tile).views, maxlen=0)

    def _template_name(self, template: Path) -> str:
        """The manifest's name for a template, which is copied here if the dataset lacks it."""
        if template not in self._names:
            digest = hash_template(template)
            if not (name := self._templates.get(digest)):
                # Not in a folder `templates`, where it would also serve the dataset's other scans.
                home = f"design-{digest[:_HASH_DIGITS]}"
                copy_template(template, self.folder / home)
                name = self._templates[digest] = f"{home}/{template.name}"
            self._names[template] = name
        return self._names[template]

    def _group_of(self, original: str, template: str | None, alone: str) -> str | None:
        """The frame's group: by `group_pattern` on its old name, or its template's only group.

        Failing both, it is `alone` if there is a pattern, and else None.
        """
        pattern = self._dataset.params.ingest.group_pattern
        match = re.search(pattern, original.replace("\\", "/")) if pattern else None
        if match and (match[1] or "").strip():
            return match[1]
        groups = self._groups[template] if template else set()
        if len(groups) == 1 and self._dataset.params.split.method == "hash":
            return next(iter(groups))
        return alone if pattern else None


def collect(
    dataset: Dataset, store: str, most: int | None, wanted: Mapping[str, str | None]
) -> str:
    """Add the frames and marks that the dataset lacks, and say what was done.

    `store` is a folder or a station's address. `wanted` may name a `recipe` and a `camera`.
    """
    if not is_url(store):
        return _collect(dataset, _only(kept_records(Path(store)), wanted), most, lambda path: None)
    remote = RemoteStore(store)
    with tempfile.TemporaryDirectory(dir=dataset.local) as downloads:
        records = _only(remote.kept_records(Path(downloads)), wanted)
        return _collect(dataset, records, most, remote.fetch)


def _only(records: list[Record], wanted: Mapping[str, str | None]) -> list[Record]:
    """Those of one recipe and one camera, since a dataset is of one view of one product."""
    records = [record for record in records if record.digest]
    for key, name in wanted.items():
        names = sorted({record.line.get(key, "") for record in records})
        if (name is None and len(names) > 1) or (name is not None and name not in names):
            listed = ", ".join(each or '""' for each in names) or "none"
            raise InputError(f"give --{key} one of those whose frames the store has: {listed}")
        records = [record for record in records if name in (None, record.line.get(key, ""))]
    return records


def _collect(
    dataset: Dataset, marked_or_kept: list[Record], most: int | None, fetch: Callable[[Path], None]
) -> str:
    records = [record for record in marked_or_kept if record.picture]
    with current(dataset) as now:
        images = now.rows
    new = _unknown(records, {row["hash"] for row in images} | {r["template_hash"] for r in images})
    marks = _suggestions(marked_or_kept)
    changed = {
        row["hash"]: marks[row["hash"]]
        for row in images
        if row["hash"] in marks and marks[row["hash"]] != dict(row["columns"]).get(SUGGESTED)
    }
    lines = [f"{counted(len(records), 'frame')} kept, {len(new):,} of them new to {dataset.name}"]
    with tempfile.TemporaryDirectory(dir=dataset.local) as scratch:
        batch, added = _CollectedFolder(Path(scratch), dataset, images), []
        for record in progress(list(_at_most(new, most)), "collect"):
            try:
                assert record.picture
                fetch(record.picture)
                batch.add(record, marks[record.digest])
                added.append(record)
            except InputError as error:
                say(f"Left out: part {record.part}, {record.line['image']}: {error}")
        if not added and not changed:
            return f"{lines[0]}; nothing was added."
        if added:
            files.write_text(batch.folder / "manifest.csv", csv_text(_COLUMNS, batch.rows))
        if changed:
            write_marks(batch.folder, changed, files.walk(dataset.raw))
        into = f"{COLLECTED}/{files.hash_values(batch.rows, changed)[:_HASH_DIGITS]}"
        described = add_folder(dataset.root, dataset.name, batch.folder, None, [], into)
    if added:
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in Counter(r.kept_for for r in added).items())
        marked = sum(marks[record.digest] is not None for record in added)
        lines.append(f"Added to {dataset.raw / into}: {kinds}; {marked:,} with an operator's mark")
    if changed:
        lines.append(f"The operator's mark changed on {counted(len(changed), 'earlier frame')}")
    lines += [described, f"Label them in the queue `from the line` of `aoi review {dataset.name}`."]
    return "\n".join(lines)


def _suggestions(records: Sequence[Record]) -> dict[str | None, str | None]:
    """By image hash, the verdict that the operator's mark suggests. The last mark wins."""
    marked_last = sorted(records, key=lambda record: record.mark is not None)
    return {record.digest: _SUGGESTIONS[record.mark] for record in marked_last}


def _unknown(records: Sequence[Record], known: set[str | None]) -> list[Record]:
    """One record for each image hash that is not in `known`: a marked one, or else the first."""
    chosen: dict[str | None, Record] = {}
    for record in sorted(records, key=lambda record: record.mark is None):
        if record.digest not in known:
            chosen.setdefault(record.digest, record)
    return sorted(chosen.values(), key=lambda record: record.part)


def _at_most(records: Sequence[Record], most: int | None) -> Iterator[Record]:
    """Up to `most` records for each `kept_for`: marked ones first, then evenly spaced others.

    Marks get no priority in the kind `sample`, which must stay unbiased.
    """
    for kind in dict.fromkeys(record.kept_for for record in records):
        of_kind = [record for record in records if record.kept_for == kind]
        first = [record for record in of_kind if record.mark and kind != "sample"][:most]
        rest = [record for record in of_kind if not record.mark or kind == "sample"]
        count = min(len(rest), (most or len(of_kind)) - len(first))
        yield from first
        yield from (rest[index] for index in np.linspace(0, len(rest) - 1, count).astype(int))
