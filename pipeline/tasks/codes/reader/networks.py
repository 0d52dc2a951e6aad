"""The networks that read: our reader and matcher, and PP-OCRv6's detector and recogniser.

PP-OCRv6 is by the PaddlePaddle Authors, under Apache-2.0. Its ONNX files come with the package
rapidocr, of which nothing else is used. A model folder holds a copy of those that it needs.
"""

import unicodedata
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from aoi.pipeline.inference.runner import Sessions, open_session
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, NO_CHARACTER

# The names of the graphs.
READER, MATCHER, DETECTOR, RECOGNISER = "reader", "matcher", "detector", "recogniser"
BLANK, GAP = NO_CHARACTER + 1, NO_CHARACTER + 2  # the recogniser's classes beyond ours

_CREDIT = "PP-OCRv6 by the PaddlePaddle Authors, converted by RapidAI. Apache License 2.0."
_PRINTED_ALIKE = str.maketrans("O<[{>]};|–—", "0((())):I--")


def shipped_graphs(*, pretrained: bool) -> dict[str, bytes]:
    """The ONNX files by name: ours, and PP-OCRv6 too if `pretrained`."""
    ours = {
        name: Path(__file__).with_name(f"{name}.onnx").read_bytes() for name in (READER, MATCHER)
    }
    return ours | _pretrained_graphs() if pretrained else ours


def _pretrained_graphs() -> dict[str, bytes]:
    """The recogniser gains an output: the code point of each class."""
    import onnx

    if not (package := find_spec("rapidocr")) or not package.origin:
        raise ModuleNotFoundError(name="rapidocr")
    folder = Path(package.origin).with_name("models")
    detector, recogniser = (onnx.load(folder / f"PP-OCRv6_{n}_small.onnx") for n in ("det", "rec"))
    (listed,) = (entry.value for entry in recogniser.metadata_props if entry.key == "character")
    points = np.array([0, *map(ord, listed.replace("\n", "")), ord(" ")], np.int32)
    recogniser.graph.initializer.append(onnx.numpy_helper.from_array(points, "code_points"))
    recogniser.graph.output.append(
        onnx.helper.make_tensor_value_info("code_points", onnx.TensorProto.INT32, points.shape)
    )
    detector.doc_string, recogniser.doc_string = _CREDIT, f"{_CREDIT} aoi added code_points."
    return {
        DETECTOR: detector.SerializeToString(),
        RECOGNISER: recogniser.SerializeToString(),
    }


@cache
def shipped_networks() -> Sessions:
    """The `shipped_graphs`, ready to run."""
    return {name: open_session(graph) for name, graph in shipped_graphs(pretrained=True).items()}


def detect_text(networks: Sessions, grey: np.ndarray) -> np.ndarray:
    """The probability that each pixel is in the middle half of a line of text (DBNet).

    Both sides of the uint8 `grey` are multiples of 32.
    """
    return networks[DETECTOR](x=_as_input(grey))[0][0, 0]


def recognise(networks: Sessions, strip: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Read a uint8 strip that is 48 px high, in steps of 8 px (CTC).

    Returns each step's probabilities over our classes, BLANK and GAP, and its likeliest character.
    The letters of other scripts share the class NO_CHARACTER.
    """
    (steps,), points = networks[RECOGNISER](x=_as_input(strip))
    rows, columns = np.divmod(np.flatnonzero(steps > 1e-6), len(points))
    classes = np.zeros((len(steps), GAP + 1), np.float32)
    np.add.at(classes, (rows, _classes_of(points.tobytes())[columns]), steps[rows, columns])
    return classes, [chr(point) for point in points[steps.argmax(1)]]


def _as_input(grey: np.ndarray) -> np.ndarray:
    return np.tile(grey / np.float32(127.5) - 1, (1, 3, 1, 1))


@lru_cache(maxsize=2)
def _classes_of(code_points: bytes) -> np.ndarray:
    def class_of(character: str) -> int:
        plain = unicodedata.normalize("NFKD", character)[0].translate(_PRINTED_ALIKE)
        if plain in ALPHABET:
            return ALPHABET.index(plain)
        return NO_CHARACTER if plain.isalpha() else GAP if character == " " else BLANK

    return np.array([class_of(chr(point)) for point in np.frombuffer(code_points, np.int32)])
