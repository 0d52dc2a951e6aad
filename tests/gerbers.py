"""Small boards written as Gerber and Excellon, and drawn independently as scans of them."""

import zipfile
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.simulation.scanner import Scanner

SIDE = 48, 36  # mm
TRACE, PAD, HOLE = 0.7, 2.0, 0.9  # mm
FINE = 4  # subpixels


def gerber(body, function=None, unit="MM"):
    attribute = f"%TF.FileFunction,{function}*%\n" if function else ""
    return f"{attribute}%FSLAX44Y44*%\n%MO{unit}*%\n{body}\nM02*\n"


def at(x, y):
    return f"X{round(x * 1e4)}Y{round(y * 1e4)}"


@dataclass
class Board:
    """Traces with a bend, between drilled pads. Coordinates are mm, as seen from the top."""

    traces: list

    @classmethod
    def random(cls, seed):
        rng, traces = np.random.default_rng(seed), []
        for x in range(0, SIDE[0], 8):
            for y in range(0, SIDE[1], 6):
                start, end = (x + rng.uniform(1.4, 2.6), x + rng.uniform(5.4, 6.6))
                low, high = y + rng.uniform(1.4, 4.6, 2)
                bend = (start, high) if rng.random() < 0.5 else (x + 4, y + rng.uniform(1, 5))
                traces.append([(start, low), bend, (end, high)])
        return cls(traces)

    def layer(self, function=None):
        lines = [f"%ADD10C,{TRACE}*%", f"%ADD11R,{PAD}X{PAD}*%", f"%ADD12C,{PAD}*%", "G01*"]
        for start, bend, end in self.traces:
            lines += ["D10*", f"{at(*start)}D02*", f"{at(*bend)}D01*", f"{at(*end)}D01*"]
            lines += ["D11*", f"{at(*start)}D03*", "D12*", f"{at(*end)}D03*"]
        return gerber("\n".join(lines), function)

    def drills(self):
        holes = "".join(f"X{x:.3f}Y{y:.3f}\n" for _, _, (x, y) in self.traces)
        return f"M48\nMETRIC\nT1C{HOLE}\n%\nG90\nT1\n{holes}M30\n"

    def copper(self, per_mm=12, grown=0.0, drilled=True, rounding=0.0):
        """Boolean pixels, with each edge `grown` mm further out and corners rounded."""
        scale = per_mm * FINE
        picture = np.zeros([round(side * per_mm) * FINE for side in SIDE[::-1]], np.uint8)

        def px(x, y):
            return round(x * scale), round((SIDE[1] - y) * scale)

        half = PAD / 2 + grown
        for start, bend, end in self.traces:
            line = np.array([px(*point) for point in (start, bend, end)])
            cv2.polylines(picture, [line], False, 255, round((TRACE + 2 * grown) * scale))
            corners = (px(start[0] + step, start[1] + step) for step in (-half, half))
            cv2.rectangle(picture, *corners, 255, -1)
            cv2.circle(picture, px(*end), round(half * scale), 255, -1)
            if drilled:
                cv2.circle(picture, px(*end), round(HOLE / 2 * scale), 0, -1)
        picture = cv2.resize(picture, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)
        if rounding:
            picture = cv2.GaussianBlur(picture, (0, 0), rounding * per_mm)
        return picture > 127


def scan_of(board, seed=0, **scanner):
    return Scanner(**{"angle": 1.5, **scanner}).photograph(board, np.random.default_rng(seed))


def write(folder, contents):
    """Write text, arrays as images, and dictionaries as zips. Returns `folder`."""
    for name, content in contents.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            cv2.imwrite(str(path), content)
        elif isinstance(content, dict):
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, text in content.items():
                    archive.writestr(member, text)
        else:
            path.write_text(content)
    return folder
