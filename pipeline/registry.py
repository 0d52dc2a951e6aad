"""Every model: its task, its module, and the presets that it has beside `default` and `quick`.

A model's module has `train(job)`, which returns what the model folder is to hold, and a `Runner`,
which judges pixels with that. Only `train` may import torch.
"""

import importlib
from types import ModuleType
from typing import NamedTuple


class Model(NamedTuple):
    task: str
    module: str
    presets: tuple[str, ...] = ()
    is_network: bool = True  # and so has a use for train.steps and the like

    def load(self) -> ModuleType:
        return importlib.import_module(self.module)


MODELS = {
    "cascade": Model("defects", "aoi.pipeline.models.cascade", ("accurate",)),
    "gpp": Model("defects", "aoi.pipeline.models.paper", ("paper",)),
    "gpp-ungrouped": Model("defects", "aoi.pipeline.models.paper", ("paper",)),
    "ssd-fpn": Model("defects", "aoi.pipeline.models.paper", ("paper",)),
    "image-processing": Model("defects", "aoi.pipeline.models.image_processing", is_network=False),
    "spotter": Model("codes", "aoi.pipeline.models.spotter", ("transfer",)),
    "shufflenet": Model("codes", "aoi.pipeline.models.shufflenet", ("paper", "transfer")),
    "ink-count": Model("codes", "aoi.pipeline.models.ink_count", is_network=False),
    "pyramid": Model("components", "aoi.pipeline.models.pyramid"),
    "classical": Model("components", "aoi.pipeline.models.classical", is_network=False),
}
