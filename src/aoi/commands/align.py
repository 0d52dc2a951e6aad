"""`aoi align`: registers one scan."""

import json
import math
from pathlib import Path

import click

_POINT_SPACING = 320


@click.command("align")
@click.argument("scan", type=click.Path(path_type=Path))
@click.option(
    "--template",
    required=True,
    type=click.Path(path_type=Path),
    help="The golden image, or a Gerber file, folder or zip.",
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print the fit, the warp and each tile as JSON."
)
@click.option(
    "--overlay",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PNG",
    help="Draw the fit.",
)
def command(scan: Path, template: Path, as_json: bool, overlay: Path | None) -> None:
    """Register SCAN to its template, and report the rotation, scale, shift and match quality.

    Exit status 1: the scan leaves part of the template uncovered. 2: it is refused.
    """
    import numpy as np

    from aoi.pipeline.system import files
    from aoi.pipeline.system.errors import InputError
    from aoi.pipeline.tasks.defects.params import ScanTiling
    from aoi.pipeline.tasks.defects.registration.alignment_summary import AlignmentSummary
    from aoi.pipeline.tasks.defects.registration.overlay import Overlay, is_overlay
    from aoi.pipeline.tasks.defects.templates.working import WorkingTemplate

    if overlay and overlay.resolve() in (scan.resolve(), template.resolve()):
        raise InputError(f"--overlay {overlay} would overwrite an input")
    if overlay and overlay.exists() and not is_overlay(overlay):
        raise InputError(f"--overlay {overlay} exists, and is no earlier overlay; name a new file")
    try:
        working = WorkingTemplate.read(template, scan, cut := ScanTiling())
        aligned, drawing = working.align(scan), working.drawing
    except InputError as error:
        raise InputError(f"{scan}: {error}") from None
    survey, picture = AlignmentSummary(aligned), Overlay(aligned.warp.size)
    for tile in aligned.tiles(cut.size, cut.overlap, binarise=True):
        survey.add(tile)
        if overlay:
            picture.add(tile)
    if overlay:
        with files.atomic(overlay) as scratch:
            scratch.write_bytes(picture.png())

    fit = survey.fit()
    if as_json:
        axes = (
            np.linspace(0, side - 1, math.ceil(side / _POINT_SPACING) + 1)
            for side in aligned.warp.size
        )
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2).round()
        points = np.column_stack([grid, aligned.warp.to_scan(grid)]).round(3).tolist()
        tiles = [{k: v for k, v in tile.items() if k != "differing"} for tile in survey.tiles]
        cad = {"cad": drawing.notes()} if drawing else {}
        click.echo(json.dumps({**fit, **cad, "points": points, "tiles": tiles}))
    else:
        if drawing:
            click.echo(drawing.describe())
        rated = [tile for tile in survey.tiles if tile["quality"] is not None]
        click.echo(
            f"turned {fit['angle']:.3f} degrees, scale {fit['scale']:.4f}, "
            f"{fit['shift']:.1f} px off centre"
        )
        if rated:
            worst = min(rated, key=lambda tile: tile["quality"] or 0)
            click.echo(
                f"quality {fit['quality']:.3f}; worst tile {worst['quality']:.3f}, "
                f"at {worst['x']}, {worst['y']}"
            )
        click.echo(f"the scan leaves {fit['uncovered']:.2%} of the template uncovered")
    raise SystemExit(1 if fit["uncovered"] else 0)
