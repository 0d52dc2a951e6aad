"""Times the stage `train` on two cores, on one, and on two while another process holds one.

PROJECT has been reproduced as far as training, and is left as it is.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import report, run, sized

from aoi.project import params_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("name", help="of the dataset")
    parser.add_argument("--steps", type=int, default=sized(1500, 20))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(args.project, Path(folder) / "project", symlinks=True)

        def train(seed: int, one_core: bool = False) -> float:
            params = params_file.read_datasets(project)[args.name]
            settings = [f"train.steps={args.steps}", f"train.seed={seed}"]
            params = params_file.with_settings(params, settings)
            params_file.write_dataset(project, args.name, params)
            return run("aoi", "stage", "train", args.name, cwd=project, one_core=one_core).seconds

        two, one = train(1), train(2, one_core=True)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                shared = train(3)
            finally:
                busy.kill()
    report("training", two_cores=two, one_core=one, two_cores_one_busy=shared)


if __name__ == "__main__":
    main()
