"""`aoi stats`: counts images and boxes."""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from aoi.pipeline.curation.counts import ValueCounts
    from aoi.pipeline.curation.picking import Method

Command = TypeVar("Command", bound=Callable[..., Any])
_SHOWN = 20  # rows shown of a table, unless `--by` names its field


def selection_options(function: Command) -> Command:
    """Add the options that select images: `--where`, `--top` and `--pick`."""
    where = click.option(
        "--where",
        metavar="EXPR",
        help="Only the images that this is true of, such as 'split = test and class = open'.",
    )
    top = click.option(
        "--top",
        type=click.IntRange(1),
        metavar="N",
        help="Only the N unlabelled images that are most worth labelling.",
    )
    pick = click.option(
        "--pick",
        type=click.Choice(["flagged", "uncertain", "random"]),
        default="flagged",
        help="How --top picks. By default, at random among those where the model sees something.",
    )
    return where(top(pick(function)))


@click.command("stats")
@click.argument("name", required=False)
@click.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="Count by this, such as day or a manifest's column. By default, by all the usual ones.",
)
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    name: str | None,
    by: tuple[str, ...],
    where: str | None,
    top: int | None,
    pick: "Method",
    as_json: bool,
) -> None:
    """Count the images and boxes of the dataset NAME by class, split, day, group and column."""
    from aoi.pipeline.curation.counts import stats_of
    from aoi.pipeline.curation.fields import STATES
    from aoi.pipeline.system.errors import counted
    from aoi.project.actions.selecting import Selection, select
    from aoi.project.current import current
    from aoi.project.dataset import Dataset

    selection, dataset = Selection(where, top, pick), Dataset.named(name)
    with current(dataset) as now:
        now.stop_on_errors(allow_conflicts=True)
        stats = stats_of(select(now, selection), by)
    if as_json:
        click.echo(json.dumps({"dataset": dataset.name, **stats}))
        return
    totals = dict(stats)
    states = [state for state in STATES if totals[state]]
    held = ", ".join(f"{totals[state]:,} {state}" for state in states)
    images, boxes = counted(stats["images"], "image"), counted(stats["boxes"], "box", "boxes")
    click.echo(f"{dataset.name}: {images}{f' ({held})' if held else ''}, {boxes}")
    for field, rows in stats["by"].items() if stats["images"] else ():
        shown = rows if by or field == "class" else rows[:_SHOWN]
        click.echo("\n" + "\n".join(_table(field, shown, states)))
        if len(shown) < len(rows):
            click.echo(f"and {len(rows) - len(shown):,} more; `--by {field}` shows all")


def _table(field: str, rows: "list[ValueCounts]", states: list[str]) -> Iterator[str]:
    """The lines of one field's table. A table by class needs no column for each class."""
    is_by_class = field.casefold() == "class"
    columns = ["images", *([] if is_by_class else states), "boxes"]
    classes = [] if is_by_class or not rows else list(rows[0]["classes"])
    cells = [[field, *columns, *classes]]
    for row in rows:
        numbers = [*map(dict(row).get, columns), *map(row["classes"].get, classes)]
        cells.append([row["value"] or "(none)", *(f"{number:,}" for number in numbers)])
    cells = [[cell if cell.isprintable() else repr(cell) for cell in line] for line in cells]
    first, *widths = (max(map(len, column)) for column in zip(*cells))
    for value, *counts in cells:
        yield "  ".join([value.ljust(first), *map(str.rjust, counts, widths)])
