"""`aoi init`: makes or renews a project."""

import tempfile
from pathlib import Path

import click

# By name: the task, and settings that let all three train within a few minutes.
SAMPLES = {
    "sample-boards": ("defects", ["train.preset=quick", "synthesize.tiles=200"]),
    "sample-codes": ("codes", ["train.preset=quick"]),
    "sample-components": ("components", ["train.preset=quick"]),
}


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--sample", is_flag=True, help="Add a simulated line for each task.")
def command(folder: Path, sample: bool) -> None:
    """Make DIR a git and DVC project, or bring one up to date."""
    from aoi.project.creation import create_project
    from aoi.project.dataset import say

    create_project(folder)
    raw = folder / "data" / "raw"
    # With a .dvc file but no folder, the data is the user's to pull, not ours to make anew.
    for name in SAMPLES if sample else ():
        if not (raw / f"{name}.dvc").exists():
            _add_sample(folder, name)
    folders = [pointer.with_suffix("") for pointer in raw.glob("*.dvc")]
    step = "dvc repro" if all(map(Path.is_dir, folders)) else "dvc pull"
    step = step if folders else "aoi add NAME PATH --task TASK"
    say(f"The project {folder.resolve().name} is ready. Next, in it: {step}")


def _add_sample(root: Path, name: str) -> None:
    from aoi.pipeline.simulation.assembly_line import AssemblyLine
    from aoi.pipeline.simulation.board_line import BoardLine
    from aoi.pipeline.simulation.bottle_line import BottleLine
    from aoi.project import params_file
    from aoi.project.intake import add_folder

    task, settings = SAMPLES[name]
    writers = {
        "defects": BoardLine().write,
        "codes": BottleLine().write,
        "components": AssemblyLine().write,
    }
    with tempfile.TemporaryDirectory() as scratch:
        writers[task](Path(scratch))
        known = name in params_file.read_datasets(root)
        click.echo(add_folder(root, name, Path(scratch), task, [] if known else settings))
