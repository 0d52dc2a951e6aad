"""Reruns every benchmark, one after the other. It takes several hours on two cores.

DATA holds deeppcb/PCBData, fics-pcb, inkjet, gerber, transistors and assembled-boards.
Each line of the output is one result, as JSON.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import accuracy
import codes
from common import ENVIRONMENT, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("maker", type=Path, help="the maker of 16k scans; see scans.py")
    parser.add_argument("faults", type=Path, help="boards with painted faults; see faults.py")
    parser.add_argument("photos", type=Path, help="colour photos of bare boards; see photos.py")
    parser.add_argument("work", type=Path, help="a new folder, with 30 GB of room")
    parser.add_argument("--peers", required=True, help="a Python with the peers")
    args = parser.parse_args()
    data, maker, work = (path.resolve() for path in (args.data, args.maker, args.work))
    boards, peers, deeppcb = data / "deeppcb/PCBData", ("--peers", args.peers), work / "deeppcb"

    def bench(script: str, *arguments: object, cwd: Path | None = None) -> None:
        command = [sys.executable, Path(__file__).resolve().with_name(f"{script}.py"), *arguments]
        subprocess.run([*map(str, command)], cwd=cwd, env=ENVIRONMENT, check=True)

    bench("accuracy", boards, deeppcb, *reversed(accuracy.RUNS))  # ends with the default
    bench("inspection", boards, maker, deeppcb / "models/deeppcb", *peers)
    bench("photos", args.photos, work / "photos", *peers)
    bench("faults", deeppcb / "models/deeppcb", args.faults)
    bench("training", deeppcb, "deeppcb")
    bench("tone_and_scale", deeppcb)
    bench("review", "deeppcb", cwd=deeppcb)
    bench("verdicts", "--time", deeppcb, "default-1", "default-0")
    bench("scans", boards, maker, *peers)
    bench("labels", *peers)
    bench("picking", deeppcb)
    bench("datasets", work / "datasets")
    bench("plant", work / "plant")
    bench("decoding", data / "fics-pcb/s12_front.jpg")
    bench("leaks", data)
    bench("kills")
    bench("codes", work / "codes", *codes.RUNS, "location", "speed", "--real", data / "inkjet")
    bench("reading", "misprints", work / "codes/kept/default")
    bench("reading", "real", data / "inkjet", work / "reading")
    bench("reading", "peer", data / "inkjet", args.peers, work / "reading/cans-0/models/line")
    for what in ("http", "endurance", "drift"):
        bench("line", what, work / "codes/kept/default")
    runs = "classical", "tables", "validation", "default", "speed"
    bench(
        "components",
        data / "fics-pcb",
        work / "fics",
        *runs,
        *peers,
        "--figure",
        work / "steps.png",
    )
    bench("components_folds", work / "fics", "default", "--set=train.steps=5000")
    bench("gerber", data / "gerber/fixtures")
    for name in "assembled-boards", "transistors":
        bench("anomalies", data / name, work / name, *peers)
    run("aoi", "init", work / "sample", "--sample")
    run("dvc", "repro", cwd=work / "sample")
    bench("commands", "--idle", work / "sample")


if __name__ == "__main__":
    main()
