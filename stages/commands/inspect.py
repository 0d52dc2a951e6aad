import json
from pathlib import Path

import click

_STATUS = {"pass": 0, "fail": 1, "error": 2}


@click.command("inspect")
@click.argument("model", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option(
    "--template", help="The golden image. Without it, X_test.jpg takes the X_temp.jpg beside it."
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each image.")
def command(model: Path, images: tuple[str, ...], template: str | None, as_json: bool) -> None:
    """Judge images with a trained model.

    Exit status 0 means that all passed, 1 that one failed, and 2 that one could not be judged.
    """
    from pipeline.boxes import XYXY
    from pipeline.errors import InputError
    from pipeline.models.detector import load_detector
    from pipeline.models.inspection import inspect_scan

    detector, status = load_detector(model), 0
    templates = [template or _partner(Path(image)) for image in images]
    if None in templates:
        raise InputError(f"{images[templates.index(None)]} needs its golden image: add --template")
    for image, golden in zip(images, templates):
        result = inspect_scan(detector, image, str(golden))
        calls = [
            {"label": row["label"], "score": row["score"], "box": [row[key] for key in XYXY]}
            for row in result.detections
            if row["score"] >= detector.card.threshold
        ]
        if as_json:
            line = {
                "image": image,
                "verdict": result.verdict,
                "score": result.score,
                "detections": calls,
            }
            extra = {"reason": result.reason, "uncovered": result.uncovered}
            click.echo(json.dumps(line | {key: value for key, value in extra.items() if value}))
        else:
            click.echo(
                f"{image}: {result.verdict}" + (f" ({result.reason})" if result.reason else "")
            )
            for call in calls:
                place = " ".join(f"{edge:g}" for edge in call["box"])
                click.echo(f"  {call['label']} {call['score']:.2f} at {place}")
        status = max(status, _STATUS[result.verdict])
    raise SystemExit(status)


def _partner(image: Path) -> str | None:
    if image.stem.endswith("_test"):
        return str(image.with_stem(image.stem.removesuffix("_test") + "_temp"))
    return None
