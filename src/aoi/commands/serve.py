"""`aoi serve`."""

from pathlib import Path
from typing import Any

import click

from aoi.commands.line_options import line_options, product_options, short_form, upload_options
from aoi.commands.stage import workers_option


@click.command("serve")
@click.argument("folder", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@product_options
@line_options
@upload_options
@workers_option
def command(folder: Path, **options: Any) -> None:
    """Inspect images over HTTP, and serve the operator's page, until Ctrl-C.

    POST /inspect takes an image, as the body or as the multipart file `image`, and answers with
    its line of JSON. GET /openapi.json describes the rest.
    """
    from aoi.commands.line_setup import run_station

    run_station(short_form(folder, options))
