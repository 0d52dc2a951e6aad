"""The fields and tags of the review's samples, as FiftyOne stores them in MongoDB."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Required, TypedDict

from bson import ObjectId

LABELS, PREDICTIONS, WEAK_PREDICTIONS = "ground_truth", "predictions", "weak_predictions"
PROPOSALS = "proposals"  # the boxes of corrections that are in conflict
OFFERS = (PREDICTIONS, WEAK_PREDICTIONS, PROPOSALS)  # the layers whose boxes can be accepted
# Each layer of boxes, with the attributes that its boxes have beyond FiftyOne's own.
LAYERS: dict[str, dict[str, type]] = {
    LABELS: {"box_id": str, "eval": str, "counted": bool, "change": str, "outcome": str},
    PREDICTIONS: {"eval": str, "counted": bool, "outcome": str},
    WEAK_PREDICTIONS: {"counted": bool, "outcome": str},
    PROPOSALS: {"who": str, "outcome": str},
}
# The other fields of a sample, apart from the manifest's columns. A list holds text.
FIELDS: dict[str, type] = {
    **dict.fromkeys(("image", "tile", "split", "group", "state", "verdict"), str),
    **dict.fromkeys(("method", "source", "loaded_as"), str),
    **dict.fromkeys(("quality", "label_doubt", "uncertainty"), float),
    **dict.fromkeys(("misses", "false_calls", "wrong_classes"), int),
    **dict.fromkeys(("findings", "change", "conflicts"), list),
    "date": datetime,
    "synthetic": bool,
}
# Extra fields of a task that reads text, declared like manifest columns. Only `text` is editable.
TEXT_COLUMNS = TEXT, READ_TEXT, REJECT_REASON = "text", "read_text", "reject_reason"
# The values of a box's `outcome`, which decides its colour.
LABEL, MISSED, WRONG_CLASS = "label", "missed", "wrong class"
CALL, FALSE_CALL, WEAK, DISPUTED = "prediction", "false call", "weak", "disputed"

CLEAN, DEFECTIVE, EXCLUDE, SETTLED, ACCEPT = "clean", "defective", "exclude", "settled", "accept"
SAMPLE_TAGS = (CLEAN, DEFECTIVE, EXCLUDE, SETTLED)  # the sample tags that become corrections
_SYNONYMS = {"good": CLEAN}


class DetectionDocument(TypedDict, total=False):
    """One box. `bounding_box` is x, y, width and height, as shares of the picture."""

    _id: Required[ObjectId]
    _cls: str
    attributes: dict[str, Any]
    tags: list[str]
    label: str
    bounding_box: list[float]
    confidence: float
    box_id: str
    eval: str
    counted: bool
    change: str
    outcome: str
    who: str


class LayerDocument(TypedDict):
    """All the boxes of one layer."""

    _cls: str
    detections: list[DetectionDocument]


# One tile or synthetic sample. Not a TypedDict, since the manifest and the annotator add fields.
SampleDocument = dict[str, Any]


def new_detection(label: str, bounding_box: Sequence[float]) -> DetectionDocument:
    """A box with a new id, as FiftyOne would store it."""
    return {
        "_id": ObjectId(),
        "_cls": "Detection",
        "attributes": {},
        "tags": [],
        "label": label,
        "bounding_box": list(bounding_box),
    }


def new_layer(detections: list[DetectionDocument]) -> LayerDocument:
    """A layer of these boxes, as FiftyOne would store it."""
    return {"_cls": "Detections", "detections": detections}


def detections_of(sample: SampleDocument, layer: str) -> list[DetectionDocument]:
    """The boxes of one layer; none if the layer has been cleared."""
    return (sample.get(layer) or {}).get("detections") or []


def meaning(tag: str) -> str:
    """The tag, normalised: stripped, in lower case, and with `good` replaced by `clean`."""
    plain = tag.strip().casefold()
    return _SYNONYMS.get(plain, plain)


def meanings(tags: Iterable[str] | None) -> list[str]:
    """The tags, each normalised by `meaning`, in their order."""
    return [meaning(tag) for tag in tags or ()]


def ineffective_tags(sample: SampleDocument) -> list[str]:
    """A phrase for each tag that causes no correction: a custom, misspelt or misplaced tag."""
    idle = [
        f"{tag!r} on a sample" for tag in meanings(sample.get("tags")) if tag not in SAMPLE_TAGS
    ]
    for layer in LAYERS:
        tags = (tag for box in detections_of(sample, layer) for tag in meanings(box.get("tags")))
        idle += [f"{tag!r} in {layer}" for tag in tags if tag != ACCEPT or layer not in OFFERS]
    return idle
