"""`aoi read`."""

import json

import click


@click.command("read")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each image.")
def command(images: tuple[str, ...], as_json: bool) -> None:
    """Read the printed code and the barcodes in each image, with no project and no training.

    Exit status 1 means that an image has neither, and 2 that one could not be opened.
    """
    from aoi.api.reading import CodeReading, read_code
    from aoi.pipeline.system.errors import InputError

    status = 0
    for image in images:
        try:
            reading = read_code(image)
        except InputError as error:
            status = 2
            click.echo(f"aoi: {error}", err=True)
            if as_json:
                click.echo(json.dumps(CodeReading(image, (), ()).to_dict() | {"error": str(error)}))
            continue
        lines = [f"  reads {line}" for line in reading.text]
        lines += [f"  {barcode.format} {barcode.text!r}" for barcode in reading.barcodes]
        status = max(status, 0 if lines else 1)
        words = "\n".join([f"{image}:", *lines]) if lines else f"{image}: no code"
        click.echo(json.dumps(reading.to_dict()) if as_json else words)
    raise SystemExit(status)
