"""Takes labels back from CVAT or Label Studio, as corrections."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from aoi.pipeline.annotations.corrected_image import CorrectedImage
from aoi.pipeline.annotations.corrections import add_corrections
from aoi.pipeline.annotations.moves import ImageIndex, follow_moves
from aoi.pipeline.annotations.placing import class_namer
from aoi.pipeline.catalog.archives import Unpacker
from aoi.pipeline.curation.handoff import handoff_ids, read_handoffs
from aoi.pipeline.curation.merging import Outcome, merge_image
from aoi.pipeline.curation.returned import mentioned_ids, read_returned
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, raise_errors
from aoi.project.current import current
from aoi.project.dataset import Dataset


@dataclass
class Imported:
    """The counts and messages of one import from an annotation tool."""

    fixes: int = 0
    changed: int = 0
    """The number of images that got corrections; `fixes` counts the corrections."""
    unchanged: int = 0
    waiting: int = 0
    """The number of images that nobody has checked yet. Their pre-labels were not taken."""
    left: dict[str, str] = field(default_factory=dict)
    """By their names in the tool, the images whose edits were not taken, each with the reason."""
    warnings: list[str] = field(default_factory=list)
    """Warnings about the label files."""
    conflicts: int = 0
    """The number of conflicting corrections on the changed images, to settle in `aoi review`."""


def import_labels(dataset: Dataset, source: Path) -> Imported:
    """Turn a tool's export (file, zip or folder) into corrections; none if a label file is bad."""
    params, name_of = dataset.params, class_namer(dataset.params.annotate, open_classes=False)
    others = [name for name in dataset.task.finding_names if name_of(name) is None]
    with _as_folder(source) as folder:
        paths = ((path, folder / path) for path in files.walk(folder))
        ids = mentioned_ids(paths, handoff_ids(dataset.handoffs))
        handoff_of = {name: h for h in read_handoffs(dataset.handoffs, ids) for name in h.images}
        if not handoff_of:
            raise InputError(
                f"{source} names no image that {dataset.handoffs} has a record of. Get the commit "
                "that was made after the export; or, for new images, use `aoi add`"
            )
        sent = {name: handoff.images[name] for name, handoff in handoff_of.items()}
        returned, findings = read_returned(folder, sent, params.annotate, others)
    raise_errors(findings, source, "Nothing was taken.")

    imported = Imported(
        waiting=sum(sent[name].prelabels is not None for name in sent.keys() - returned.keys()),
        warnings=[f"{f.place} {f.cause}" for f in findings if f.severity == "warning"],
    )
    # The review writes corrections under the same lock.
    with FileLock(dataset.local / "pull.lock"), current(dataset) as now:
        now.stop_on_errors(allow_conflicts=True)
        rows = {row["image"]: row for row in now.rows}
        hashes = {image: row["hash"] for image, row in rows.items()}
        index, corrections_of = ImageIndex(hashes), follow_moves(now.corrections, hashes)[0]
        for name, answer in returned.items():
            was = sent[name]
            homes = index.find(was.image, was.image_hash, was.copies)
            if homes:
                row, corrections = rows[homes[0]], corrections_of.setdefault(homes[0], [])
                outcome = merge_image(handoff_of[name], was, answer, row, corrections, params)
            else:
                outcome = Outcome(left_because=f"was {was.image}, which is replaced or left out")
            if outcome.corrections:
                imported.fixes += add_corrections(
                    dataset.corrections, row["image"], outcome.corrections
                )
                imported.changed += 1
                corrections += outcome.corrections
                raw = now.folder.raw_labels.boxes.get(row["image"])
                imported.conflicts += len(
                    CorrectedImage(row, raw, corrections, params.annotate).conflicts
                )
            elif outcome.left_because:
                imported.left[name] = outcome.left_because
            elif outcome.is_waiting:
                imported.waiting += 1
            else:
                imported.unchanged += 1
    return imported


@contextmanager
def _as_folder(source: Path) -> Iterator[Path]:
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="aoi-") as scratch:
        folder = Path(scratch, "files")
        folder.mkdir()
        if source.suffix.lower() != ".zip":
            shutil.copy(source, folder)
        else:
            try:
                unpacked = Unpacker(Path(scratch, "zip")).unpack(source)
            except InputError as error:
                raise InputError(f"{source} {error}") from None
            for name, file in unpacked.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.rename(folder / name)
        yield folder


def refuse_returned_labels(dataset: Dataset, incoming: Iterable[tuple[str, Path]]) -> None:
    """Raise InputError if the files, as (name, path), name images that `aoi export` sent out."""
    if mentioned_ids(incoming, handoff_ids(dataset.handoffs)):
        raise InputError(
            f"these are images that {dataset.name} has sent out to be labelled, and it would have "
            f"them twice. Take their labels back with: aoi import {dataset.name} PATH"
        )
