"""`aoi audit`: lists what is wrong or suspect."""

import json
from dataclasses import asdict
from itertools import groupby

import click

_SHOWN = 10


@click.command("audit")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print every finding as JSON.")
@click.option(
    "--all", "show_all", is_flag=True, help=f"Show more than {_SHOWN} findings of a kind."
)
def command(name: str, as_json: bool, show_all: bool) -> None:
    """List what is wrong or suspect in the dataset NAME. Exit status 1 if there are errors."""
    from aoi.pipeline.system.errors import SEVERITIES, counted
    from aoi.project.current import current
    from aoi.project.dataset import Dataset

    with current(Dataset.named(name)) as now:
        findings = now.audit()
    counts = {severity: sum(f.severity == severity for f in findings) for severity in SEVERITIES}
    if as_json:
        click.echo(
            json.dumps({"dataset": name, "counts": counts, "findings": [*map(asdict, findings)]})
        )
    else:
        for (severity, check), same in groupby(findings, lambda f: (f.severity, f.check)):
            of_check = list(same)
            click.echo(f"{severity}: {check} ({len(of_check):,})")
            shown = of_check if show_all or severity == "error" else of_check[:_SHOWN]
            for finding in shown:
                click.echo(f"  {finding.place}  {finding.cause}")
            if len(shown) < len(of_check):
                click.echo(f"  and {len(of_check) - len(shown):,} more; --all shows them")
        click.echo(f"{name}: " + ", ".join(counted(n, severity) for severity, n in counts.items()))
    raise SystemExit(1 if counts["error"] else 0)
