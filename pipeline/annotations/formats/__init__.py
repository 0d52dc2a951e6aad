"""One module per label format. To add one, write its module and list it here.

A module has `SUFFIXES`, `recognises(document)` and `read(document)`. One that can be exported also
has `IMAGE_FOLDER` and `write(pictures, classes)`, which yields each file's path and text.
"""

from types import ModuleType

from aoi.pipeline.annotations.formats import (
    coco,
    cvat,
    deeppcb,
    label_studio,
    labelme,
    plain_csv,
    voc,
    yolo,
)

# Where two share a suffix, the first that recognises a file reads it.
FORMATS: dict[str, ModuleType] = {
    "yolo": yolo,
    "deeppcb": deeppcb,
    "voc": voc,
    "cvat": cvat,
    "coco": coco,
    "labelme": labelme,
    "label-studio": label_studio,
    "csv": plain_csv,
}
