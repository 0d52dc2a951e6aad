"""A good board's pick-and-place file may lie beside its photo, under the photo's name."""

from pathlib import Path

PLACEMENT_ENDS = ".pos", "-pos.csv", ".pos.csv", ".pos.txt"


def placement_beside(photo: Path) -> Path | None:
    """For good.jpg, the first that exists of good.pos, good-pos.csv and so on."""
    return next(
        filter(Path.is_file, (photo.parent / (photo.stem + e) for e in PLACEMENT_ENDS)), None
    )
