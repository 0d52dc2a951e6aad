"""`aoi init`: makes or renews a project."""

import tempfile
from pathlib import Path

import click

from aoi.pipeline.schema.task import TASK_NAMES, Task, get_task


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--sample", is_flag=True, help="Add a simulated line for each task.")
def command(folder: Path, sample: bool) -> None:
    """Make DIR a git and DVC project, or bring one up to date."""
    import dvc  # noqa: F401  # the small install lacks it, and must say so before DIR is made

    from aoi.project.actions.creation import create_project
    from aoi.project.dataset import say

    create_project(folder)
    raw = folder / "data" / "raw"
    # With a .dvc file but no folder, the data is the user's to pull, not ours to make anew.
    for task in map(get_task, TASK_NAMES if sample else ()):
        if not (raw / f"{task.sample_name}.dvc").exists():
            _add_sample(folder, task)
    folders = [pointer.with_suffix("") for pointer in raw.glob("*.dvc")]
    step = "dvc repro" if all(map(Path.is_dir, folders)) else "dvc pull"
    step = step if folders else "aoi add NAME PATH --task TASK"
    say(f"The project {folder.resolve().name} is ready. Next, in it: {step}")


def _add_sample(root: Path, task: Task) -> None:
    from aoi.project import params_file
    from aoi.project.adding.add import add_folder

    with tempfile.TemporaryDirectory() as scratch:
        task.simulate(Path(scratch))
        is_known = task.sample_name in params_file.read_datasets(root)
        settings = () if is_known else task.sample_settings
        click.echo(add_folder(root, task.sample_name, Path(scratch), task.name, settings))
