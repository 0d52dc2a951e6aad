"""`aoi review`: opens a dataset in FiftyOne, and saves the edits as corrections."""

import socket
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aoi.commands.evaluate import names_option, threshold_option
from aoi.commands.signals import asked_to_end, interruptible
from aoi.commands.stats import selection_options
from aoi.pipeline.system.errors import InputError

if TYPE_CHECKING:
    from aoi.pipeline.curation.picking import Method
    from aoi.project.actions.review_session import ReviewSession

_DEFAULT_PORT = 5151


@click.command("review")
@click.argument("name", required=False)
@click.option(
    "--port", type=click.IntRange(1, 65535), help=f"By default {_DEFAULT_PORT}, or any free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--pull", is_flag=True, help="Save the edits so far, and open nothing.")
@click.option(
    "--predictions",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    help="Show another tool's predictions in place of the model's.",
)
@click.option(
    "--against",
    metavar="REV|FILE",
    help="Open what is newly missed or found, against a revision or another tool's predictions.",
)
@names_option
@threshold_option
@click.option("--all-tiles", is_flag=True, help="Also show a large scan's tiles that hold nothing.")
@selection_options
def command(
    name: str | None,
    port: int | None,
    no_browser: bool,
    pull: bool,
    predictions: Path | None,
    against: str | None,
    names: Path | None,
    threshold: float | None,
    all_tiles: bool,
    where: str | None,
    top: int | None,
    pick: "Method",
) -> None:
    """Browse labels and predictions in FiftyOne. Edits are saved as corrections."""
    ended = asked_to_end()  # before the imports, which take seconds
    from aoi.project.actions.review_session import has_been_reviewed, review_session
    from aoi.project.actions.review_tables import ReviewOptions
    from aoi.project.actions.selecting import Selection
    from aoi.project.dataset import Dataset, say

    has_file = predictions or (against and Path(against).exists())
    if (names or threshold is not None) and not has_file:
        raise click.UsageError("--names and --threshold are for a file of predictions")
    options = ReviewOptions(
        predictions, against, names, threshold, all_tiles, Selection(where, top, pick)
    )
    dataset = Dataset.named(name)
    if pull and not has_been_reviewed(dataset):
        say("No new edits.")
        return
    listener = None if pull else _listen(port)  # a busy port is refused before the long work
    with review_session(dataset, may_join=pull) as session:
        session.pull()  # also before opening: a crash may have left edits unsaved
        if listener and not ended.is_set():
            with interruptible(ended):
                loaded = session.load(options)
                say(f"{'Loaded' if loaded else 'Reopened, unchanged:'} {session.store.name}")
        if listener and not ended.is_set():
            try:
                _serve(session, listener, ended, no_browser)
            finally:
                session.pull()
        with interruptible(threading.Event()):
            session.report()


def _listen(port: int | None) -> socket.socket:
    """A socket that listens on loopback: on `port`, else on the usual one, else on any."""
    try:
        return socket.create_server(("127.0.0.1", port or _DEFAULT_PORT))
    except OSError:
        if port:
            raise InputError(f"port {port} is in use; choose another with --port") from None
        return socket.create_server(("127.0.0.1", 0))


def _serve(
    session: "ReviewSession", listener: socket.socket, ended: threading.Event, no_browser: bool
) -> None:
    from aoi.pipeline.review.server import serve_app
    from aoi.project.dataset import say

    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    click.echo(f"Review at {address}")
    if "@" not in session.uri:  # a user's own address may hold a password
        say(f"For scripts: FIFTYONE_DATABASE_URI={session.uri}, dataset {session.store.name}")
    say("Press Ctrl-C to save the edits and end.")
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    serve_app(session.store, listener, ended)
