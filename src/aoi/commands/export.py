"""`aoi export`: a dataset in another tool's format."""

import signal
from collections.abc import Iterator
from pathlib import Path

import click


@click.command("export")
@click.argument("name")
@click.option(
    "--format", "format_name", required=True, metavar="F", help="Such as coco, voc or yolo."
)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder.",
)
@click.option(
    "--predictions",
    is_flag=True,
    help="Write the predictions, with scores, in place of the labels.",
)
@click.option(
    "--min-score", type=click.FloatRange(0, 1), default=0, help="Leave out weaker predictions."
)
@click.option("--tiles", is_flag=True, help="Write registered tiles in place of whole images.")
@click.option(
    "--split",
    "splits",
    multiple=True,
    type=click.Choice(["train", "val", "test"]),
    help="Only these.",
)
def command(
    name: str,
    format_name: str,
    out: Path,
    predictions: bool,
    min_score: float,
    tiles: bool,
    splits: tuple[str, ...],
) -> None:
    """Write the labels or predictions of the dataset NAME for other tools."""
    from aoi.api.dataset import tables_of
    from aoi.pipeline import tables
    from aoi.pipeline.annotations import exporting
    from aoi.pipeline.annotations.formats import EXPORT_FORMATS
    from aoi.pipeline.errors import InputError, counted
    from aoi.pipeline.rows import ImageBox, LabelledImage, TileRow
    from aoi.pipeline.scans.warp import Warp
    from aoi.project.current import current
    from aoi.project.dataset import Dataset

    if (format_name := format_name.lower()) not in EXPORT_FORMATS:
        raise InputError(f"--format must be one of {', '.join(EXPORT_FORMATS)}")
    dataset = Dataset.named(name)
    # So that `kill` cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if out.resolve().is_relative_to((dataset.root / "data").resolve()):
        raise InputError(f"--out {out} is within the project's data; name a folder outside it")
    with current(dataset) as now:
        own = tables_of(now)
        images = own.images[own.images["state"] != "excluded"]
        images = images[images["split"].isin(splits)] if splits else images
        boxes, classes = own.boxes, list(own.classes)
        if predictions:
            if own.threshold is None or not images["predicted"].all():
                raise InputError(f"{name} lacks up-to-date predictions; run `dvc repro`")
            boxes = own.predictions[own.predictions["score"] >= min_score]
            if not boxes["label"].isin(classes).all():
                classes = dataset.task.predicted_labels(classes)
        boxes_of = tables.by_image(boxes, ImageBox)

        def items() -> Iterator[exporting.Item]:
            if tiles:
                tile_table, alignments, store, refused = now.tiled
                dataset.stop_on_errors(refused)
                tiles_of = tables.by_image(tile_table, TileRow)
                warps = dict(zip(alignments["image"], alignments["warp"]))
            for image in tables.records(images, LabelledImage):
                key = image["image"]
                whole = exporting.whole_image(image, boxes_of[key], predictions, dataset.raw)
                if tiles:
                    yield from exporting.image_tiles(
                        whole, boxes_of[key], tiles_of[key], Warp.from_bytes(warps[key]), store
                    )
                else:
                    yield whole

        written = exporting.export(items(), format_name, classes, out)
    total = sum(len(picture.boxes) for picture in written)
    click.echo(
        f"{out}: {counted(total, 'box', 'boxes')} "
        f"on {counted(len(written), 'tile' if tiles else 'image')}"
    )
