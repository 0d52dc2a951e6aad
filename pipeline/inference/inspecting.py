"""The plug-in `inspecting`: how a model meets an image that may be unlike those of its dataset."""

from typing import Literal, NamedTuple, Self

from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detector import Detector, Inspection
from aoi.pipeline.inference.from_files import inspect_image
from aoi.pipeline.inference.verdicts import Expected
from aoi.pipeline.scans.raster import ImageSource


class Stated(NamedTuple):
    """What the user says of the images to inspect. None is nothing said."""

    copper: Literal["auto", "dark", "bright"] | None = None
    scale: Literal["auto"] | float | None = None


NOTHING_STATED = Stated()


class Inspector:
    """The default: an image is prepared as the model's dataset was, and nothing can be stated."""

    def __init__(self, detector: Detector, stated: Stated) -> None:
        if stated != NOTHING_STATED:
            raise InputError("this model takes no template; leave out --copper and --scale")
        self.detector = detector

    def expecting(self, expected: Expected) -> Self:
        """The inspector for an image of which `expected` is known. Raises InputError if unfit."""
        if expected.text is not None:
            raise InputError("this model reads no text; leave out --expect")
        return self

    def inspect(self, image: ImageSource, template: ImageSource | None) -> Inspection:
        """An image that cannot be read or registered gets the verdict `error`."""
        return inspect_image(self.detector, image, template)


PLUGIN = Inspector
