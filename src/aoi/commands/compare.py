"""`aoi compare`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from aoi.pipeline.evaluation.verdict_text import Verdict
    from aoi.project.revisions import Revision


@click.command("compare")
@click.argument("old", metavar="REV")
@click.argument("new", metavar="[REV]", default="workspace")
@click.option("--dataset", "names", multiple=True, metavar="NAME", help="Only these datasets.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", "--md", is_flag=True, help="Print Markdown, for a pull request.")
def command(old: str, new: str, names: tuple[str, ...], as_json: bool, markdown: bool) -> None:
    """Say whether the second revision, by default the workspace, is really better than the first.

    A REV is a commit, branch, tag or experiment. Exit status 1 means a regression or a broken
    limit. 2 means that they cannot be compared, or that the second one's metrics are stale.
    """
    from aoi.pipeline.errors import InputError
    from aoi.pipeline.evaluation import verdict_text
    from aoi.pipeline.evaluation.uncertainty import UNTOLD
    from aoi.project.dataset import find_root
    from aoi.project.dvc_store import DvcStore
    from aoi.project.revisions import Revision

    root = find_root()
    store = DvcStore(root)
    before, after = Revision(root, store, old), Revision(root, store, new)
    known = before.entries | after.entries
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no dataset {unknown[0]}; name one of {', '.join(known)}")
    verdicts = [_judge(name, before, after) for name in names or known]
    if not any(verdict.comparison or verdict.error for verdict in verdicts):
        raise InputError(
            f"no dataset has results at both {old} and {new}; run `dvc repro`, and commit dvc.lock"
        )
    if as_json:
        datasets = {verdict.dataset: _flat(verdict) for verdict in verdicts}
        click.echo(json.dumps({"old": old, "new": new, "datasets": datasets}))
    else:
        render = verdict_text.as_markdown if markdown else verdict_text.as_text
        click.echo("\n\n".join(render(verdict, old, new) for verdict in verdicts))
    if errors := [f"{verdict.dataset}: {verdict.error}" for verdict in verdicts if verdict.error]:
        raise InputError("\n".join(errors))
    if any(v.broken_limits or (v.comparison and v.comparison.verdict == "worse") for v in verdicts):
        raise SystemExit(1)
    if any(verdict.stale["new"] for verdict in verdicts):
        raise InputError(f"the metrics at {new} are stale; run `dvc repro`")
    if untold := [v.dataset for v in verdicts if v.comparison and v.comparison.verdict == UNTOLD]:
        raise InputError(f"a figure of {untold[0]} fell, but test has too few images to judge that")


def _judge(name: str, old: "Revision", new: "Revision") -> "Verdict":
    from aoi.pipeline.errors import InputError
    from aoi.pipeline.evaluation.comparison import compare, data_changes
    from aoi.pipeline.evaluation.results import broken_limits
    from aoi.pipeline.evaluation.verdict_text import Verdict
    from aoi.project.params_file import differences

    verdict = Verdict(name)
    try:
        if new.has_results(name):
            verdict.simulated = new.metrics(name)["data"] == "simulated"
            verdict.stale["new"] = new.staleness(name)
            verdict.broken_limits = broken_limits(new.metrics(name), new.params(name).limits)
        elif name in new.entries:
            verdict.stale["new"] = ["it has not been evaluated"]
        if lacking := [revision.name for revision in (old, new) if not revision.has_results(name)]:
            verdict.changes = [f"not compared: there are no results at {' or '.join(lacking)}"]
            return verdict
        verdict.stale["old"] = old.staleness(name)
        before, after = (r.results(name, new.params(name)) for r in (old, new))
        verdict.changes = [
            f"parameter {d}" for d in differences(old.entries[name], new.entries[name])
        ]
        if edited := [s for s, code in new.code(name).items() if code != old.code(name)[s]]:
            verdict.changes.append(f"the code of {', '.join(edited)} changed")
        verdict.changes += data_changes(before, after)
        verdict.comparison = compare(before, after)
    except InputError as error:
        verdict.error = str(error)
    return verdict


def _flat(verdict: "Verdict") -> dict[str, object]:
    fields = asdict(verdict)
    return (fields.pop("comparison") or {"verdict": "not compared"}) | fields
