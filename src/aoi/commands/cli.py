"""The `aoi` command. Exit status: 0 all is well, 1 the answer is no, 2 the input is wrong."""

import atexit
import gc
import os
import sqlite3

import click

from aoi import __version__
from aoi.api.install import needing_full_install
from aoi.commands import (
    add,
    align,
    audit,
    collect,
    compare,
    deploy,
    evaluate,
    export,
    fetch,
    git_hook,
    golden,
    history,
    import_labels,
    init,
    inspect,
    leave_out,
    merge,
    read,
    remove,
    rename_class,
    review,
    rollback,
    serve,
    stage,
    station,
    stats,
    status,
    trace,
)
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.privacy import opt_out


class _Aoi(click.Group):
    """Shows an error that the user can mend as one message, with exit status 2."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            with needing_full_install("this command"):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except InputError as error:
            message = str(error)
        except OSError as error:  # a full disk, a read-only folder
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except sqlite3.OperationalError as error:  # the same, in DVC's database
            message = f"DVC cannot keep its state: {error}; is the disk full, or read-only?"
        click.echo(f"aoi: {message}", err=True)
        raise SystemExit(2)


@click.group(cls=_Aoi, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """From a production line's raw images to a versioned dataset, a model and a report."""
    opt_out()
    # Or pydantic reads the metadata of every installed package, at each start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Arrow's own allocator keeps what is freed, so the tables of a large dataset would add up.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Garbage collection, during imports and at exit, would take a third of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


for _module in (
    init,
    add,
    fetch,
    stage,
    status,
    align,
    golden,
    inspect,
    read,
    serve,
    station,
    history,
    deploy,
    rollback,
    collect,
    audit,
    stats,
    export,
    import_labels,
    rename_class,
    leave_out,
    remove,
    review,
    evaluate,
    compare,
    trace,
    merge,
    git_hook,
):
    main.add_command(_module.command)
