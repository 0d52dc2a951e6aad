"""`aoi serve`."""

from pathlib import Path
from typing import Any

import click

from aoi.commands.line_options import (
    LineOptions,
    Number,
    line_options,
    product_options,
    take_product,
)
from aoi.commands.signals import asked_to_end
from aoi.commands.stage import workers_option

_WAKE_EVERY = 0.2  # seconds; on Windows, Ctrl-C does not interrupt a wait


@click.command("serve")
@click.argument("folder", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@product_options
@line_options
@click.option(
    "--max-size",
    metavar="MB",
    type=Number(0, min_open=True),
    default=300,
    show_default=True,
    help="A larger request is refused with status 413.",
)
@click.option(
    "--max-queue",
    type=click.IntRange(1),
    default=32,
    show_default=True,
    help="With so many images waiting, the next is refused with status 503.",
)
@workers_option
def command(
    folder: Path,
    max_size: float,
    max_queue: int,
    workers: int | None,
    **line: Any,
) -> None:
    """Inspect images over HTTP, and serve the operator's page, until Ctrl-C.

    POST /inspect takes an image, as the body or as the multipart file `image`, and answers with
    its line of JSON. GET /openapi.json describes the rest.
    """
    from concurrent.futures import ThreadPoolExecutor

    import platformdirs

    from aoi.commands.line_setup import open_station, open_web
    from aoi.pipeline.station.web.inspection import Fields, UploadRules
    from aoi.pipeline.system import files
    from aoi.pipeline.system.workers import cores

    product, options = take_product(line), LineOptions(**line)
    place = files.hash_values(folder.absolute(), options.host, options.port)

    def resolve(fields: Fields) -> Path | None:
        station.models.current.check_expect(fields.expect)
        return product.template_named(fields.template) if fields.template else None

    uploads = UploadRules(round(max_size * 10**6), max_queue, resolve)
    with (
        open_station(
            folder, product, options, platformdirs.user_state_path("aoi") / place
        ) as station,
        ThreadPoolExecutor(workers or cores()) as inspectors,
        open_web(station, options, (uploads, inspectors)) as url,
    ):
        ended = asked_to_end()
        station.alarms.say(f"Send images to {url}/inspect. Press Ctrl-C to end.")
        while not ended.wait(_WAKE_EVERY):
            pass
