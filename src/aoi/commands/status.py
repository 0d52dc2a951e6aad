"""`aoi status`: the state of each dataset."""

import json
from pathlib import Path

import click


@click.command("status")
def command() -> None:
    """Check params.yaml and the raw data, and show each dataset's last results."""
    from aoi.pipeline.evaluation.headline import headline
    from aoi.project import params_file
    from aoi.project.dataset import Dataset, find_root
    from aoi.project.guards import safety

    root = find_root()
    for name, params in params_file.read_datasets(root).items():
        dataset = Dataset(root, name, params)
        safety.verify(dataset)
        try:
            metrics = json.loads((dataset.reports / "metrics.json").read_bytes())
            click.echo(headline(name, metrics, dataset.reports / "report.html"))
        except (OSError, ValueError, KeyError):
            click.echo(f"{name}: no results yet; run `dvc repro`")
            continue
        if reasons := _staleness(root, name):
            click.echo(f"  these results are stale: {'; '.join(reasons)}; run `dvc repro`")


def _staleness(root: Path, name: str) -> list[str]:
    from aoi.project.dvc_store import DvcStore
    from aoi.project.revisions import WORKSPACE, Revision

    return Revision(root, DvcStore(root), WORKSPACE).staleness(name)
