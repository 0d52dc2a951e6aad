"""Reading a photo in colour and in grey, against OpenCV's imread. Processor time on one thread."""

import argparse
import time
import timeit
from functools import partial
from pathlib import Path

import cv2
from common import report

from aoi.pipeline.images.raster import read_colour, read_raster


def main() -> None:
    """Time each reader, and report the best of several runs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a colour JPEG")
    path = str(parser.parse_args().photo)
    cv2.setNumThreads(1)
    readers = {"colour": read_colour, "grey": read_raster, "opencv_colour": cv2.imread}
    seconds = {
        name: min(timeit.repeat(partial(read, path), timer=time.process_time, repeat=7, number=1))
        for name, read in readers.items()
    }
    report("decoding", megapixels=read_colour(path).size / 3e6, **seconds)


if __name__ == "__main__":
    main()
