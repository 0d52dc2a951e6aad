"""Turns fonts into points of ink: the dots of a matrix, centre lines, or filled outlines."""

import gzip
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PcfFontFile
from skimage.morphology import skeletonize

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET
from aoi.pipeline.tasks.codes.reader.training.dot_fonts import SHAPES

# docs/codes.md names the Debian packages that hold these. The simulated lines use none of them.
_BITMAP_FONTS = """
    5x7-ISO8859-1 5x8-ISO8859-1 6x9-ISO8859-1 6x10-ISO8859-1 6x12-ISO8859-1 6x13-ISO8859-1
    6x13B-ISO8859-1 7x13-ISO8859-1 7x13B-ISO8859-1 7x14-ISO8859-1 8x13-ISO8859-1 8x13B-ISO8859-1
    9x15-ISO8859-1 9x15B-ISO8859-1 10x20-ISO8859-1 clR5x8 clR6x8 clR6x10 clR7x8 clR7x10 clR8x8
    clR6x13 clR7x12 clB6x10 clB8x10
"""
_OUTLINE_FONTS = """
    OCRA.ttf OCRB.otf routed-gothic.ttf routed-gothic-narrow.ttf OSP-DIN.ttf DejaVuSans.ttf
    DejaVuSansMono.ttf Roboto-Light.ttf RobotoCondensed-Regular.ttf Quicksand-Regular.ttf
    Comfortaa-Regular.ttf Play-Regular.ttf B612-Regular.otf B612Mono-Regular.otf Inconsolata.otf
    JetBrainsMono-Light.ttf LeagueMono-Light.otf mononoki-Regular.ttf agave-r-autohinted.ttf
    3270-Regular.ttf Oxygen-Sans.ttf DotGothic16-Regular.ttf Hermit-light.otf
"""
_SOLID_FONTS = """
    LiberationSans-Regular.ttf LiberationSans-Bold.ttf LiberationSansNarrow-Regular.ttf
    LiberationSansNarrow-Bold.ttf LiberationSerif-Regular.ttf LiberationSerif-Bold.ttf
    LiberationMono-Bold.ttf DejaVuSans-Bold.ttf DejaVuSansMono-Bold.ttf DejaVuSerif.ttf
    Roboto-Regular.ttf Roboto-Bold.ttf RobotoCondensed-Bold.ttf OpenSans-Semibold.ttf OCRB.otf
    OpenSans-CondBold.ttf Play-Bold.ttf B612-Bold.otf OSP-DIN.ttf
"""
_CHARACTERS = ALPHABET + "O"
_OUTLINE_SIZE = 56  # px at which strokes are thinned to their centre lines
_SOLID_SIZE = 44  # px at which outlines are filled with points
_MATRIX_ROWS = 9, 12, 16  # of the dot matrices that are derived from each outline font
_MIXED_FONTS = 200  # drawn from SHAPES


@dataclass(frozen=True)
class Font:
    """For each character its (n, 2) points as x and y, from the middle of its cell.

    A capital is 1 high, and a digit is 1 wide. `rows` is the height of a capital in dots, or 0 for
    a font of strokes.
    """

    glyphs: Mapping[str, np.ndarray]
    rows: int
    is_solid: bool = False  # whether the points fill each stroke


def load_families(folder: Path, rng: np.random.Generator) -> list[list[Font]]:
    """5 x 7 matrices, bitmap fonts, strokes, matrices derived from strokes, and solid type."""
    paths = {path.name: path for path in folder.rglob("*")}
    bitmaps, outlines = [f"{n}.pcf.gz" for n in _BITMAP_FONTS.split()], _OUTLINE_FONTS.split()
    solids = _SOLID_FONTS.split()
    if lacking := [name for name in bitmaps + outlines + solids if name not in paths]:
        raise InputError(f"{folder} lacks the fonts {', '.join(lacking)}")
    stroked = [_outline_font(paths[name], is_solid=False) for name in outlines]
    return [
        [_mixed(rng) for _ in range(_MIXED_FONTS)],
        [_scaled(dict(_bitmaps(paths[name])), dotted=True) for name in bitmaps],
        stroked,
        [_on_matrix(font, rows) for font in stroked for rows in _MATRIX_ROWS],
        [_outline_font(paths[name], is_solid=True) for name in solids],
    ]


def _points(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask)[:, ::-1].astype(np.float32)


def _mixed(rng: np.random.Generator) -> Font:
    glyphs = {}
    for character, shapes in SHAPES.items():
        rows = np.frombuffer(bytes.fromhex(rng.choice(shapes.split())), np.uint8)
        points = _points(np.unpackbits(rows).reshape(7, 8))
        glyphs[character] = (points - ((points[:, 0].min() + points[:, 0].max()) / 2, 3)) / (4, 6)
    return Font(glyphs, 7)


def _bitmaps(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    font = PcfFontFile.PcfFontFile(io.BytesIO(gzip.decompress(path.read_bytes())))
    for character in _CHARACTERS:
        if glyph := font.glyph[ord(character)]:
            yield character, _points(np.array(glyph[3])) + glyph[1][:2]


def _outline_font(path: Path, *, is_solid: bool) -> Font:
    font, glyphs = ImageFont.truetype(path, _SOLID_SIZE if is_solid else _OUTLINE_SIZE), {}
    for character in _CHARACTERS:
        picture = Image.new("L", (2 * _OUTLINE_SIZE,) * 2)
        ImageDraw.Draw(picture).text((10, 10), character, 255, font)
        tones = np.array(picture)
        glyphs[character] = _points(skeletonize(tones > 100) | (is_solid & (tones > 230)))
    return replace(_scaled(glyphs, dotted=False), is_solid=is_solid)


def _scaled(glyphs: Mapping[str, np.ndarray], *, dotted: bool) -> Font:
    top, bottom = glyphs["E"][:, 1].min(), glyphs["E"][:, 1].max()
    unit = np.ptp(glyphs["8"][:, 0]), bottom - top
    scaled = {
        character: (points - ((points[:, 0].min() + points[:, 0].max()) / 2, (top + bottom) / 2))
        / unit
        for character, points in glyphs.items()
        if len(points)
    }
    return Font(scaled, int(bottom - top) + 1 if dotted else 0)


def _on_matrix(font: Font, rows: int) -> Font:
    steps = np.array([round(0.65 * rows), rows - 1])
    glyphs = {
        character: np.unique(((points + 0.5) * steps).round(), axis=0) / steps - 0.5
        for character, points in font.glyphs.items()
    }
    return Font(glyphs, rows)
