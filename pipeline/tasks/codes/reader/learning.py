"""Learns a line's style from its good frames. It needs no transcription.

A few frames are read thoroughly. If our network alone then reads them alike, it reads the rest, and
serves on the line. If not, the model keeps the pretrained networks for what it cannot match.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.pose import wrapped
from aoi.pipeline.tasks.codes.pattern import DOT_MARKS, stated_text
from aoi.pipeline.tasks.codes.reader.font import learn_font
from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET
from aoi.pipeline.tasks.codes.reader.layout import learn_layouts
from aoi.pipeline.tasks.codes.reader.networks import MATCHER, shipped_networks
from aoi.pipeline.tasks.codes.reader.own_print import GoodCode, learn_own_print
from aoi.pipeline.tasks.codes.reader.parsing import Parsed, parse
from aoi.pipeline.tasks.codes.reader.print_quality import Ink, measure_ink
from aoi.pipeline.tasks.codes.reader.reading import FURTHER_PRINT, CodeReader, Reading, scene_of
from aoi.pipeline.tasks.codes.reader.style import CodeStyle
from aoi.pipeline.tasks.codes.reader.surroundings import Spot, learn_surroundings
from aoi.pipeline.tasks.codes.reader.survey import survey

UNREADABLE = (
    "most good frames have no code that can be read; try `aoi read` on one and check tile.roi, "
    "or set train.read_text to false to judge the print alone"
)

# Set by hand.
_FEW, _MORE = 4, 16  # frames that are read thoroughly: at first, and if our network is not enough
_FREE_SPREAD = np.radians(50)  # of the good frames' angles, beyond which containers turn freely
_FURTHER_TILT = np.radians(25)  # that is allowed beyond what good frames have shown
_LEAST_REACH = 0.8  # of the code's length; the next container's code is further than that
_FURTHER_REACH = 1.5  # times the furthest that a good frame's code lay from the usual place
_RARE = 0.03  # share of the good frames that may be outliers
_NEARLY = 0.7  # share of a line's characters
_CONCEIVABLE = 1e-6  # probability by the vote; one of the networks then sees some likeness
_CLEAR = 0.7  # probability from which a character is vouched for

_Found = tuple[np.ndarray, Glyphs, list[list[int]]]  # a frame, and the rows of its code


def learn_style(
    frames: Sequence[np.ndarray], ink: str = "auto", texts: Sequence[str | None] = ()
) -> CodeStyle | None:
    """The style of the codes in good `frames`; None unless most of them can be read.

    `texts` has what is printed in each, where the user has said so.
    """
    known = {number: text for number, text in enumerate(texts) if text}
    for count in _FEW, _MORE:
        numbers = _spread(list(known), count)
        numbers += _spread([n for n in range(len(frames)) if n not in known], count - len(numbers))
        some = [frames[number] for number in numbers]
        if not (surveyed := survey(some, ink)):
            return None
        lettering, sightings = surveyed
        found = [
            (frames[number], _taught(s.glyphs, known.get(number)), s.glyphs.rows)
            for number, s in zip(numbers, sightings)
            if s and s.is_legible
        ]
        if count == _FEW and found and (quick := _quick_style(frames, lettering, found)):
            return quick
        if len(some) == len(frames):
            break
    if 2 * len(found) <= len(some):
        return None
    style = _draft(lettering, found := _with_usual_lines(found))
    return _finished(style.model_copy(update={"needs_recogniser": True}), found)


def _spread(numbers: list[int], count: int) -> list[int]:
    return [
        numbers[n] for n in np.linspace(0, len(numbers) - 1, min(count, len(numbers)), dtype=int)
    ]


def _taught(glyphs: Glyphs, text: str | None) -> Glyphs:
    """`glyphs` with the classes of `text`, in each line that was read nearly so.

    A wrong text must teach nothing. So a character that is read beyond doubt keeps its class if
    the text confirms that class at another place.
    """
    try:
        lines = stated_text(text) if text else ()
    except InputError:  # `predict` names the frame that has such a text
        lines = ()
    classes, read, taught = glyphs.classes.copy(), glyphs.classes.argmax(1), dict[int, int]()
    for row, places in zip(glyphs.rows, lines):
        names = [place.name.replace("O", "0") for place in places if place.name not in DOT_MARKS]
        labels = [ALPHABET.find(name) for name in names]  # -1, the last class, for 年
        if len(labels) == len(row) and classes[row, labels].mean() > _NEARLY:
            taught |= dict(zip(row, labels))
    confirmed = {label for index, label in taught.items() if read[index] == label}
    for index, label in taught.items():
        if classes[index, label] > _CONCEIVABLE or read[index] not in confirmed:
            classes[index] = np.eye(classes.shape[1])[label]
    return replace(glyphs, classes=classes)


def _quick_style(
    frames: Sequence[np.ndarray], lettering: Lettering, thorough: list[_Found]
) -> CodeStyle | None:
    """The style by our network alone, if it reads most frames, and most `thorough` ones alike."""
    draft = _draft(lettering, thorough := _with_usual_lines(thorough))
    anywhere = draft.model_copy(update={"tilt": np.pi, "reach": float(sum(frames[0].shape))})
    readers, found = [CodeReader(shipped_networks(), each) for each in (draft, anywhere)], []
    for frame in frames:
        readings = (reader.read(frame) for reader in readers)
        if parsed := next((each.parsed for each in readings if _is_example(each)), None):
            found.append((frame, parsed.glyphs, parsed.rows))
    if 2 * len(found) <= len(frames):
        return None
    style = _draft(lettering, found, draft.scale)
    rows = [
        (glyphs, row, layout.kinds)
        for _, glyphs, own in found
        for row, layouts in zip(own, style.lines)
        for layout in layouts
        if len(layout.kinds) == len(row)
    ]
    style = _finished(style.model_copy(update={"font": learn_font(rows)}), found)
    reader = CodeReader(shipped_networks(), style)
    alike = sum(_agrees(reader.read(f), parse(glyphs, draft.lines)) for f, glyphs, _ in thorough)
    return style if 2 * alike > len(thorough) else None


def _is_example(reading: Reading) -> bool:
    parsed = reading.parsed
    if not parsed or set(reading.objections) - {FURTHER_PRINT} or not all(parsed.rows):
        return False
    return parsed.legible >= 0.75 * sum(map(len, parsed.rows))


def _agrees(quick: Reading, thorough: Parsed) -> bool:
    """Whether the quick reading is clear, and has every character of which the other is sure."""
    if not quick.parsed or not quick.is_good:
        return False
    ours, theirs = quick.parsed.characters, thorough.characters
    return len(ours) == len(theirs) and all(
        own.probability > _CLEAR
        and (_plain(own.text) == _plain(other.text) or other.probability < _CLEAR)
        for own, other in zip(ours, theirs)
    )


def _plain(text: str) -> str:
    return text.upper().replace("O", "0")


def _with_usual_lines(found: list[_Found]) -> list[_Found]:
    lines = Counter(len(rows) for _, _, rows in found).most_common(1)[0][0]
    return [each for each in found if len(each[2]) == lines]


def _draft(
    lettering: Lettering, found: list[_Found], scale: tuple[float, float] | None = None
) -> CodeStyle:
    """The place, the angle, the layout and the ink."""
    codes = [glyphs.outline(rows) for _, glyphs, rows in found]
    angle = float(np.angle(np.exp(1j * np.array([code.angle for code in codes])).sum()))
    tilt = _nearly_all([abs(wrapped(code.angle - angle)) for code in codes])
    home = np.median([code.centre for code in codes], 0)
    wander = _nearly_all([float(np.linalg.norm(code.centre - home)) for code in codes])
    width, height = np.median([code.size for code in codes], 0).round(1).tolist()
    return CodeStyle(
        lettering=replace(lettering, size=(width, height)),
        scale=scale or found[0][1].scale.tolist(),
        angle=angle,
        tilt=np.pi if 2 * tilt > _FREE_SPREAD else tilt + _FURTHER_TILT,
        home=home.tolist(),
        reach=max(_LEAST_REACH * max(width, height), _FURTHER_REACH * wander),
        lines=[
            learn_layouts([(glyphs, rows[line]) for _, glyphs, rows in found])
            for line in range(len(found[0][2]))
        ],
        ink=Ink(*np.median([measure_ink(glyphs, rows) for _, glyphs, rows in found], 0).tolist()),
    )


def _finished(style: CodeStyle, found: list[_Found]) -> CodeStyle:
    """`style` with the line's own print, and with what surrounds its codes."""
    reader, examples, spots = CodeReader(shipped_networks(), style), [], list[Spot]()
    for frame, glyphs, rows in found:
        parsed = reader.parse(glyphs)
        texts = [c.text * (c.is_legible and c.probability > 0.5) for c in parsed.characters]
        examples.append(GoodCode(glyphs, list(zip(parsed.rows, parsed.layouts)), texts))
        spots += reader.spots_around(scene_of(frame, style), glyphs.outline(rows))
    own_print = learn_own_print(
        shipped_networks()[MATCHER], examples, by_place=style.needs_recogniser
    )
    return style.model_copy(
        update={"own_print": own_print, "surroundings": learn_surroundings(spots)}
    )


def _nearly_all(values: Sequence[float]) -> float:
    return float(np.quantile(values, 1 - _RARE, method="higher"))
