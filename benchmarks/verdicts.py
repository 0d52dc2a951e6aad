"""How often `aoi compare` is wrong, on simulated models of known quality."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from common import report, run, sized

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.simulated_models import trial

WORLDS = {
    "equal": {"count": 500},
    "equal-30-classes": {"count": 150, "classes": 30},
    "equal-20-groups": {"count": 200, "group_size": 10, "group_spread": 1.0},
    "equal-15-images": {"count": 15},
    "same-model-loses-2%": {"count": 500, "lose": 0.02, "same_model": True},
    "equal-model-loses-2%": {"count": 500, "lose": 0.02},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=sized(100, 2))
    parser.add_argument(
        "--time", nargs=3, metavar=("PROJECT", "REV", "REV"), help="time the command"
    )
    args = parser.parse_args()
    if args.time:
        done = run("aoi", "compare", *args.time[1:], cwd=args.time[0], ok=(0, 1))
        report("compare", seconds=done.seconds)
    for name, world in WORLDS.items() if args.trials else ():
        verdicts, overall = zip(*(trial(1000 + seed, **world) for seed in range(args.trials)))
        called = sum("worse" in own if "lose" in world else bool(own) for own in verdicts)
        report(name, trials=args.trials, called=called, overall=Counter(overall))


if __name__ == "__main__":
    main()
