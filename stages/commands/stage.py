import importlib

import click


@click.command("stage")
@click.argument("stage")
@click.argument("name")
@click.option(
    "--workers",
    type=click.IntRange(1),
    envvar="AOI_WORKERS",
    show_envvar=True,
    help="Processes for per-scan work; by default one a core.",
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    envvar="AOI_SCHEDULER",
    show_envvar=True,
    help="Do per-scan work on this Dask cluster.",
)
def command(stage: str, name: str, workers: int | None, scheduler: str | None) -> None:
    """Run one STAGE of the dataset NAME. This is what dvc.yaml calls."""
    from filelock import FileLock, Timeout

    from pipeline import files
    from pipeline.errors import InputError
    from stages.project.dataset import Dataset
    from stages.project.fingerprints import STAGES

    if stage not in ("check", *STAGES):
        raise InputError(f"there is no stage {stage}; there are check, {', '.join(STAGES)}")
    dataset = Dataset.named(name, count=workers, scheduler=scheduler)
    dataset.local.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(dataset.local / "stage.lock", timeout=0):
            for folder in (dataset.derived, dataset.reports, dataset.reports / "plots"):
                for leftover in folder.glob(f".*{files.UNFINISHED}"):  # of a run that was killed
                    files.remove(leftover)
            importlib.import_module(f"stages.{stage}").run(dataset)
    except Timeout:
        raise InputError(f"another stage of {name} is running; wait for it to end") from None
