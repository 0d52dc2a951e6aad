"""Counts the verdicts on boards with painted faults, by kind of fault.

FOLDER holds KIND/N_test.png and N_temp.png. Those of the kind `good` should pass.
"""

import argparse
from collections import Counter
from pathlib import Path

from common import report, sized

import aoi


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    model = aoi.load_model(args.model)
    for kind in sorted(args.folder.iterdir()):
        results = [
            model.inspect(scan) for scan in sorted(kind.glob("*_test.png"))[: sized(None, 5)]
        ]
        wrong = [r for r in results if (r.verdict == "pass") != (kind.name == "good")]
        report(
            kind.name,
            boards=len(results),
            verdicts=Counter(result.verdict for result in results),
            boards_with=Counter(n for r in results for n in {d.label for d in r.detections}),
            wrong=[Path(result.image).stem for result in wrong[:20]],
        )


if __name__ == "__main__":
    main()
