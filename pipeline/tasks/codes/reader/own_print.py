"""Compares each character with the line's own print of it, which is the mean of good examples.

A classifier names the likeliest character even for half of one, or for a blot. So a second network,
the matcher, must agree that the patch is a whole print of that character.
"""

import base64
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from aoi.pipeline.inference.runner import Session
from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, NO_CHARACTER, PATCH, cut_characters
from aoi.pipeline.tasks.codes.reader.layout import Layout
from aoi.pipeline.tasks.codes.reader.spelling import ILLEGIBLE, Character

_NONE = " "  # a text that has no print
_LEVELS = 100  # stored for an ink of 1
_SHIFTS = np.array([(x, y) for x in range(-2, 3) for y in range(-1, 2)])  # that are searched
_FINE_SHIFTS = 0.6 * np.array([(x, y) for x in range(-5, 6) for y in range(-3, 4)])  # in learning

# Set on validation days of the simulated lines, and the tuning half of the real codes.
SAME_PRINT = 0.93  # correlation; the most alike of one font, C and 0, had 0.92
_FLOORS = -2.0, 1.0  # the range of the logit that a line asks of a character
_UNKNOWN_FLOORS = 0.5, 2.0  # the same, for a character that good frames did not show
_MARGIN = 3.0  # of logit, below the worst good examples
_RARE = 0.002  # share of the examples that may be outliers
_DOUBTFUL, _WEAK = 0.9, 3.5  # probability and logit below which a character is looked at closely
_CANDIDATES = 3  # classes that it is then compared with
_NEUTRAL, _EVIDENCE = 2.0, (-4.0, 2.5)  # the logit that favours no class, and the range from there
_TEMPERED = 0.5  # power of the reader's probability beside the matcher's odds

Row = tuple[list[int], Layout | None]  # indices of glyphs, and the layout that they fit


class OwnPrint(BaseModel):
    """The mean ink of each character that good frames showed, and the least logit of a match."""

    texts: str  # one character for each of `inks`
    inks: list[str]  # the bytes of a PATCH, in Base64
    is_by_place: bool  # whether a character has an ink for each place at which it stood
    floors: dict[str, float] = {}  # under _NONE, that of all other characters


class GoodCode(NamedTuple):
    """One good code, and the text of each character in its `rows`; empty if it is unclear."""

    glyphs: Glyphs
    rows: Sequence[Row]
    texts: list[str]


def patches_of(glyphs: Glyphs, rows: Sequence[Row], shifts: np.ndarray | None = None) -> np.ndarray:
    """`cut_characters` for these rows in turn. With `shifts`, each is cut at all of them."""
    angles = np.array([a for row, own in rows for a in (own and own.angles) or [0] * len(row)])
    sizes = np.array([own.size if own else 1 for row, own in rows for _ in row])
    centres = glyphs.centres[_indices(rows)] + np.array(glyphs.ink.shape[::-1]) / 2
    if shifts is not None:
        centres = (centres[:, None] + shifts).reshape(-1, 2)
        angles, sizes = angles.repeat(len(shifts)), sizes.repeat(len(shifts))
    return cut_characters(glyphs.window, glyphs.ink, glyphs.depth, centres, angles, sizes)


class Matcher:
    """Applies an `OwnPrint`."""

    def __init__(self, network: Session, own: OwnPrint) -> None:
        self._network, self._own = network, own
        inks = np.array([np.frombuffer(base64.b64decode(ink), np.uint8) for ink in own.inks])
        inks = inks.reshape(-1, *PATCH) / np.float32(_LEVELS)
        self._font, self._units = inks.mean(0), _unit(inks)
        self._inks = np.concatenate([inks, 0 * inks[:1]])  # the last is for an unknown character

    def knows(self, text: str) -> bool:
        """Whether good frames showed this character."""
        return _key(text) in self._own.texts

    def logits(self, patches: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """For each patch, the log odds that it is a whole print of its text."""
        chosen = np.array([self._own.texts.find(_key(text)) for text in texts])
        if self._own.is_by_place:
            is_own = np.array(list(map(_key, texts)))[:, None] == np.array(list(self._own.texts))
            likest = (_unit(patches[:, 0]) @ self._units.T + 2 * is_own).argmax(1)
            chosen = np.where(chosen < 0, chosen, likest)
        given = np.empty((len(texts), 4, *PATCH), np.float32)
        given[:, :2], given[:, 2], given[:, 3] = patches, self._inks[chosen], self._font
        return self._network(patches=given)[0]

    def scores(self, patches: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The `logits`, of which the weak ones are lowered if the patch looks damaged by itself.

        Half of a 0 is much like the line's 1, but it is plainly cut.
        """
        logits = self.logits(patches, texts)
        if (is_weak := logits < _WEAK).any():
            alone = self.logits(patches[is_weak], _NONE * is_weak.sum())
            logits[is_weak] = np.minimum(logits[is_weak], (logits[is_weak] + alone) / 2)
        return logits

    def verified(
        self, glyphs: Glyphs, rows: Sequence[Row], spelt: Callable[[Glyphs], list[Character]]
    ) -> list[Character]:
        """What `spelt` gives for these rows, with doubts settled, and mismatches made illegible."""
        patches, read = patches_of(glyphs, rows), spelt(glyphs)
        scores = self.scores(patches, [character.text for character in read])
        weak = np.flatnonzero((scores < _WEAK) | [c.probability < _DOUBTFUL for c in read])
        if len(weak):
            read = spelt(self._settled(glyphs, np.array(_indices(rows))[weak], patches[weak]))
            scores[weak] = self.scores(patches[weak], [read[place].text for place in weak])
        floors = self._own.floors
        return [
            c
            if score > floors.get(_key(c.text), floors[_NONE])
            else Character(ILLEGIBLE, c.x, False)
            for c, score in zip(read, scores.tolist())
        ]

    def recognised(
        self, glyphs: Glyphs, rows: Sequence[Row], step: float = 1
    ) -> tuple[Glyphs, np.ndarray]:
        """Template matching: `glyphs` moved onto the most similar inks, and their correlations.

        One that is the SAME_PRINT as an ink becomes that character, whatever was read before.
        `step` is in px, between the places that are tried.
        """
        likeness = _unit(patches_of(glyphs, rows, step * _SHIFTS)[:, 0]) @ self._units.T
        likeness = likeness.reshape(-1, len(_SHIFTS) * len(self._units))
        shifts, inks = np.divmod(likeness.argmax(1), len(self._units))
        labels = np.array([ALPHABET.find(self._own.texts[ink]) for ink in inks])  # -1 for 年
        indices, is_same = np.array(_indices(rows)), likeness.max(1) > SAME_PRINT
        centres, classes, sound = glyphs.centres.copy(), glyphs.classes.copy(), glyphs.sound.copy()
        centres[indices] += step * _SHIFTS[shifts]
        classes[indices[is_same]] = np.eye(NO_CHARACTER + 1)[labels[is_same]]
        sound[indices[is_same]] = 1
        return replace(glyphs, centres=centres, classes=classes, sound=sound), likeness.max(1)

    def _settled(self, glyphs: Glyphs, indices: np.ndarray, patches: np.ndarray) -> Glyphs:
        """`glyphs`, with the matcher's evidence on the likeliest classes of those at `indices`."""
        classes = glyphs.classes.copy()
        for index, patch in zip(indices, patches):
            likeliest = np.argsort(-classes[index, :NO_CHARACTER])[:_CANDIDATES]
            is_possible = classes[index, likeliest] > 0
            if known := [n for n in likeliest[is_possible] if self.knows(ALPHABET[n])]:
                logits = self.logits(patch[None], [ALPHABET[n] for n in known]).astype(float)
                share = classes[index, known] @ np.exp((logits - _NEUTRAL).clip(*_EVIDENCE))
                odds = classes[index, known] ** _TEMPERED * np.exp(logits)
                classes[index, known] = share * odds / odds.sum()
        return replace(glyphs, classes=classes / classes.sum(1, keepdims=True))


def learn_own_print(network: Session, examples: Sequence[GoodCode], *, by_place: bool) -> OwnPrint:
    """The line is held to as high a standard as its good frames allow."""
    groups: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
    for glyphs, rows, texts in examples:
        shifts = _FINE_SHIFTS if by_place else np.zeros((1, 2))
        cut = patches_of(glyphs, rows, shifts).reshape(len(texts), len(shifts), 2, *PATCH)
        for place, (text, shifted) in enumerate(zip(texts, cut)):
            if text:  # each is lined up with the first of its group
                group = groups[_key(text), place * by_place]
                likeness = _unit(shifted[:, 0]) @ _unit(group[0][:1])[0] if group else None
                group.append(shifted[len(shifts) // 2 if likeness is None else likeness.argmax()])
    ranked = sorted(groups, key=lambda key: (-len(groups[key]), key))
    inks = np.array([np.mean(groups[key], 0)[0] for key in ranked])
    # The same print under a second name is a misreading.
    is_same = np.tril(_unit(inks) @ _unit(inks).T > SAME_PRINT, -1) & by_place
    kept = [
        n
        for n, key in enumerate(ranked)
        if all(ranked[m][0] == key[0] or ranked[m][1] != key[1] for m in np.flatnonzero(is_same[n]))
    ]
    stored = (inks[kept] * _LEVELS).round().clip(0, 255).astype(np.uint8)
    own = OwnPrint(
        texts="".join(ranked[n][0] for n in kept),
        inks=[base64.b64encode(ink.tobytes()).decode() for ink in stored],
        is_by_place=by_place,
    )
    patches = np.concatenate([groups[ranked[n]] for n in kept])
    names = np.array([ranked[n][0] for n in kept for _ in groups[ranked[n]]])
    return own.model_copy(update={"floors": _floors(Matcher(network, own), patches, names)})


def _floors(matcher: Matcher, patches: np.ndarray, texts: np.ndarray) -> dict[str, float]:
    scores = matcher.scores(patches, texts.tolist())
    usual = np.clip(np.quantile(scores, _RARE) - _MARGIN, *_FLOORS)
    # A character that always looks odd, as on a crease, is not held against the line.
    floors = {
        text: min(usual, np.quantile(scores[texts == text], 0.1) - _MARGIN)
        for text in sorted(set(texts.tolist()))
    }
    alone = matcher.logits(patches, _NONE * len(texts))
    floors[_NONE] = np.clip(np.quantile(alone, 0.1) - _MARGIN, *_UNKNOWN_FLOORS)
    return {text: round(float(floor), 2) for text, floor in floors.items()}


def _indices(rows: Sequence[Row]) -> list[int]:
    return [index for row, _ in rows for index in row]


def _key(text: str) -> str:
    return "0" if text == "O" else text


def _unit(inks: np.ndarray) -> np.ndarray:
    """Vectors whose dot product is the correlation, without the edges, where neighbours show."""
    flat = inks[:, :, 3:-3].reshape(len(inks), -1)
    flat = flat - flat.mean(1, keepdims=True)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6)
