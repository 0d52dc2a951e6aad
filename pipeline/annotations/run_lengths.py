"""Finds the box around a run-length encoded mask. The mask's pixels are never unpacked."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from aoi.pipeline.annotations.shapes import Shape
from aoi.pipeline.system.errors import InputError

_Run = tuple[int, int]  # the number of its first pixel, and that of the pixel after its last
_MOST_BITS = 40  # in one of COCO's compressed counts
_CHANNELS = 4  # Label Studio encodes RGBA, and the mask is in the last channel


def coco_mask_box(label: str, counts: str | Sequence[int], height: int, width: int) -> Shape:
    """The box around a COCO mask, whose runs go down the columns and begin with the background."""
    lengths = _decompress(counts) if isinstance(counts, str) else [int(n) for n in counts]
    if sum(lengths) != height * width or min(lengths, default=0) < 0:
        raise InputError(f"is a mask whose runs do not fill {width} x {height} px")
    ends = list(accumulate(lengths))
    top, left, bottom, right = _extent(zip(ends[::2], ends[1::2]), height)
    return Shape(label, left, top, right, bottom)


def brush_box(label: str, encoded: Sequence[int], width: int) -> Shape:
    """The box around a Label Studio brush mask, which is given as a list of bytes."""
    return Shape(label, *_extent(_brush_runs(bytes(list(encoded))), width))


def _extent(runs: Iterable[_Run], row_length: int) -> tuple[int, int, int, int]:
    """The x1, y1, x2 and y2 around runs of pixels that are numbered row by row."""
    xs: list[int] = []
    ys: list[int] = []
    for start, stop in runs:
        if stop > start:
            (top, left), (bottom, right) = divmod(start, row_length), divmod(stop - 1, row_length)
            xs += (left, right) if top == bottom else (0, row_length - 1)
            ys += top, bottom
    if not xs:
        raise InputError("is an empty mask")
    return min(xs), min(ys), max(xs) + 1, max(ys) + 1


def _decompress(text: str) -> list[int]:
    """Decode pycocotools' text: five bits to a character, and differences from the run before."""
    lengths: list[int] = []
    value = bits = 0
    for character in text:
        code = ord(character) - 48
        value, bits = value | (code & 0x1F) << bits, bits + 5
        if bits > _MOST_BITS:
            raise InputError("is a mask with an impossibly long run")
        if not code & 0x20:  # the last character of this number, which also holds its sign
            value -= 1 << bits if code & 0x10 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = bits = 0
    return lengths


def _brush_runs(data: bytes) -> Iterator[_Run]:
    """Decode Label Studio's bit stream, whose blocks repeat one value or list several."""
    position = 0

    def read(bits: int) -> int:
        nonlocal position
        first, position = position // 8, position + bits
        if position > 8 * len(data):
            raise InputError("is a brush mask that ends too early")
        word = int.from_bytes(data[first : (position + 7) // 8])
        return word >> (-position % 8) & ((1 << bits) - 1)

    total, value_bits = read(32), read(5) + 1
    length_bits = [read(4) + 1 for _ in range(4)]
    done = 0
    while done < total:
        repeats, length = read(1), read(length_bits[read(2)]) + 1
        step = length if repeats else 1
        for start in range(done, done + length, step):
            if read(value_bits):
                yield start // _CHANNELS, (start + step) // _CHANNELS
        done += length
