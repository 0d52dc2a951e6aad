"""`aoi import`: takes labels back from CVAT or Label Studio."""

from pathlib import Path

import click


@click.command("import")
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def command(name: str, path: Path) -> None:
    """Take back what `aoi export` sent to CVAT or Label Studio, as corrections of NAME.

    PATH is the tool's export: a file, a zip or a folder. Exit status 1 means that some edits were
    not taken.
    """
    from aoi.pipeline.system.errors import counted
    from aoi.project.actions.importing import import_labels
    from aoi.project.dataset import Dataset, say

    dataset = Dataset.named(name)
    done = import_labels(dataset, path)
    click.echo(
        f"{name}: {counted(done.fixes, 'correction')} on {counted(done.changed, 'image')}; "
        f"{done.unchanged:,} unchanged, {done.waiting:,} not checked yet"
    )
    for warning in done.warnings:
        say(f"Warning: {warning}")
    if done.conflicts:
        say(f"{counted(done.conflicts, 'conflict')} to settle in `aoi review {name}`.")
    if done.fixes:
        say(f"Commit {dataset.corrections}, and run `dvc repro`.")
    if done.left:
        say(f"Not taken: {counted(len(done.left), 'image')}. Mend each, and import again.")
        for image, reason in done.left.items():
            say(f"  {image}  {reason}")
        raise SystemExit(1)
