"""`aoi inspect`."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from aoi.commands.stage import workers_option

if TYPE_CHECKING:
    from aoi import Result

_IMAGES_PER_HELPER = 4  # with fewer, a large scan does better on its own threads
_STATUS = {"pass": 0, "fail": 1, "error": 2}


def _scale(text: str) -> Literal["auto"] | float:
    return "auto" if text == "auto" else float(text)


@click.command("inspect")
@click.argument("folder", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@click.argument("images", metavar="[IMAGE]...", nargs=-1)
@click.option(
    "--template",
    "templates",
    multiple=True,
    help="The golden image, or a Gerber file, folder or zip. Repeat it, or name a folder of "
    "templates, to have each scan's found. Without it, X_test.jpg takes the X_temp.jpg beside it.",
)
@click.option(
    "--copper",
    type=click.Choice(["auto", "dark", "bright"]),
    help="Copper's tone in the template. Without it, it is worked out.",
)
@click.option(
    "--scale",
    metavar="auto|TIMES",
    type=_scale,
    help="How many times larger the images are than what the model learnt; 1 leaves them alone.",
)
@click.option(
    "--expect",
    metavar="TEXT",
    help="The text that a printed code must have. | parts its lines, and spaces do not count.",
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
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=5152,
    show_default=True,
    help="Of that page; 0 for any free one.",
)
@workers_option
def command(
    folder: Path,
    images: tuple[str, ...],
    templates: tuple[str, ...],
    copper: Literal["auto", "dark", "bright"] | None,
    scale: Literal["auto"] | float | None,
    expect: str | None,
    as_json: bool,
    watch: Path | None,
    journal: Path | None,
    screen: bool,
    port: int,
    workers: int | None,
) -> None:
    """Inspect images with a trained model.

    Exit status 0 means that all passed, 1 that one failed, and 2 that one could not be inspected.
    """
    if bool(images) == bool(watch):
        raise click.UsageError("name images, or a folder with --watch")
    if (journal or screen) and not watch:
        raise click.UsageError("--journal and --screen need --watch")

    import aoi
    from aoi.pipeline.prefetch import prefetch_map
    from aoi.pipeline.workers import cores

    model = aoi.load_model(folder, copper=copper, scale=scale)
    given = [template for template in templates if template]
    golden = given[0] if len(given) == 1 else given or None
    for image in images or [str(watch)]:
        model.template_for(image, golden)  # a wrong call is refused before any image is inspected
    model.check_expect(expect)
    inspect = partial(model.inspect, template=golden, expect=expect)
    if watch:
        raise SystemExit(_watch(watch, inspect, journal, port if screen else None, model.region))
    status = 0
    helpers = min(workers or cores(), len(images) // _IMAGES_PER_HELPER)
    for result in prefetch_map(inspect, images, helpers):
        click.echo(json.dumps(result.to_dict()) if as_json else model.describe(result))
        status = max(status, _STATUS[result.verdict])
    raise SystemExit(status)


def _watch(
    folder: Path,
    inspect: Callable[[str], "Result"],
    journal: Path | None,
    port: int | None,
    region: list[int] | None,
) -> int:
    from aoi.commands.signals import asked_to_end
    from aoi.pipeline.inline.following import follow, usual_journal
    from aoi.pipeline.inline.screen import Screen, serve

    screen, status, journal = Screen(region), 0, journal or usual_journal(folder)
    with ExitStack() as stack:
        if port is not None:
            click.echo(
                f"The operator's screen is at {stack.enter_context(serve(screen, port))}", err=True
            )

        def ready(skipped: int) -> None:
            if skipped:
                click.echo(
                    f"Images inspected before, as {journal} says, are skipped: {skipped:,}.",
                    err=True,
                )
            click.echo(f"Watching {folder}. Press Ctrl-C to end.", err=True)

        stop = asked_to_end().is_set
        for path, result in follow(folder, inspect, journal, stop=stop, ready=ready):
            click.echo(json.dumps(result.to_dict()))
            status = max(status, _STATUS[result.verdict])
            if port is not None:
                screen.show(path, result)
    return status
