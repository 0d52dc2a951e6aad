"""`aoi trace`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from aoi.project.actions.tracing import Trace


@click.command("trace")
@click.argument("name", metavar="NAME@HASH")
@click.option("--fetch", is_flag=True, help="Get what the local cache lacks from the DVC remote.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with all metrics.")
def command(name: str, fetch: bool, as_json: bool) -> None:
    """Find the commit, data, parameters and report of the model that a verdict names."""
    from aoi.project.actions.tracing import trace
    from aoi.project.dataset import find_root

    found = trace(find_root(), name, fetch)
    click.echo(json.dumps(asdict(found)) if as_json else "\n".join(_in_words(found)))


def _in_words(found: "Trace") -> Iterator[str]:
    from aoi.pipeline.evaluation.headline import headline

    if found.commit:
        yield f"{found.model} is the model of commit {found.commit}"
        yield f"  {found.date}, {found.author}: {found.subject}"
    else:
        yield f"{found.model} is the workspace's model, and is in no commit yet"
    if found.stale:
        yield f"  that revision is stale: {'; '.join(found.stale)}"
    yield "data, by DVC's md5:"
    yield from (f"  {path}: {md5}" for path, md5 in found.data.items())
    yield "parameters:"
    for section, values in found.parameters.items():
        yield f"  {section}: {json.dumps(values, ensure_ascii=False)}"
    if found.metrics:
        yield headline("results", found.metrics, Path(found.report) if found.report else None)
        if not found.report:
            yield "  DVC's cache lacks the report; add --fetch"
    else:
        yield "results: none, since that revision did not evaluate the model"
    if found.commit:
        yield f"To get its data and its model: git checkout {found.commit[:12]} && dvc pull"
