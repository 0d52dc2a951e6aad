"""Automated optical inspection: from a production line's raw images to verdicts.

`load_model` gives a model that inspects images, and `open_dataset` a dataset's tables.
docs/python.md has examples. docs/curating.md has the functions that export and edit a dataset.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aoi.api.curating import (
        export_dataset,
        import_labels,
        leave_out,
        remove_dataset,
        rename_class,
    )
    from aoi.api.dataset import DatasetTables, open_dataset
    from aoi.api.model import Model, load_model
    from aoi.api.reading import CodeReading, read_code
    from aoi.pipeline.inference.result import Barcode, Detection, Result
    from aoi.pipeline.system.errors import InputError

__version__ = "0.3.0.dev0"
__all__ = [
    "Barcode",
    "CodeReading",
    "DatasetTables",
    "Detection",
    "InputError",
    "Model",
    "Result",
    "export_dataset",
    "import_labels",
    "leave_out",
    "load_model",
    "open_dataset",
    "read_code",
    "remove_dataset",
    "rename_class",
]

if not TYPE_CHECKING:
    # Each name is imported on first use, so that `import aoi` and `aoi --help` stay instant.
    _HOMES = {
        **dict.fromkeys(("DatasetTables", "open_dataset"), "aoi.api.dataset"),
        **dict.fromkeys(("Model", "load_model"), "aoi.api.model"),
        **dict.fromkeys(("CodeReading", "read_code"), "aoi.api.reading"),
        **dict.fromkeys(("Barcode", "Detection", "Result"), "aoi.pipeline.inference.result"),
        **dict.fromkeys(("export_dataset", "import_labels"), "aoi.api.curating"),
        **dict.fromkeys(("leave_out", "remove_dataset", "rename_class"), "aoi.api.curating"),
        "InputError": "aoi.pipeline.system.errors",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'aoi' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
