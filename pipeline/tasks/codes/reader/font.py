"""Adapts the reader to one printer's font, by linear discriminant analysis of its class logits.

The examples are the characters of good frames, labelled by the reader itself. Probability moves
only among the characters that those frames showed, so that a digit which is yet to come loses none.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET
from aoi.pipeline.tasks.codes.reader.spelling import spell

# Set on validation days of the simulated lines.
_CLEAR = 0.7  # probability from which a character is an example
_FEWEST_EXAMPLES = 4  # of one character
_LEAST_SHRINKAGE, _PRIOR_EXAMPLES = 0.02, 30  # draw the covariance towards a sphere
_WEIGHT = 0.2  # of the discriminant beside the network's logit, since it is overconfident
_FLAWLESS = 0.97  # soundness that every good character must have, for the line to be strict
_STRICTNESS = 0.25
_ROUNDS = 4  # of labelling and fitting
_RARE = 0.03  # share of a character's examples that lie below its floor
_HIGHEST_FLOOR = 0.8
_TINY = 1e-30

GoodRow = tuple[Glyphs, list[int], str]  # a row of a good code, and the kinds of its places


class LineFont(BaseModel):
    """A linear discriminant for each of `characters`: a weight for each class, and an offset.

    `floors` has for each the least probability that the network usually gives it in this font.
    """

    characters: str
    weights: list[list[float]]
    offsets: list[float]
    floors: list[float]
    strictness: float  # taken off each character's soundness, where good print is flawless


class FontAdapter:
    """Applies a `LineFont`."""

    def __init__(self, font: LineFont) -> None:
        self._known = np.array([ALPHABET.index(character) for character in font.characters])
        self._weights = np.array(font.weights).T
        self._weights[self._known, range(len(self._known))] += 1  # the network's own answer
        self._offsets, self._floors = np.array(font.offsets), np.array(font.floors)
        self._strictness = font.strictness

    def __call__(self, glyphs: Glyphs) -> Glyphs:
        """`glyphs`, with the probability of the known characters shared out anew.

        A character that the network finds unusual for this font is left as it is.
        """
        logits = np.log(glyphs.classes + _TINY) @ self._weights + self._offsets
        odds = np.exp(logits - logits.max(1, keepdims=True))
        classes, best = glyphs.classes.copy(), odds.argmax(1)
        known = classes[:, self._known]
        is_usual = known[np.arange(len(best)), best] >= self._floors[best]
        shared_out = odds * (known.sum(1) / odds.sum(1))[:, None]
        classes[:, self._known] = np.where(is_usual[:, None], shared_out, known)
        return replace(glyphs, classes=classes, sound=glyphs.sound - self._strictness)


def learn_font(rows: Sequence[GoodRow]) -> LineFont | None:
    """Each round labels the examples by the last one's font. None if too few characters recur."""
    font = None
    for _ in range(_ROUNDS):
        lenient = font and font.model_copy(update={"floors": [0] * len(font.floors)})
        font = _fitted(rows, lenient)
    return font


def _fitted(rows: Sequence[GoodRow], earlier: LineFont | None) -> LineFont | None:
    examples, adapted = defaultdict(list), earlier and FontAdapter(earlier)
    for glyphs, row, kinds in rows:
        line = spell(adapted(glyphs) if adapted else glyphs, row, kinds)
        for logits, read in zip(np.log(glyphs.classes[row] + _TINY), line):
            if read.is_legible and read.probability > _CLEAR:
                examples[read.text.replace("O", "0")].append(logits - logits.mean())
    known = {c: np.array(own, float) for c, own in examples.items() if len(own) >= _FEWEST_EXAMPLES}
    if len(known) < 2:
        return None
    means = np.array([own.mean(0) for own in known.values()])
    residuals = np.vstack([own - own.mean(0) for own in known.values()])
    covariance = residuals.T @ residuals / len(residuals)
    shrinkage = (_LEAST_SHRINKAGE + _PRIOR_EXAMPLES / len(residuals)) * (covariance.trace() + 1)
    covariance += np.eye(len(covariance)) * shrinkage / len(covariance)
    weights = _WEIGHT * np.linalg.solve(covariance, means.T).T
    least_sound = min(float(glyphs.sound[row].min()) for glyphs, row, _ in rows)
    return LineFont(
        floors=[_floor(own, ALPHABET.index(character)) for character, own in known.items()],
        strictness=_STRICTNESS if least_sound > _FLAWLESS else 0,
        characters="".join(known),
        weights=weights.round(6).tolist(),
        offsets=(-0.5 * (weights * means).sum(1)).round(4).tolist(),
    )


def _floor(logits: np.ndarray, column: int) -> float:
    """From one character's examples, whose own class is that `column` of `logits`."""
    shares = 1 / np.exp(logits - logits[:, [column]]).sum(1)
    return round(min(float(np.quantile(shares, _RARE)), _HIGHEST_FLOOR), 4)
