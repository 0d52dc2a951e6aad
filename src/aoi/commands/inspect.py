"""`aoi inspect`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aoi.commands.line_options import LineOptions, line_options, product_options, take_product
from aoi.commands.stage import workers_option

if TYPE_CHECKING:
    from aoi.pipeline.station.line_model import Product

_STATUS = {"pass": 0, "counted": 0, "fail": 1, "error": 2}


@click.command("inspect")
@click.argument("folder", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@click.argument("images", metavar="[IMAGE]...", nargs=-1)
@product_options
@click.option(
    "--draw",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each image here, with its calls and its verdict drawn on it.",
)
@click.option(
    "--heat-maps",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For anomalies: save each image's heat map here, beside the golden picture.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each image.")
@click.option(
    "--watch",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Inspect images as they arrive here, until Ctrl-C. Prints JSON.",
)
@click.option(
    "--journal",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --watch: where to note what is inspected, in place of the usual file.",
)
@click.option("--screen", is_flag=True, help="With --watch: serve the operator's page.")
@line_options
@workers_option
def command(
    folder: Path,
    images: tuple[str, ...],
    draw: Path | None,
    heat_maps: Path | None,
    as_json: bool,
    watch: Path | None,
    journal: Path | None,
    screen: bool,
    workers: int | None,
    **line: Any,
) -> None:
    """Inspect images with a trained model.

    Exit status 0 means that all passed or were only counted, 1 that one failed, and 2 that one
    could not be inspected. The options from --journal to --allow-repeats are for --watch.
    """
    if bool(images) == bool(watch):
        raise click.UsageError("name images, or a folder with --watch")
    if (journal or screen or line["plc"] or line["store"]) and not watch:
        raise click.UsageError("--journal, --screen, --plc and --store need --watch")
    if (draw or heat_maps) and watch:
        raise click.UsageError("--draw and --heat-maps are for named images, and not for --watch")

    from aoi.api.install import needing_full_install
    from aoi.commands.pictures import saving_pictures
    from aoi.pipeline.inference.inspector import Request, inspect_all, load_inspector

    product = take_product(line)
    if watch:
        raise SystemExit(_watch(watch, folder, product, LineOptions(**line), journal, screen))
    with needing_full_install(f"the model in {folder}"):
        inspector = load_inspector(folder, **product.options)
    requests = [Request(image, product.template, product.expect) for image in images]
    for request in requests:  # a wrong call is refused before any image is inspected
        inspector.check(request)
    work = saving_pictures(inspector, draw, heat_maps)
    status = 0
    for result in inspect_all(work, requests, workers):
        click.echo(json.dumps(result.to_dict()) if as_json else inspector.describe(result))
        status = max(status, _STATUS[result.verdict])
    raise SystemExit(status)


def _watch(
    camera: Path,
    model: Path,
    product: "Product",
    options: LineOptions,
    journal_path: Path | None,
    screen: bool,
) -> int:
    from aoi.commands.line_setup import open_station, open_web
    from aoi.commands.signals import asked_to_end
    from aoi.pipeline.station.camera.journal import default_journal
    from aoi.pipeline.station.camera.watch_loop import follow, open_journal

    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(journal_path or default_journal(camera), camera))
        default_store = Path(f"{journal.path}.store")
        station = stack.enter_context(open_station(model, product, options, default_store))
        say = station.alarms.say
        if screen:
            stack.enter_context(open_web(station, options))

        def ready(skipped: int) -> None:
            if skipped:
                say(f"Images inspected before, as {journal.path} says, are skipped: {skipped:,}.")
            say(f"Watching {camera}. Press Ctrl-C to end.")

        def report(line: object) -> None:
            click.echo(json.dumps(line))

        follow(camera, station, journal, report=report, stop=asked_to_end(), ready=ready)
    return max((_STATUS[verdict] for verdict in station.counts), default=0)
