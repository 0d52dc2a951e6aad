"""The model that a line is running. When its folder is replaced, the new model takes over."""

from collections.abc import Callable
from pathlib import Path

from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.line_model import LineModel
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError


class LiveModel:
    """`current` is the last model that `load` could read from `folder`, and that suits the line."""

    def __init__(
        self,
        folder: Path,
        load: Callable[[Path], LineModel],
        alarms: Alarms,
        drives_plc: bool = False,
    ) -> None:
        self._folder, self._loader, self._alarms = folder, load, alarms
        self._drives_plc = drives_plc
        self._tried = self._seen = self._stamps()
        self.current = self._load()

    def check(self) -> None:
        """Load the folder if it has changed, and has then stayed the same since the last check."""
        earlier, self._seen = self._seen, self._stamps()
        if self._seen != earlier or self._seen == self._tried:
            return
        self._tried, old = self._seen, self.current
        try:
            new = self._load()
            if new.task != old.task:
                raise InputError(f"{self._folder} now holds a model for {new.task}")
        except Exception as error:  # no folder, however damaged, may stop the line
            self._alarms.set("model", f"{old.name} stays live, because {error}")
            return
        self._alarms.set("model", None)
        if (new.name, new.baseline) != (old.name, old.baseline):
            self.current = new
            self._alarms.say(f"{new.name} is live, in place of {old.name}.")

    def _load(self) -> LineModel:
        model = self._loader(self._folder)
        if self._drives_plc and not model.can_pass:
            raise InputError(
                f"the model in {self._folder} only counts: it has nothing to compare with, so it "
                "passes no part, and the PLC would reject them all; leave out --plc"
            )
        return model

    def _stamps(self) -> dict[str, list[int]]:
        try:
            return {path.name: files.stamp(path) for path in self._folder.iterdir()}
        except OSError:
            return {}
