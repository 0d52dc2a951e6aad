"""Faults that leave plenty of well-formed ink, so that only reading the code finds them."""

import string
from dataclasses import replace

import numpy as np

from aoi.pipeline.tasks.codes.simulation.printer import Drops, Printer

WRONG_CHARACTER = "wrong character"
MISPRINTS = (
    WRONG_CHARACTER,
    "missing character",
    "missing ends",
    "mirrored",
    "upside down",
    "scattered",
    "scrambled",
    "cloud",
)
_LOOKALIKES = {"3": "8", "8": "30", "0": "8", "5": "6", "6": "5", "1": "7", "7": "1"}
_LOOKALIKE_PROBABILITY = 0.7  # that a wrong digit is the hardest one to tell from the right one
_SCATTER = 2  # px, the standard deviation


def misprint(
    printer: Printer, lines: tuple[str, str], fault: str, rng: np.random.Generator
) -> Drops:
    """Print `lines` with `fault`, which is one of MISPRINTS."""
    drops = printer.print(_miswritten(lines, fault, rng), rng)
    positions = drops.positions.copy()
    low, high = positions.min(0), positions.max(0)
    if fault in ("mirrored", "upside down"):
        positions *= (-1, 1) if fault == "mirrored" else (-1, -1)
    elif fault == "scattered":
        positions += rng.normal(0, _SCATTER, positions.shape)
    elif fault == "scrambled":
        positions[:, 0] = rng.permutation(positions[:, 0])
    elif fault == "cloud":
        positions = rng.uniform(low, high, positions.shape)
    return replace(drops, positions=positions)


def _miswritten(lines: tuple[str, str], fault: str, rng: np.random.Generator) -> tuple[str, str]:
    if fault == "missing ends":
        return lines[0][:-2], lines[1][:-2]
    text = list("|".join(lines))
    if fault == "missing character":
        text[rng.choice([n for n, character in enumerate(text) if character not in " |"])] = " "
    elif fault == WRONG_CHARACTER:
        place = rng.choice([n for n, character in enumerate(text) if character.isdigit()])
        others = string.digits.replace(text[place], "")
        if rng.random() < _LOOKALIKE_PROBABILITY:
            others = _LOOKALIKES.get(text[place], others)
        text[place] = rng.choice(list(others))
    first, second = "".join(text).split("|")
    return first, second
