import os
import webbrowser
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from aoi.commands.signals import asked_to_end

if TYPE_CHECKING:
    from aoi.project.review_session import ReviewSession

_USUAL_PORT = 5151


@click.command("review")
@click.argument("name", required=False)
@click.option(
    "--port", type=click.IntRange(1, 65535), help=f"By default {_USUAL_PORT}, or any free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--pull", is_flag=True, help="Save the edits so far, and open nothing.")
@click.option("--against", metavar="REV", help="Open what is newly missed or found since REV.")
@click.option("--all-tiles", is_flag=True, help="Also show a large scan's tiles that hold nothing.")
def command(
    name: str | None,
    port: int | None,
    no_browser: bool,
    pull: bool,
    against: str | None,
    all_tiles: bool,
) -> None:
    """Browse labels and predictions in FiftyOne. Edits are saved as corrections."""
    from aoi.pipeline.review.database import URI_VARIABLE
    from aoi.project.current import current
    from aoi.project.dataset import Dataset, say
    from aoi.project.review_session import review_session

    dataset, fixes = Dataset.named(name), 0
    if not pull:
        _choose_port(port)  # a busy port is refused before the long work
    if not pull or os.environ.get(URI_VARIABLE) or (dataset.local / "review").exists():
        with review_session(dataset, may_join=pull) as session:
            fixes = session.pull()  # also before opening: a crash may have left edits unsaved
            if not pull:
                loaded = session.load(against, all_tiles)
                say(f"{'Loaded' if loaded else 'Reopened, unchanged:'} {session.store.name}")
                try:
                    _serve(session, _choose_port(port), no_browser)
                finally:
                    fixes += session.pull()
    if fixes:
        with current(dataset) as now:
            now.stop_on_errors()
    else:
        say("No new edits.")


def _choose_port(wanted: int | None) -> int:
    """FiftyOne would take another App on a busy port for its own, and show that one's data."""
    from aoi.pipeline.errors import InputError
    from aoi.pipeline.review.database import free_port

    try:
        return free_port(wanted or _USUAL_PORT)
    except OSError:
        if wanted:
            raise InputError(f"port {wanted} is in use; choose another with --port") from None
        return free_port()


def _serve(session: "ReviewSession", port: int, no_browser: bool) -> None:
    import fiftyone as fo
    import psutil

    from aoi.pipeline.review.setup import CHANGED
    from aoi.project.dataset import say

    ended = asked_to_end()
    dataset = session.store.open()
    view = dataset.load_saved_view(CHANGED) if dataset.has_saved_view(CHANGED) else None
    earlier = psutil.Process().children(recursive=True)
    fo.Session(dataset, view=view, port=port, address="127.0.0.1", remote=True)
    server = [child for child in psutil.Process().children(recursive=True) if child not in earlier]
    address = f"http://127.0.0.1:{port}"
    click.echo(f"Review at {address}")
    if "@" not in session.uri:  # a user's own address may hold a password
        say(f"For scripts: FIFTYONE_DATABASE_URI={session.uri}, dataset {session.store.name}")
    say("Press Ctrl-C to save the edits and end.")
    if not no_browser:
        webbrowser.open(address)
    while not ended.wait(0.5):
        pass
    # FiftyOne would leave its server up, still taking edits, after the last pull.
    for process in server:
        with suppress(psutil.NoSuchProcess):
            process.kill()
