"""Gathers what a review shows: the dataset as it is now, with the predictions asked for."""

from dataclasses import dataclass, field
from pathlib import Path

from aoi.pipeline.evaluation.comparison import flipped, pair_up
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.external.results import PredictionFile
from aoi.pipeline.review.review_tables import ReviewTables
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import SyntheticRow
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.shards import TileStore
from aoi.project.actions.comparing import baseline, read_file, side_named
from aoi.project.actions.selecting import Selection, contents_of, select
from aoi.project.current import Current
from aoi.project.dataset import say
from aoi.project.dvc_store import DvcStore
from aoi.project.revisions import WORKSPACE, Revision


@dataclass(frozen=True)
class ReviewOptions:
    """The options of `aoi review` that say what to show."""

    predictions: Path | None = None  # another tool's, in place of the model's
    against: str | None = None  # a revision, or the path of another tool's predictions
    names: Path | None = None
    threshold: float | None = None
    all_tiles: bool = False
    selection: Selection = field(default_factory=Selection)


def material_of(now: Current, options: ReviewOptions) -> tuple[ReviewTables, TileStore]:
    """The tables that the review shows, and the store of their tiles' pixels."""
    dataset = now.dataset
    tiles, alignments, refused = now.tiled
    pixels = now.tile_store(tiles)
    for finding in refused:
        say(f"Not shown: {finding.file} {finding.cause}")
    synthetic = tables.from_rows([], tables.SYNTHETIC)
    if dataset.table_path(tables.SYNTHETIC).exists():
        synthetic = dataset.read(tables.SYNTHETIC)
        pixels.index(dataset.derived / "synthetic", tables.records(synthetic, SyntheticRow))
    results = now.results
    if options.predictions:
        file = PredictionFile(options.predictions, options.names, options.threshold)
        results = read_file(file, now.without_predictions, dataset.params, dataset.raw).results
    contents = contents_of(now, results)
    images = select(now, options.selection, contents).images.drop(columns="predicted")
    if not options.selection.is_everything:
        if images.empty:
            raise InputError(
                f"no {'unlabelled ' if options.selection.top else ''}image is selected"
            )
        synthetic = synthetic[:0]
    material = ReviewTables(
        task=dataset.task,
        classes=dataset.params.annotate.classes,
        images=images.merge(alignments[["image", "warp"]], on="image"),
        hashes=dict(zip(now.images["image"], now.images["hash"])),
        boxes=now.boxes,
        tiles=tiles,
        synthetic=synthetic,
        raw_boxes=now.folder.raw_labels.boxes,
        tagged=now.folder.raw_labels.tagged,
        corrected=now.corrected,
        findings=now.audit(results),
        results=results,
        changes=_changes(now, results, options),
        all_tiles=options.all_tiles,
        model=dataset.model if results and not options.predictions else None,
    )
    return material, pixels


def _changes(
    now: Current, results: Results | None, options: ReviewOptions
) -> dict[tuple[str, str], str]:
    """`newly missed` or `newly found` by image and box id, compared with `options.against`."""
    if not options.against:
        return {}
    if results is None:
        raise InputError(f"--against needs predictions for {now.dataset.name}; run `dvc repro`")
    root = now.dataset.root
    store = DvcStore(root)
    side = side_named(root, store, options.against, options.names, options.threshold)
    old = baseline(side, now.dataset, now.without_predictions, Revision(root, store, WORKSPACE))
    missed, found = flipped(pair_up(old.results, results, old.run))
    say(f"Against {options.against}: {len(missed):,} newly missed, {len(found):,} newly found.")
    return {
        key: change
        for change, boxes in (("newly missed", missed), ("newly found", found))
        for key in zip(boxes["image"], boxes["box_id"])
    }
