"""Finds the Gerber files, folders and zips among the files of a raw folder."""

import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from aoi.pipeline.catalog import cad_package


@dataclass
class CadTemplates:
    """The CAD templates in a raw folder, as paths within it. The raw folder itself is "."."""

    designs: list[str] = field(default_factory=list)  # zips, and folders with copper layers
    layers: list[str] = field(default_factory=list)  # the copper layers in those folders
    mixed: list[str] = field(default_factory=list)  # the layers in folders of several designs
    files: set[str] = field(default_factory=set)  # every zip, layer and drill file of the designs

    def find(self, reference: str, source: str = "") -> str | None:
        """Resolve `reference` in the file `source` to a design or layer: by path, else by name."""
        reference, known = reference.strip().replace("\\", "/"), [*self.designs, *self.layers]
        for home in (posixpath.dirname(source), ""):
            if (path := posixpath.normpath(posixpath.join(home, reference))) in known:
                return path
        named = [path for path in known if posixpath.basename(path) == reference.rstrip("/")]
        return named[0] if len(named) == 1 else None


def find_cad(root: Path, paths: Iterable[str]) -> CadTemplates:
    """Look for CAD among `paths`, which lie in `root`. Only files named like CAD are opened."""
    found, folders = CadTemplates(), set()
    for path in paths:
        if path.lower().endswith(".zip") and cad_package.holds_gerber(root / path):
            found.designs.append(path)
            found.files.add(path)
        elif cad_package.is_gerber_name(path):
            folders.add(posixpath.dirname(path) or ".")
    for folder in sorted(folders):
        roles = {
            Path(os.path.relpath(file, root)).as_posix(): role
            for file, role in cad_package.roles_in(root / folder).items()
        }
        if layers := [path for path, role in roles.items() if role in cad_package.COPPER]:
            found.designs.append(folder)
            found.layers += layers
            found.mixed += layers if cad_package.has_several_designs(list(roles.values())) else []
            found.files |= roles.keys()
    return found
