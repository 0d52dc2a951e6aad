"""All that a station is told at its start, by a settings file or by a command's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import time
from pathlib import Path

from aoi.pipeline.station.line_model import Product

TOKEN_VARIABLE = "AOI_TOKEN"
UNNAMED = ""  # the one camera and the one recipe of `aoi serve` and `aoi inspect --watch`


@dataclass(frozen=True)
class CameraSettings:
    """Where a camera's frames come from. Without `watch`, they come over HTTP."""

    watch: Path | None = None
    journal: Path | None = None
    file_name: str | None = None  # such as "{lot}_{serial}_*"


@dataclass(frozen=True)
class RecipeSettings:
    """One product: its number for the PLC, and the model's folder for each camera that it uses."""

    number: int
    cameras: Mapping[str, tuple[Path, Product]]


@dataclass(frozen=True)
class StationSettings:
    """The options of `aoi serve` explain those from `name` to `workers`, and give the defaults."""

    name: str | None
    host: str
    port: int
    plc: tuple[str, int] | None
    hold: float
    store: Path | None
    budget: int
    archive: Path | None
    sample: float
    allow_repeats: bool
    max_size: float = 0
    max_queue: int = 0  # 0 if the station takes no images over HTTP
    workers: int | None = None
    has_page: bool = True
    shifts: Sequence[time] = ()  # when each begins
    cameras: Mapping[str, CameraSettings] = field(default_factory=dict)
    recipes: Mapping[str, RecipeSettings] = field(default_factory=dict)
