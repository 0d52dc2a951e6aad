"""Finds and reads the code in one frame of a known line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.tasks.codes.locator.lettering import region_around
from aoi.pipeline.tasks.codes.locator.pose import StrokeMap, wrapped
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.font import FontAdapter
from aoi.pipeline.tasks.codes.reader.glyphs import MARGIN, Glyphs, find_glyphs
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PITCH
from aoi.pipeline.tasks.codes.reader.layout import text_of
from aoi.pipeline.tasks.codes.reader.networks import MATCHER, READER
from aoi.pipeline.tasks.codes.reader.own_print import Matcher
from aoi.pipeline.tasks.codes.reader.parsing import Parsed, parse
from aoi.pipeline.tasks.codes.reader.print_quality import FAINT, measure_ink, name_flaw
from aoi.pipeline.tasks.codes.reader.style import CodeStyle
from aoi.pipeline.tasks.codes.reader.surroundings import Scene, Spot, is_unexplained, spots_around
from aoi.pipeline.tasks.codes.reader.survey import sight
from aoi.pipeline.tasks.codes.reader.template_reading import by_templates

NO_CODE, FURTHER_PRINT = "no code", "there is further print beside the code"
_ILLEGIBLE = "the code is illegible"

# Set by hand.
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


def scene_of(region: np.ndarray, style: CodeStyle) -> Scene:
    """The region with dark ink, and its strokes wherever a code is within reach."""
    lettering = style.lettering
    left, top, width, height = region_around(np.array(style.home), style.room, region.shape)
    strokes = StrokeMap(lettering.normalised(region[top : top + height, left : left + width]))
    return Scene(lettering.prepared(region), strokes, np.array([left, top]), lettering.shrink)


def poses(scene: Scene, style: CodeStyle) -> Iterator[Code]:
    """Where the strokes say that the code may be, near its usual place. The best is first."""
    size, shrink, strokes = np.array(style.lettering.size), scene.shrink, scene.strokes
    usual = Code(np.array(style.home), size, style.angle)
    extent = np.full(2, size.mean()) if style.turns_freely else usual.box[2:] - usual.box[:2]
    steps = int(min(style.tilt, np.pi / 2) / _ANGLE_STEP)
    angles, least = style.angle + _ANGLE_STEP * np.arange(-steps, steps + 1), 0.0
    for centre, density in islice(strokes.places(tuple(extent / shrink)), _PLACES):
        if density < least:
            break
        least = _RIVAL_DENSITY * density
        angle = strokes.angle_at(centre, 0.55 * size.max() / shrink, angles)
        yield Code(centre * shrink + scene.corner, size, angle)


class CodeReader:
    """Reads the codes of one line. Threads may share it."""

    def __init__(self, networks: Sessions, style: CodeStyle) -> None:
        self._networks, self._style, self._scale = networks, style, np.array(style.scale)
        self._font = FontAdapter(style.font) if style.font else None
        self._matcher = Matcher(networks[MATCHER], style.own_print) if style.own_print else None
        self._least_depth = _FAINTEST * style.ink.depth
        self._length = sum(len(layouts[0].kinds) for layouts in style.lines)
        longest = max(np.ptp(layout.places) + PITCH for own in style.lines for layout in own)
        size = np.maximum(style.lettering.size, (longest * self._scale[0], 0))
        self._window = size + MARGIN * self._scale

    def read(
        self, region: np.ndarray, is_ruined: Callable[[Code], bool] = lambda pose: False
    ) -> Reading:
        """Read the region of interest. A code that is in doubt is looked at again.

        That is spared where `is_ruined` says that the print at a pose is plainly defective.
        """
        scene, style, found = scene_of(region, self._style), self._style, []
        if style.needs_recogniser and self._matcher:
            return self._read_with_recogniser(scene, self._matcher)
        for pose in poses(scene, style):
            looks: list[Parsed] = []
            for turn in (0, np.pi) if style.turns_freely else (0,):
                looks.append(self._look(scene.grey, replace(pose, angle=pose.angle + turn)))
                if looks[-1].is_sure and _has_room(looks[-1]):
                    return self._placed(looks[-1], scene)
            parsed = max(looks, key=_merit)
            if self._share(parsed) > _MOST and is_ruined(parsed.glyphs.pose):
                return Reading(parsed)
            found.append(self._closely(scene.grey, parsed))
            if found[-1].legible >= self._length - 1:
                return self._placed(found[-1], scene)
        return self._diagnosed(scene, max(found, key=_merit))

    def parse(self, glyphs: Glyphs) -> Parsed:
        """`glyphs` as a code of this line."""
        return parse(glyphs, self._style.lines, self._font, self._matcher)

    def spots_around(self, scene: Scene, code: Code) -> Iterator[Spot]:
        """The places beside `code` that are dense with strokes, and not known from good frames."""
        known = self._style.surroundings
        return spots_around(
            self._networks[READER], scene, code, self._scale, self._least_depth, known
        )

    def _read_with_recogniser(self, scene: Scene, matcher: Matcher) -> Reading:
        """By the line's own print if every character matches it closely, and else thoroughly."""
        style, looks = self._style, []
        for pose in poses(scene, style):
            for turn in (0, np.pi) if style.turns_freely else (0,):
                glyphs = self._find(scene.grey, replace(pose, angle=pose.angle + turn))
                looks.append(parse(glyphs, style.lines))
                if self._share(looks[-1]) > _SOME:
                    glyphs = self._find(scene.grey, glyphs.outline(looks[-1].filled))
                matched = by_templates(glyphs, [own[0] for own in style.lines], matcher)
                if matched and (parsed := self.parse(matched)).is_whole and _has_room(parsed):
                    return self._placed(parsed, scene)
        best = max(looks, key=_merit)
        if self._is_blank(best) and best.glyphs.depth <= self._least_depth:
            return Reading(None, (NO_CODE,))
        is_located = self._share(best) > _SOME
        pose, thorough = best.glyphs.outline(best.filled) if is_located else best.glyphs.pose, []
        angles = (
            (pose.angle, pose.angle + np.pi) if style.turns_freely else (style.angle, pose.angle)
        )
        for angle, around in zip(angles, (2 * MARGIN, 4 * MARGIN)):
            window = Code(pose.centre, np.array(style.lettering.size), angle)
            sighting = sight(self._networks, scene.grey, window, self._scale, around)
            if sighting and (rough := parse(sighting.glyphs, style.lines)).filled:
                rows = list(zip(rough.rows, rough.layouts))
                near, _ = matcher.recognised(sighting.glyphs, rows)
                thorough.append(self.parse(matcher.recognised(near, rows, 0.5)[0]))
                if thorough[-1].is_whole:
                    break
        parsed = max(thorough, key=_merit, default=best)
        if thorough and parsed.legible > _MOST * self._length:
            return self._placed(parsed, scene)
        reading = self._diagnosed(scene, parsed)
        # Our network is not trusted with this print, so it may explain a reject, but not lift one.
        return reading if reading.objections else replace(reading, objections=(_ILLEGIBLE,))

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
        return self.parse(self._find(grey, pose, stretch, boosted=boosted))

    def _find(
        self,
        grey: np.ndarray,
        pose: Code,
        stretch: tuple[float, float] = (1, 1),
        *,
        boosted: bool = False,
    ) -> Glyphs:
        window, scale = replace(pose, size=self._window), self._scale * stretch
        network = self._networks[READER]
        return find_glyphs(network, grey, window, scale, self._least_depth, boosted=boosted)

    def _is_blank(self, parsed: Parsed) -> bool:
        if self._share(parsed) < _SOME and parsed.legible < 2:
            return True
        return measure_ink(parsed.glyphs, parsed.filled).depth < _BLANK * self._style.ink.depth

    def _share(self, parsed: Parsed) -> float:
        """Of a code's characters, how many were found, legible or not."""
        return sum(map(len, parsed.rows)) / self._length

    def _closely(self, grey: np.ndarray, parsed: Parsed) -> Parsed:
        """Look again, centred on the characters, and pool the answers at several scales."""
        if parsed.legible < _SOME * self._length:
            return parsed
        looks = [parsed, self._look(grey, parsed.glyphs.outline(parsed.filled))]
        both = self.parse(looks[1].glyphs.pooled([parsed.glyphs]))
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
        return self.parse(best.glyphs.pooled(others))

    def _diagnosed(self, scene: Scene, parsed: Parsed) -> Reading:
        """Tell a code that is turned or mirrored from a damaged one, and from none."""
        if self._is_blank(parsed):
            return Reading(None, (NO_CODE,))
        pose, best = parsed.glyphs.pose, parsed
        for hand, turn in _OTHER_WAYS:
            other = self._look(scene.grey, replace(pose, angle=pose.angle + turn), (hand, 1))
            best = max(best, other, key=_merit)
            if best.is_whole:
                break
        if best.legible <= max(_MOST * self._length, parsed.legible + 1):
            return self._placed(parsed, scene)
        if best.glyphs.scale[0] < 0:
            return Reading(best, ("the code is mirrored",))
        return self._placed(self._closely(scene.grey, best), scene)

    def _placed(self, parsed: Parsed, scene: Scene) -> Reading:
        """The reading, with any objection to the code's angle, place or surroundings."""
        style, glyphs, objections = self._style, parsed.glyphs, []
        rows = parsed.filled
        if parsed.legible < _SOME * self._length:
            return Reading(parsed, (_ILLEGIBLE,))
        code = glyphs.outline(rows)
        if (turn := abs(wrapped(code.angle - style.angle))) > style.tilt:
            is_over = turn > np.pi - style.tilt
            words = "upside down" if is_over else f"turned by {np.degrees(turn):.0f} degrees"
            objections.append(f"the code is {words}")
        corners = glyphs.in_frame(glyphs.centres[np.concatenate(rows), None] + _INSIDE)
        if (corners < 0).any() or (corners > scene.grey.shape[::-1]).any():
            objections.append("the code is partly outside the region")
        elif np.linalg.norm(code.centre - style.home) > style.reach:
            return Reading(None, (f"{NO_CODE} at the usual place",))  # it may be the next one's
        if not objections and not parsed.illegible and not _has_room(parsed):
            objections.append("the code is longer than good codes are")
        if not objections and not parsed.illegible and self._has_further_print(parsed, scene, code):
            objections.append(FURTHER_PRINT)
        return Reading(parsed, tuple(objections))

    def _has_further_print(self, parsed: Parsed, scene: Scene, code: Code) -> bool:
        known = self._style.surroundings
        if parsed.has_strays and not (known and known.cells):
            return True
        return known is not None and any(
            is_unexplained(s, known) for s in self.spots_around(scene, code)
        )


def _merit(parsed: Parsed) -> tuple[bool, int]:
    return parsed.is_whole, parsed.legible


def _has_room(parsed: Parsed) -> bool:
    """Whether the window reaches beyond the ends of the lines, to show that nothing follows."""
    ends = [abs(line[end].x) for line in parsed.lines if line for end in (0, -1)]
    return max(ends, default=0) < parsed.glyphs.ink.shape[1] / 2 - _CLEARANCE
