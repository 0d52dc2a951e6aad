"""Finds and reads the code in one frame of a known line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from aoi.pipeline.inference.runner import Session
from aoi.pipeline.tasks.codes.locator.lettering import region_around
from aoi.pipeline.tasks.codes.locator.pose import StrokeMap, wrapped
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.font import FontAdapter
from aoi.pipeline.tasks.codes.reader.glyphs import find_glyphs
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PITCH
from aoi.pipeline.tasks.codes.reader.layout import text_of
from aoi.pipeline.tasks.codes.reader.parsing import Parsed, parse
from aoi.pipeline.tasks.codes.reader.print_quality import FAINT, measure_ink, name_flaw
from aoi.pipeline.tasks.codes.reader.style import CodeStyle

NO_CODE = "no code"

# Set by hand.
_MARGIN = np.array([3.6 * PITCH, 1.1 * HEIGHT])  # px that the reader's window adds to the code
_CLEARANCE = 1.4 * PITCH  # px from a row's end to the window's, to see a character too many
_ANGLE_STEP = np.radians(3)
_PLACES = 2  # that are tried in a frame
_RIVAL_DENSITY = 0.4  # of the first one's, for the second to be tried
_FAINTEST = 0.45  # of the usual depth of ink; the grain of a blank container is far below it
_BLANK = 0.17  # of that depth, below which what looks like print is grain
_SOME, _MOST = 0.25, 0.7  # shares of a code's characters
_STRETCHES = (1.08, 1.04), (0.92, 0.96), (0.96, 1.08)  # of the scale, along and down
_BOOSTED_STRETCHES = (1, 1), (0.9, 0.94), (0.95, 1.04)
_OTHER_WAYS = (1, np.pi), (-1, 0), (-1, np.pi), (1, np.pi / 2), (1, -np.pi / 2)  # hand and turn
_INSIDE = 0.35 * np.array([[-PITCH, -HEIGHT], [PITCH, -HEIGHT], [-PITCH, HEIGHT], [PITCH, HEIGHT]])


@dataclass(frozen=True)
class Reading:
    """What was read in one frame. `parsed` is None if there is no code.

    `objections` are to the code as a whole, and no expected text can lift them.
    """

    parsed: Parsed | None
    objections: tuple[str, ...] = ()

    @property
    def text(self) -> list[str]:
        """The lines, with ? for an illegible character."""
        return [text_of(line) for line in self.parsed.lines] if self.parsed else []

    @property
    def code(self) -> Code | None:
        """The outline of the characters."""
        return self.parsed.glyphs.outline(self.parsed.filled) if self.parsed else None

    @property
    def is_good(self) -> bool:
        """Whether the code is whole, legible and well placed."""
        return bool(self.parsed and self.parsed.is_whole and not self.objections)


def poses(region: np.ndarray, style: CodeStyle) -> Iterator[Code]:
    """Where the strokes say that the code may be, near its usual place. The best is first."""
    lettering = style.lettering
    size, shrink = np.array(lettering.size), lettering.shrink
    usual = Code(np.array(style.home), size, style.angle)
    extent = np.full(2, size.mean()) if style.turns_freely else usual.box[2:] - usual.box[:2]
    left, top, width, height = region_around(usual.centre, style.room, region.shape)
    strokes = StrokeMap(lettering.normalised(region[top : top + height, left : left + width]))
    steps = int(min(style.tilt, np.pi / 2) / _ANGLE_STEP)
    angles, least = style.angle + _ANGLE_STEP * np.arange(-steps, steps + 1), 0.0
    for centre, density in islice(strokes.places(tuple(extent / shrink)), _PLACES):
        if density < least:
            break
        least = _RIVAL_DENSITY * density
        angle = strokes.angle_at(centre, 0.55 * size.max() / shrink, angles)
        yield Code(centre * shrink + (left, top), size, angle)


class CodeReader:
    """Reads the codes of one line. Threads may share it."""

    def __init__(self, network: Session, style: CodeStyle) -> None:
        self._network, self._style, self._scale = network, style, np.array(style.scale)
        font = FontAdapter(style.font) if style.font else None
        self._parse = partial(parse, layouts=style.lines, font=font)
        self._length = sum(len(layouts[0].kinds) for layouts in style.lines)
        longest = max(np.ptp(layout.places) + PITCH for own in style.lines for layout in own)
        size = np.maximum(style.lettering.size, (longest * self._scale[0], 0))
        self._window = size + _MARGIN * self._scale

    def read(
        self, region: np.ndarray, is_ruined: Callable[[Code], bool] = lambda pose: False
    ) -> Reading:
        """Read the region of interest. A code that is in doubt is looked at again.

        That is spared where `is_ruined` says that the print at a pose is plainly defective.
        """
        lettering, style = self._style.lettering, self._style
        grey, found = lettering.prepared(region), []
        for pose in poses(region, style):
            looks: list[Parsed] = []
            for turn in (0, np.pi) if style.turns_freely else (0,):
                looks.append(self._look(grey, replace(pose, angle=pose.angle + turn)))
                if looks[-1].is_sure and _has_room(looks[-1]):
                    return self._placed(looks[-1], region)
            parsed = max(looks, key=_merit)
            if self._share(parsed) > _MOST and is_ruined(parsed.glyphs.pose):
                return Reading(parsed)
            found.append(self._closely(grey, parsed))
            if found[-1].legible >= self._length - 1:
                return self._placed(found[-1], region)
        return self._diagnosed(grey, max(found, key=_merit), region)

    def flaw(self, reading: Reading) -> str | None:
        """What is plainly wrong with the ink, in words."""
        # With a line missing, the ink cannot be compared with that of whole codes.
        if not (parsed := reading.parsed) or not all(parsed.rows):
            return None
        flaw = name_flaw(measure_ink(parsed.glyphs, parsed.filled), self._style.ink)
        # Nor can its spread, if all that is amiss is the number of characters.
        return None if parsed.misfits and not parsed.illegible and flaw != FAINT else flaw

    def _look(
        self,
        grey: np.ndarray,
        pose: Code,
        stretch: tuple[float, float] = (1, 1),
        *,
        boosted: bool = False,
    ) -> Parsed:
        window = replace(pose, size=self._window)
        glyphs = find_glyphs(
            self._network,
            grey,
            window,
            self._scale * stretch,
            _FAINTEST * self._style.ink.depth,
            boosted=boosted,
        )
        return self._parse(glyphs)

    def _share(self, parsed: Parsed) -> float:
        """Of a code's characters, how many were found, legible or not."""
        return sum(map(len, parsed.rows)) / self._length

    def _closely(self, grey: np.ndarray, parsed: Parsed) -> Parsed:
        """Look again, centred on the characters, and pool the answers at several scales."""
        if parsed.legible < _SOME * self._length:
            return parsed
        looks = [parsed, self._look(grey, parsed.glyphs.outline(parsed.filled))]
        both = self._parse(looks[1].glyphs.pooled([parsed.glyphs]))
        if both.is_sure and _has_room(both):
            return both
        better = max(looks, key=_merit)
        if better is parsed and parsed.legible <= _MOST * self._length:
            return parsed
        pose = better.glyphs.outline(better.filled)
        looks += [self._look(grey, pose, stretch) for stretch in _STRETCHES]
        looks += [self._look(grey, pose, stretch, boosted=True) for stretch in _BOOSTED_STRETCHES]
        best = max(looks, key=lambda look: (_has_room(look), *_merit(look)))
        others = [look.glyphs for look in looks if look is not best]
        return self._parse(best.glyphs.pooled(others))

    def _diagnosed(self, grey: np.ndarray, parsed: Parsed, region: np.ndarray) -> Reading:
        """Tell a code that is turned or mirrored from a damaged one, and from none."""
        is_blank = self._share(parsed) < _SOME and parsed.legible < 2
        if (
            is_blank
            or measure_ink(parsed.glyphs, parsed.filled).depth < _BLANK * self._style.ink.depth
        ):
            return Reading(None, (NO_CODE,))
        pose, best = parsed.glyphs.pose, parsed
        for hand, turn in _OTHER_WAYS:
            other = self._look(grey, replace(pose, angle=pose.angle + turn), (hand, 1))
            best = max(best, other, key=_merit)
            if best.is_whole:
                break
        if best.legible <= max(_MOST * self._length, parsed.legible + 1):
            return self._placed(parsed, region)
        if best.glyphs.scale[0] < 0:
            return Reading(best, ("the code is mirrored",))
        return self._placed(self._closely(grey, best), region)

    def _placed(self, parsed: Parsed, region: np.ndarray) -> Reading:
        """The reading, with any objection to the code's angle or place."""
        style, glyphs, objections = self._style, parsed.glyphs, []
        rows = parsed.filled
        if parsed.legible < _SOME * self._length:
            return Reading(parsed, ("the code is illegible",))
        code = glyphs.outline(rows)
        if (turn := abs(wrapped(code.angle - style.angle))) > style.tilt:
            is_over = turn > np.pi - style.tilt
            words = "upside down" if is_over else f"turned by {np.degrees(turn):.0f} degrees"
            objections.append(f"the code is {words}")
        corners = glyphs.in_frame(glyphs.centres[np.concatenate(rows), None] + _INSIDE)
        if (corners < 0).any() or (corners > region.shape[::-1]).any():
            objections.append("the code is partly outside the region")
        elif np.linalg.norm(code.centre - style.home) > style.reach:
            return Reading(None, (f"{NO_CODE} at the usual place",))  # it may be the next one's
        if not objections and not parsed.illegible and not _has_room(parsed):
            objections.append("the code is longer than good codes are")
        return Reading(parsed, tuple(objections))


def _merit(parsed: Parsed) -> tuple[bool, int]:
    return parsed.is_whole, parsed.legible


def _has_room(parsed: Parsed) -> bool:
    """Whether the window reaches beyond the ends of the lines, to show that nothing follows."""
    ends = [abs(line[end].x) for line in parsed.lines if line for end in (0, -1)]
    return max(ends, default=0) < parsed.glyphs.ink.shape[1] / 2 - _CLEARANCE
