"""Finds a scan's template among several: by the rules of a raw folder, or else by its look."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from aoi.pipeline.catalog.cad_package import is_cad
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.catalog.manifest import read_manifests
from aoi.pipeline.images.raster import ImageSource, read_raster
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted, raise_errors
from aoi.pipeline.tasks.defects.cad.design import read_design
from aoi.pipeline.tasks.defects.cad.fitting import match_layer
from aoi.pipeline.tasks.defects.cad.templates import check_scan_size
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.registration.keypoints import (
    MIN_INLIERS,
    Keypoints,
    find_keypoints,
    match_keypoints,
)
from aoi.pipeline.tasks.defects.registration.template_ranking import clear_best, edge_agreement
from aoi.pipeline.tasks.defects.templates.names import TemplateNames
from aoi.pipeline.tasks.defects.templates.working import WorkingTemplate

_RELIST_AFTER = 5  # seconds, so that a watcher notices a new template in a subfolder
_CACHED_KEYPOINTS = 256  # templates, at under 1 MB each
# Designs on one grid can register to each other. Set by hand, between such pairs and real photos.
_MIN_AGREEMENT = 0.65  # share of the template's edges that the scan has
_ADVICE = "start its name with its template's, or give only that one"


@dataclass(frozen=True)
class _Library:
    """The templates in one folder. `names` has their paths from the folder's parent on."""

    folder: Path
    templates: list[Path]
    names: TemplateNames
    stated: dict[str, str]  # by its manifests
    all_are_templates: bool

    def named_for(self, scan: Path) -> Path | None:
        """The template that a manifest or a name gives to the scan, if there is one."""
        scan, folder = Path(os.path.abspath(scan)), Path(os.path.abspath(self.folder))
        if not scan.is_relative_to(folder):
            name = self.names.by_design(f"{scan.parent.name}/{scan.name}")
        elif self.all_are_templates:  # it would match itself, whatever its faults
            raise InputError(f"lies among the templates; move those into {self.folder}/templates")
        elif (within := scan.relative_to(folder).as_posix()) in self.stated:
            return self.folder / self.stated[within]
        else:
            name = self.names.template_of(f"{folder.name}/{within}")
        return self.folder / name.partition("/")[2] if name else None


def choose_template(scan: ImageSource, given: Sequence[Path], name: str | None = None) -> Path:
    """Pick the template of `scan` from files and folders of templates.

    `name` stands for the scan's path. Raises InputError if none fits the scan, or several do.
    """
    libraries = [_library(path) for path in given if path.is_dir()]
    singles = [path for path in given if not path.is_dir()]
    candidates = _distinct([*singles, *(path for each in libraries for path in each.templates)])
    if not isinstance(called := name or scan, np.ndarray):
        named = [library.named_for(Path(called)) for library in libraries]
        named += _named_among(singles, Path(called))
        candidates = _distinct([path for path in named if path]) or candidates
    return candidates[0] if len(candidates) == 1 else _by_content(scan, candidates)


def check_templates(given: Sequence[Path]) -> None:
    """Raise InputError if a folder holds no template, or one of several templates is missing."""
    for path in given:
        if path.is_dir() and not _library(path).templates:
            raise InputError(f"{path} holds no template: no image, Gerber copper layer or zip")
        if not path.exists():
            raise InputError(f"the template {path} does not exist")


def _distinct(paths: Sequence[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())


def _named_among(templates: Sequence[Path], scan: Path) -> list[Path]:
    names = [f"templates/{path.name}" for path in templates]
    found = TemplateNames(set(names)).by_design(f"{scan.parent.name}/{scan.name}")
    return [path for path, name in zip(templates, names) if name == found]


def _library(folder: Path) -> _Library:
    version = os.getcwd(), folder.stat().st_mtime_ns, time.monotonic() // _RELIST_AFTER
    return _read_library(folder, version)


@lru_cache(16)
def _read_library(folder: Path, _version: object) -> _Library:
    listing = list_folder(folder)
    rows, findings = read_manifests(listing, ImageFinder(listing.images), IngestParams())
    raise_errors([each for each in findings if "template" in each.cause], folder)
    stated = {image: row.template for image, row in rows.items() if row.template}
    top = Path(os.path.abspath(folder)).name
    names = TemplateNames.of_listing(listing, within=top)
    images = [name.partition("/")[2] for name in sorted(names.images)]
    # If no image is named as a template, all are. But beside Gerber files they are mere photos.
    takes_all = not (images or stated or listing.cad.layers)
    if takes_all:
        names = TemplateNames.of_listing(listing, within=top, all_are_templates=True)
        images = listing.images
    templates = dict.fromkeys([*images, *listing.cad.designs, *stated.values()])
    return _Library(folder, [folder / path for path in templates], names, stated, takes_all)


def _by_content(scan: ImageSource, candidates: Sequence[Path]) -> Path:
    """Register the scan to each template that shares keypoints with it, or failing that, to all."""
    check_scan_size(scan, candidates)
    keypoints = find_keypoints(read_raster(scan))
    likely = [path for path in candidates if _inliers(keypoints, path) >= MIN_INLIERS]
    for group in (likely, [path for path in candidates if path not in likely]):
        fitting = {}
        for path in group:
            with suppress(InputError):
                aligned = WorkingTemplate.read(path, scan, ScanTiling()).align(scan)
                fitting[str(path)] = edge_agreement(aligned)
        if max(fitting.values(), default=0) >= _MIN_AGREEMENT:
            return Path(clear_best(fitting, "templates", _ADVICE))
    raise InputError(f"matches none of the {counted(len(candidates), 'template')}")


def _inliers(scan: Keypoints, template: Path) -> int:
    """An unreadable template is an error, since it may be the one that the scan needs."""
    try:
        if is_cad(template):
            return max(match_layer(scan, layer)[0] for layer in read_design(template))
        both_polarities = _keypoints_of(template.absolute(), tuple(files.stamp(template)))
    except (InputError, OSError) as error:
        raise InputError(f"the template {template} {error}") from None
    return max(match_keypoints(scan, keypoints).inliers for keypoints in both_polarities)


@lru_cache(_CACHED_KEYPOINTS)
def _keypoints_of(template: Path, _stamp: object) -> list[Keypoints]:
    raster = read_raster(template)
    return [find_keypoints(raster, inverted=inverted) for inverted in (False, True)]
