"""Reads one line of text by a vote of both recognisers, each on several views of the line.

They err differently. The pretrained one knows solid type and other scripts, but takes a dotted C
for 0 or drops one of two Ms. Ours knows dots. So ours has a say as far as it agrees on the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from aoi.pipeline.images.raster import halve
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.tasks.codes.reader.glyphs import DOTS, IS_TELLING, run_reader, usual_gap
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, HEIGHT, NO_CHARACTER, PITCH, STRIDE
from aoi.pipeline.tasks.codes.reader.networks import BLANK, GAP, READER, recognise
from aoi.pipeline.tasks.codes.reader.text_lines import TextLine

_ROWS, _STEP = 48, 8  # px of the recogniser's strip, and between its answers
_SAME_LETTER = np.array([[a.upper() == b.upper() for b in f"{ALPHABET}?"] for a in f"{ALPHABET}?"])

# Set on the tuning half of the real codes, in `benchmarks/reading.py crops`.
_VIEWS = (0, 1.47, 1), (1, 1.4, 1.1), (1, 1.6, 1.25)  # dots closed, heights shown, and stretch
_OWN_VIEWS = (1, 1), (1.06, 0.94), (0.95, 1.06)  # times the height, and the pitch
_SURE = 0.97  # probability of every character, from which one view of each is enough
_FLOOR, _OWN_FLOOR = 1e-5, 1e-3  # the least probability that each is taken to give
_DISTRUSTED, _TRUSTED = 0.45, 0.8  # shares of the characters on which ours agrees
_OWN_SAY = 1.3  # beside 1 for the other, if ours is trusted
_DOT = 0.35  # share of the vote that is enough for a dot, which the other often overlooks
_SAME_PLACE = 0.55  # pitches between two answers; twice that if they name the same character


@dataclass(frozen=True)
class LineReading:
    """The n characters of a line, as parallel arrays. `along` is in px along its path."""

    along: np.ndarray
    presence: np.ndarray
    classes: np.ndarray  # (n, NO_CHARACTER + 1) probabilities
    sound: np.ndarray
    letters: np.ndarray  # each character itself; after a vote, only those of other scripts, else ?
    height: float  # px of a capital
    spaces: tuple[float, ...] = ()  # where the gaps between words are

    def __getitem__(self, chosen: np.ndarray) -> "LineReading":
        names = "along", "presence", "classes", "sound", "letters"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    @property
    def pitch(self) -> float:
        """The usual px from one character to the next."""
        along = self.along[self.classes[:, DOTS].sum(1) < 0.5]
        usual = self.height * PITCH / HEIGHT
        gap = usual_gap(np.diff(along)) if len(along) > 1 else usual
        return float(np.clip(gap, 0.4 * usual, 3 * usual))

    @property
    def legibility(self) -> float:
        """About how many digits and letters are clear, less those that are not."""
        telling = self.classes[:, IS_TELLING]
        return float((2 * telling.max(1, initial=0) * self.presence - telling.sum(1)).sum())


def read_once(networks: Sessions, image: np.ndarray, line: TextLine, view: int = 0) -> LineReading:
    """What the pretrained recogniser makes of one view."""
    _, heights, stretch = _VIEWS[view]
    step = line.height * heights / _ROWS / stretch
    steps, letters = recognise(networks, line.strip(image, _ROWS, heights * line.height, step))
    along, peaks, spaces, best = [], [], [], steps.argmax(1)
    for label, group in groupby(range(len(steps)), best.__getitem__):
        run = np.array(list(group))
        middle = (np.average(run, weights=steps[run, label]) + 0.5) * _STEP * step
        if label == GAP:
            spaces.append(middle)
        elif label != BLANK:
            along.append(middle)
            peaks.append(run[steps[run, label].argmax()])
    presence = steps[peaks, :BLANK].sum(1)
    classes, named = steps[peaks, :BLANK] / presence[:, None], np.array(letters)[peaks]
    sound = np.ones(len(peaks))
    return LineReading(np.array(along), presence, classes, sound, named, line.height, (*spaces,))


def read_line(networks: Sessions, images: Sequence[np.ndarray], line: TextLine) -> LineReading:
    """`images` are a window with dark ink at twice the reader's scale, as it is and dots closed."""
    first = read_once(networks, images[0], line)
    own = read_own(networks, images[0], line, first.pitch, line.height)[0]
    is_sure = (first.presence * first.classes.max(1)).min(initial=1) > _SURE
    if is_sure and len(own.along) == len(first.along) and _agreement(first, own) == 1:
        return _vote([first], [own])
    others = [read_once(networks, images[view[0]], line, n) for n, view in enumerate(_VIEWS) if n]
    theirs = sorted([first, *others], key=lambda each: -each.presence @ each.classes.max(1))
    pitch = max(theirs[0], own, key=lambda each: each.legibility).pitch
    ours = [
        read_own(networks, images[0], line, pitch * along, own.height * down)[0]
        for down, along in _OWN_VIEWS
    ]
    return _vote(theirs, ours)


def read_own(
    networks: Sessions, image: np.ndarray, line: TextLine, pitch: float, height: float
) -> tuple[LineReading, np.ndarray]:
    """What our network makes of a line, and how many px below its path each character is."""
    step = pitch / PITCH
    strip = halve(line.strip(image, 4 * HEIGHT, 2 * height, step / 2))
    strip = np.pad(strip, ((0, 0), (0, -strip.shape[1] % STRIDE)), "edge")
    _, _, (centres, presence, classes, sound, heights) = run_reader(networks[READER], strip)
    below = centres[:, 1] / HEIGHT - 1
    kept = np.flatnonzero((presence > 0.3) & (np.abs(below) < 0.4))
    kept = kept[np.argsort(centres[kept, 0])]
    found = height * float(np.median(heights[kept]) if len(kept) else 1)
    along, letters = centres[:, 0] * step, np.full(len(sound), "?")
    return LineReading(along, presence, classes, sound, letters, found)[kept], below[kept] * height


def _matches(one: LineReading, other: LineReading, pitch: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices in each of the characters that both found."""
    alike = one.classes @ _SAME_LETTER @ other.classes.T
    both_dots = np.subtract.outer(one.classes[:, DOTS].sum(1), other.classes[:, DOTS].sum(1))
    gaps = np.abs(one.along[:, None] - other.along) / (_SAME_PLACE * pitch)
    gains = (1 + alike - gaps - np.abs(both_dots)).clip(0)
    pairs = []
    while gains.any():  # the best pair first
        pairs.append(pair := np.unravel_index(gains.argmax(), gains.shape))
        gains[pair[0]] = gains[:, pair[1]] = 0
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    return rows, columns


def _agreement(theirs: LineReading, own: LineReading) -> float:
    rows, columns = _matches(theirs, own, theirs.pitch)
    same = _SAME_LETTER[theirs.classes[rows].argmax(1), own.classes[columns].argmax(1)]
    return float(same.sum() / max(len(theirs.along), 1))


def _vote(theirs: list[LineReading], ours: list[LineReading]) -> LineReading:
    """A character is there by a weighted majority, and its class is a product of the opinions."""
    trust = [np.interp(_agreement(theirs[0], own), (_DISTRUSTED, _TRUSTED), (0, 1)) for own in ours]
    weights = np.array([1 / len(theirs)] * len(theirs) + [_OWN_SAY * t / len(ours) for t in trust])
    places, pitch, views = theirs[0], theirs[0].pitch, theirs + ours
    indices = []  # for each view, the place of each of its characters
    for view in views:
        rows, columns = _matches(places, view, pitch)
        index, new = np.zeros(len(view.along), int), np.setdiff1d(range(len(view.along)), columns)
        index[columns], index[new.astype(int)] = rows, len(places.along) + np.arange(len(new))
        indices.append(index)
        places = _joined(places, view[new.astype(int)])
    shape = len(views), len(places.along)
    votes, sound, along = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    logits = np.zeros(places.classes.shape)
    for number, (view, index) in enumerate(zip(views, indices)):
        floor = _FLOOR if number < len(theirs) else _OWN_FLOOR
        votes[number, index], sound[number, index] = view.presence, view.sound
        along[number, index] = view.along
        logits[index] += weights[number] * np.log(view.classes + floor)
    is_own, seen = np.arange(len(views)) >= len(theirs), votes > 0
    # Ours cannot read other scripts, and sees two or three characters in one of them.
    is_foreign = (places.classes[:, NO_CHARACTER] > 0.9) & _same_letter(
        theirs, indices, places.letters
    )
    logits[is_foreign] = np.log(places.classes[is_foreign] + _FLOOR)
    inside = (np.abs(places.along[:, None] - places.along[is_foreign]) < 0.6 * places.height).any(1)
    said = weights[:, None] * votes * np.where(is_own[:, None], sound, 1)
    # What all views of one recogniser find stays, unless it is weak or the other is sure.
    presence = np.maximum(said[~is_own].sum(0), said.sum(0) / weights.sum() * ~inside)
    classes = np.exp(logits - logits.max(1, keepdims=True))
    exactness = seen * np.where(is_own, 10 * weights + 1e-3, weights)[:, None]
    own_seen = seen[is_own].sum(0)
    pooled = replace(
        places,
        along=(along * exactness).sum(0) / exactness.sum(0),
        presence=np.ones(shape[1]),
        letters=np.where(is_foreign, places.letters, "?"),
        classes=classes / classes.sum(1, keepdims=True),
        sound=np.where(own_seen, sound[is_own].sum(0) / np.maximum(own_seen, 1), 1),
        height=float(np.average([view.height for view in views], weights=weights * (is_own + 0.1))),
    )
    kept = np.flatnonzero(presence > np.where(pooled.classes[:, DOTS].sum(1) > 0.5, _DOT, 0.5))
    kept = kept[np.argsort(pooled.along[kept])]
    # What is no character, at either end of a line, is its ground.
    known = np.flatnonzero((pooled.classes[kept, NO_CHARACTER] < 0.5) | is_foreign[kept])
    return pooled[kept[known.min(initial=len(kept)) : known.max(initial=0) + 1]]


def _same_letter(
    theirs: list[LineReading], indices: list[np.ndarray], letters: np.ndarray
) -> np.ndarray:
    """Where every view names this very letter. A stain is another one in each."""
    count = np.zeros(len(letters))
    for view, index in zip(theirs, indices):
        count[index] += view.letters == letters[index]
    return count == len(theirs)


def _joined(one: LineReading, other: LineReading) -> LineReading:
    names = "along", "presence", "classes", "sound", "letters"
    both = (np.concatenate([getattr(one, name), getattr(other, name)]) for name in names)
    along, presence, classes, sound, letters = both
    return LineReading(along, presence, classes, sound, letters, one.height, one.spaces)
