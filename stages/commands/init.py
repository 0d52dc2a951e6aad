import tempfile
from pathlib import Path

import click

SAMPLE = "sample-boards"
_SAMPLE_SETTINGS = ["train.preset=quick", "synthesize.tiles=200"]


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--sample", is_flag=True, help="Add the simulated line.")
def command(folder: Path, sample: bool) -> None:
    """Make DIR a git and DVC project, or bring one up to date."""
    from stages.project.creation import create_project
    from stages.project.dataset import say

    create_project(folder)
    raw = folder / "data" / "raw"
    # With a .dvc file but no folder, the data is the user's to pull, not ours to make anew.
    if sample and not (raw / f"{SAMPLE}.dvc").exists():
        _add_sample(folder)
    step = "dvc repro" if any(raw.glob("*.dvc")) else "aoi add NAME PATH --task defects"
    say(f"The project {folder.resolve().name} is ready. Next, in it: {step}")


def _add_sample(root: Path) -> None:
    from pipeline.simulation.board_line import BoardLine
    from stages.project import params_file
    from stages.project.intake import add_folder

    settings = [] if SAMPLE in params_file.read_datasets(root) else _SAMPLE_SETTINGS
    with tempfile.TemporaryDirectory() as scratch:
        BoardLine().write(Path(scratch))
        click.echo(add_folder(root, SAMPLE, Path(scratch), "defects", settings))
