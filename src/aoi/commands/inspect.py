import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click

from aoi.commands.stage import workers_option

_IMAGES_PER_HELPER = 4
_STATUS = {"pass": 0, "fail": 1, "error": 2}


@click.command("inspect")
@click.argument("model", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@click.argument("images", metavar="[IMAGE]...", nargs=-1)
@click.option(
    "--template", help="The golden image. Without it, X_test.jpg takes the X_temp.jpg beside it."
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each image.")
@click.option(
    "--watch",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Judge images as they arrive here, until Ctrl-C. Prints JSON.",
)
@click.option(
    "--journal",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --watch: where to note what is judged, in place of the usual file.",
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
    model: Path,
    images: tuple[str, ...],
    template: str | None,
    as_json: bool,
    watch: Path | None,
    journal: Path | None,
    screen: bool,
    port: int,
    workers: int | None,
) -> None:
    """Judge images with a trained model.

    Exit status 0 means that all passed, 1 that one failed, and 2 that one could not be judged.
    """
    if bool(images) == bool(watch):
        raise click.UsageError("name images, or a folder with --watch")
    if (journal or screen) and not watch:
        raise click.UsageError("--journal and --screen need --watch")

    from aoi.pipeline.ahead import made_ahead
    from aoi.pipeline.errors import InputError
    from aoi.pipeline.models.detector import load_detector
    from aoi.pipeline.models.inspection import as_line, inspect_image
    from aoi.pipeline.workers import cores

    detector = load_detector(model)
    task = detector.card.task
    if template and not task.has_templates:
        raise InputError(f"a model for {task.name} takes no --template")
    paired = task.has_templates and not template
    if paired and (alone := next((image for image in images if not _partner(image)), watch)):
        raise InputError(f"{alone} needs its golden image: add --template")

    def judge(image: str) -> dict:
        golden = _partner(image) if paired else template
        return as_line(image, inspect_image(detector, image, golden), detector)

    if watch:
        region = detector.card.tile.region
        raise SystemExit(_watch(watch, judge, journal, port if screen else None, region))
    # A single large scan has its own threads.
    helpers = min(workers or cores(), len(images) // _IMAGES_PER_HELPER)
    lines = made_ahead(judge, images, helpers)
    raise SystemExit(max(_print(line, as_json) for line in lines))


def _print(line: dict, as_json: bool) -> int:
    """Returns the exit status that this line calls for."""
    if as_json:
        click.echo(json.dumps(line))
        return _STATUS[line["verdict"]]
    click.echo(
        f"{line['image']}: {line['verdict']}" + (f" ({line['reason']})" if "reason" in line else "")
    )
    for name, total in line.get("components", {}).items():
        click.echo(f"  {name}: {total['count']:,}, covering {total['area']:,} square px")
    for call in () if "components" in line else line["detections"]:
        place = " ".join(f"{edge:g}" for edge in call["box"])
        click.echo(f"  {call['label']} {call['score']:.2f} at {place}")
    return _STATUS[line["verdict"]]


def _watch(
    folder: Path,
    judge: Callable[[str], dict],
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

        def ready(judged: int) -> None:
            if judged:
                click.echo(
                    f"Images judged before, as {journal} says, are skipped: {judged:,}.", err=True
                )
            click.echo(f"Watching {folder}. Press Ctrl-C to end.", err=True)

        for line in follow(folder, judge, journal, stop=asked_to_end().is_set, ready=ready):
            status = max(status, _print(line, as_json=True))
            if port is not None:
                screen.show(line)
    return status


def _partner(image: str) -> str | None:
    path = Path(image)
    if path.stem.endswith("_test"):
        return str(path.with_stem(path.stem.removesuffix("_test") + "_temp"))
    return None
