"""Notices a frozen camera, which sends its last picture again and again."""

from aoi.pipeline.inference.appearance import Appearance


class RepeatCounter:
    """Compares each frame with the one before it, starting from the file with `digest`.

    Sensor noise makes any two real frames differ. Files may differ in their headers alone, so
    pixels are compared too, where both frames were measured.
    """

    def __init__(self, name: str | None, digest: str | None) -> None:
        self.repeats = 0  # in a row, up to the latest frame
        self.is_same_file = False  # whether the latest also had the name of the one before it
        self.wants_pixels = False  # whether the next frame must be measured
        self._name, self._digest = name, digest
        self._pixels: str | None = None  # of the last frame that was measured
        self._was_measured = False

    def add(self, name: str | None, digest: str, appearance: Appearance | None) -> None:
        """Take in the next frame."""
        has_same_bytes = digest == self._digest
        has_same_pixels = appearance is not None and appearance.digest == self._pixels
        is_repeat = has_same_bytes or (has_same_pixels and self._was_measured)
        self.repeats = self.repeats + 1 if is_repeat else 0
        self.is_same_file = has_same_bytes and name == self._name
        self.wants_pixels = has_same_pixels and not has_same_bytes
        self._name, self._digest = name, digest
        self._was_measured = appearance is not None or (has_same_bytes and self._was_measured)
        self._pixels = appearance.digest if appearance else self._pixels
