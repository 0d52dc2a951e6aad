"""`aoi stage`: runs one stage of the pipeline."""

import importlib
from contextlib import nullcontext

import click

workers_option = click.option(
    "--workers",
    type=click.IntRange(1),
    envvar="AOI_WORKERS",
    show_envvar=True,
    help="Processes that work at once; by default one a core.",
)


@click.command("stage")
@click.argument("stage")
@click.argument("name", required=False)
@workers_option
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    envvar="AOI_SCHEDULER",
    show_envvar=True,
    help="Do per-scan work on this Dask cluster.",
)
def command(stage: str, name: str | None, workers: int | None, scheduler: str | None) -> None:
    """Run one STAGE of the dataset NAME. This is what dvc.yaml calls.

    With no NAME, `check` notes which datasets need their own check.
    """
    from aoi.pipeline.system.errors import InputError
    from aoi.project.code.ast_digest import outline_cache
    from aoi.project.code.fingerprints import STAGES
    from aoi.project.dataset import OUTLINES, Dataset, find_root
    from aoi.project.guards.outputs import stage_lock

    if stage not in ("check", *STAGES):
        raise InputError(f"there is no stage {stage}; there are check, {', '.join(STAGES)}")
    if name is None and stage == "check":
        importlib.import_module("aoi.stages.check").run_all(find_root())
        return
    dataset = Dataset.named(name, count=workers, scheduler=scheduler)
    # `check` takes no lock: it must be fast, and two at once write the same files.
    alone = nullcontext() if stage == "check" else stage_lock(dataset)
    with alone, outline_cache(dataset.root / OUTLINES):
        importlib.import_module(f"aoi.stages.{stage}").run(dataset)
