"""Reruns every benchmark, one after the other. It takes about a day on two cores.

DATA holds deeppcb/PCBData, fics-pcb, inkjet, printed-codes, data-matrix, gerber, transistors
and assembled-boards.
Each benchmark's results go to WORK/results/NAME.jsonl. One that has its results is not run again,
and one that fails stops no other.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import accuracy
import codes
from common import ENVIRONMENT, SHORT


def benchmarks(args: argparse.Namespace) -> dict[str, list[object]]:
    """By name, a script and its arguments. Later ones use the models of earlier ones."""
    data, maker, work, peers = args.data, args.maker, args.work, f"--peers={args.peers}"
    boards, inkjet, deeppcb = data / "deeppcb/PCBData", data / "inkjet", work / "deeppcb"
    cascade, spotter = deeppcb / "models/deeppcb", work / "codes/kept/default"
    board_runs = ["labelled-10", "default-0"] if args.short else [*reversed(accuracy.RUNS)]
    code_runs = ["default", "shufflenet-1.0", "transfer"] if args.short else codes.RUNS
    part_runs = "classical", "tables", "validation", "default", "speed"
    parts = work / "fics/kept/default"
    products = [data / "assembled-boards", data / "transistors", *sorted(data.glob("products/*"))]
    products = products[:1] if args.short else products
    figure = f"--figure={work / 'steps.png'}"
    return {
        "accuracy": ["accuracy", boards, deeppcb, *board_runs],  # ends with the default
        "inspection": ["inspection", boards, maker, cascade, peers],
        "photos": ["photos", args.photos, work / "photos", peers],
        "faults": ["faults", cascade, args.faults],
        "real-boards": ["real_boards", cascade, data],
        "training": ["training", deeppcb, "deeppcb"],
        "tone-and-scale": ["tone_and_scale", deeppcb],
        "review": ["review", deeppcb, "deeppcb"],
        "verdicts": ["verdicts", "--time", deeppcb, *board_runs[-2:]],
        "scans": ["scans", boards, maker, peers],
        "labels": ["labels", peers],
        "picking": ["picking", deeppcb],
        "decoding": ["decoding", data / "fics-pcb/s12_front.jpg"],
        "gerber": ["gerber", data / "gerber/fixtures"],
        "leaks": ["leaks", data],
        "codes": ["codes", work / "codes", *code_runs, "location", "speed", "--real", inkjet],
        "barcodes": ["barcodes", "photos", data / "data-matrix", data / "printed-codes"],
        "barcode-line": ["barcodes", "line", work / "barcodes"],
        "spoilt-codes": ["reading", "spoilt"],
        "spoilt-real-codes": ["reading", "spoilt", inkjet],
        **{
            f"{part}-crops": ["real_codes", part, data / "printed-codes", "--peer", args.peers]
            for part in ("read", "verify")
        },
        "misprints": ["reading", "misprints", spotter],
        "real-codes": ["reading", "real", inkjet, work / "reading"],
        "ocr": ["reading", "peer", inkjet, args.peers, work / "reading/cans-0/models/line"],
        **{what: ["line", what, spotter] for what in ("http", "search", "endurance", "drift")},
        "watch": ["line", "endurance", spotter, "--watch"],
        "components": ["components", data / "fics-pcb", work / "fics", *part_runs, peers, figure],
        "assembly": ["assembly", data, parts, "painted", "real", "placement", "panel", peers],
        "folds": ["components_folds", work / "fics", "default", "--set=train.steps=5000"],
        "imported": ["imported", data / "assembled-boards", peers],
        "anomalies": ["anomalies", work / "anomalies", *products, "--feedback", "--sweep", peers],
        "plant": ["plant", work / "plant"],
        **{name: [name] for name in ("datasets", "commands", "kills")},
    }


def succeeds(result: Path, script: object, *arguments: object, short: bool) -> bool:
    """Run one benchmark. Its output becomes `result` if it ends well."""
    command = [sys.executable, Path(__file__).with_name(f"{script}.py"), *arguments]
    environment = ENVIRONMENT | {SHORT: "1" if short else ""}
    with open(unfinished := result.with_suffix(".unfinished"), "w") as output:
        status = subprocess.run([*map(str, command)], env=environment, stdout=output).returncode
    print(unfinished.read_text(), end="", flush=True)
    if not status:
        unfinished.rename(result)
    return not status


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=absolute)
    parser.add_argument("maker", type=absolute, help="the maker of 16k scans; see scans.py")
    parser.add_argument("faults", type=absolute, help="boards with painted faults; see faults.py")
    parser.add_argument("photos", type=absolute, help="colour photos of bare boards; see photos.py")
    parser.add_argument("work", type=absolute, help="a folder with 30 GB of room")
    parser.add_argument("--peers", type=absolute, required=True, help="a Python with the peers")
    parser.add_argument(
        "--short", action="store_true", help="only try each script, in WORK/short: about an hour"
    )
    args = parser.parse_args()
    args.work /= "short" if args.short else ""
    (args.work / "results").mkdir(parents=True, exist_ok=True)
    failed = []
    for name, command in benchmarks(args).items():
        result = args.work / "results" / f"{name}.jsonl"
        if not result.exists() and not succeeds(result, *command, short=args.short):
            failed.append(name)
    if failed:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
