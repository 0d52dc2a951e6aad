"""`aoi golden`: makes a template from several scans."""

from pathlib import Path

import click


@click.command("golden")
@click.argument("scans", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PNG",
    help="The new template.",
)
def command(scans: tuple[Path, ...], out: Path) -> None:
    """Make a golden image from 3 to 25 SCANS of one design, which may all have defects."""
    import cv2

    from aoi.pipeline.system import files
    from aoi.pipeline.system.errors import InputError
    from aoi.pipeline.tasks.defects.registration.golden import golden_image

    if out.exists() or out.suffix.lower() != ".png":
        raise InputError(f"--out {out} must be a new file whose name ends in .png")
    golden = golden_image(scans)
    with files.atomic(out) as scratch:
        scratch.write_bytes(cv2.imencode(".png", golden)[1].data)
    click.echo(f"{out}: the median of {len(scans)} scans, in the pixels of {scans[0]}")
