"""`aoi compare`: compares the results of two revisions, or of another tool."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aoi.commands.evaluate import names_option, threshold_option

if TYPE_CHECKING:
    from aoi.pipeline.evaluation.comparison_text import Assessment
    from aoi.pipeline.schema.rows import JsonObject


@click.command("compare")
@click.argument("old", metavar="REV")
@click.argument("new", metavar="[REV]", default="workspace")
@click.option("--dataset", "datasets", multiple=True, metavar="NAME", help="Only these datasets.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", "--md", is_flag=True, help="Print Markdown, for a pull request.")
@click.option(
    "--fetch", is_flag=True, help="Download what the comparison needs from the DVC remote."
)
@names_option
@threshold_option
def command(
    old: str,
    new: str,
    datasets: tuple[str, ...],
    as_json: bool,
    markdown: bool,
    fetch: bool,
    names: Path | None,
    threshold: float | None,
) -> None:
    """Say whether the second side, by default the workspace, is really better than the first.

    A REV is a commit, branch, tag or experiment, or the path of another tool's predictions. Exit
    status 1 means a regression, more escapes, or a broken limit. 2 means that they cannot be
    compared, or that the second one's metrics are stale.
    """
    from aoi.pipeline.evaluation import comparison_text
    from aoi.pipeline.evaluation.uncertainty import INCONCLUSIVE
    from aoi.pipeline.system.errors import InputError
    from aoi.project.actions.comparing import assess, side_named
    from aoi.project.dataset import Dataset, find_root
    from aoi.project.dvc_store import DvcStore
    from aoi.project.revisions import Revision

    root = find_root()
    store = DvcStore(root)
    before, after = (side_named(root, store, side, names, threshold, fetch) for side in (old, new))
    if isinstance(before, Revision) and isinstance(after, Revision):
        if names or threshold is not None:
            raise click.UsageError("--names and --threshold are for a file of predictions")
        known = before.entries | after.entries
        if unknown := [name for name in datasets if name not in known]:
            raise InputError(f"there is no dataset {unknown[0]}; name one of {', '.join(known)}")
        datasets = datasets or tuple(known)
    elif len(datasets) > 1:
        raise click.UsageError("a file of predictions is for one --dataset")
    else:
        datasets = (Dataset.named(datasets[0] if datasets else None).name,)
    assessments = [assess(root, name, before, after, store) for name in datasets]
    if not any(each.comparison or each.error for each in assessments):
        raise InputError(
            f"no dataset has results at both {old} and {new}; run `dvc repro`, and commit dvc.lock"
        )
    if as_json:
        by_name = {each.dataset: _flat(each) for each in assessments}
        click.echo(json.dumps({"old": old, "new": new, "datasets": by_name}))
    else:
        render = comparison_text.as_markdown if markdown else comparison_text.as_text
        click.echo("\n\n".join(render(each, old, new) for each in assessments))
    if errors := [f"{each.dataset}: {each.error}" for each in assessments if each.error]:
        raise InputError("\n".join(errors))
    if any(each.is_refused for each in assessments):
        raise SystemExit(1)
    if any(each.stale["new"] for each in assessments):
        raise InputError(f"the metrics at {new} are stale; run `dvc repro`")
    if untold := [each.dataset for each in assessments if each.verdict == INCONCLUSIVE]:
        raise InputError(f"a figure of {untold[0]} fell, but test has too few images to tell")


def _flat(assessment: "Assessment") -> "JsonObject":
    fields = asdict(assessment)
    return (fields.pop("comparison") or {"verdict": assessment.verdict}) | fields
