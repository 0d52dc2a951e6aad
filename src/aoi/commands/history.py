"""`aoi history`."""

from contextlib import ExitStack
from pathlib import Path

import click


@click.command("history")
@click.argument("store")
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv, .xlsx or .parquet file to write. Without it, CSV is printed.",
)
@click.option("--part", metavar="NUMBER", help="Only this part.")
@click.option("--serial", help="Only this serial number; with a final *, those that start so.")
@click.option("--lot", help="Only this lot.")
@click.option("--recipe", help="Only this recipe.")
@click.option(
    "--verdict",
    type=click.Choice(["pass", "fail", "error", "counted", "reject"]),
    help="Only this verdict; reject is fail or error.",
)
@click.option("--cause", help="Only rejects whose cause holds this text.")
@click.option("--since", metavar="TIME", help="From this day or time, such as 2027-01-05T06:00.")
@click.option("--until", metavar="TIME", help="Up to this time, or to the end of this day.")
@click.option(
    "--changes", is_flag=True, help="List the changes of recipe, lot and expected text instead."
)
def command(store: str, out: Path | None, changes: bool, **filters: str | None) -> None:
    """Export a station's verdicts, oldest first. The line may be running.

    STORE is the store's folder, a copy of it, or the station's address, such as http://line-3:5152.
    """
    from aoi.pipeline.station.store import export, history
    from aoi.pipeline.station.store.database import connect_to_read
    from aoi.pipeline.station.store.remote import RemoteStore, is_url

    if changes and any(filters.values()):
        raise click.UsageError("--changes takes no filter")
    if empty := [name for name, text in filters.items() if text is not None and not text.strip()]:
        raise click.UsageError(f"--{empty[0]} is empty")
    wanted = history.PartFilter.parse(filters)
    with ExitStack() as stack:
        if is_url(store):
            pages, found = RemoteStore(store).part_pages(filters), RemoteStore(store).changes
        else:
            database = stack.enter_context(connect_to_read(Path(store)))
            pages, found = (
                history.part_pages(database, wanted),
                lambda: history.find_changes(database),
            )
        columns = history.CHANGE_COLUMNS if changes else history.COLUMNS
        rows = [export.change_rows(found())] if changes else pages
        if out:
            count = export.write_table(out, columns, rows)
            click.echo(f"Wrote {count:,} row{'s' * (count != 1)} to {out}.", err=True)
        else:
            for piece in export.csv_pieces(columns, rows):
                click.echo(piece.removeprefix("\ufeff").encode(), nl=False)
