"""`aoi inspect`."""

import json
from pathlib import Path
from typing import Any

import click

from aoi.commands.line_options import line_options, product_options, short_form, take_product
from aoi.commands.stage import workers_option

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
    could not be inspected. The options from --journal to --allow-repeats are for --watch, which
    ends with status 0.
    """
    if bool(images) == bool(watch):
        raise click.UsageError("name images, or a folder with --watch")
    if (journal or screen or line["plc"] or line["store"] or line["archive"]) and not watch:
        raise click.UsageError("--journal, --screen, --plc, --store and --archive need --watch")
    if (draw or heat_maps) and watch:
        raise click.UsageError("--draw and --heat-maps are for named images, and not for --watch")

    from aoi.api.install import needing_full_install
    from aoi.commands.pictures import saving_pictures
    from aoi.pipeline.inference.inspector import Request, inspect_all, load_inspector

    if watch:
        from aoi.commands.line_setup import run_station

        return run_station(short_form(folder, line | {"has_page": screen}, watch, journal))
    product = take_product(line)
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
