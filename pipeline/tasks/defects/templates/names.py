"""Pairs scans with golden templates by their names, where no manifest does."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from posixpath import dirname
from typing import Self

from aoi.pipeline.catalog.finder import original_stem
from aoi.pipeline.catalog.listing import Listing, stem_of
from aoi.pipeline.schema import deeppcb

_TEMPLATE_FOLDERS = ("templates", "template", "golden", "goldens")
_TEMPLATE_NAMES = ("golden", "template")
_NUMBERED = re.compile(r"\d{8}-")  # a day or a part number, though it looks like an upload's
_CAD_NAMES = (*_TEMPLATE_FOLDERS, "gerber", "gerbers", "cad", "")  # these name no design


class TemplateNames:
    """The images that are named like templates, and the CAD designs.

    A scan takes the first of these that exists: X_temp for X_test; templates/D, if its path has D
    in it; an image named golden or template in its folder or above; the only one in templates/.
    CAD in templates/ counts as an image there does. Other CAD serves by the same rules, wherever it
    lies, the scans that are left. `cad` gives each design's path without its extension.
    """

    def __init__(
        self,
        images: Iterable[str],
        cad: Mapping[str, str] | None = None,
        *,
        all_are_templates: bool = False,
    ) -> None:
        self.images: set[str] = set()
        self._partners: dict[str, str] = {}
        self._renamed: dict[str, list[str]] = defaultdict(list)  # by the name before an export
        self._nearby: dict[str, str] = {}
        designs: dict[str, list[str]] = defaultdict(list)
        for image in images:
            stem = stem_of(image).casefold()
            folder, _, name = stem.rpartition("/")
            name = name if _NUMBERED.match(name) else original_stem(name)
            if deeppcb.is_template_stem(name):
                self._partners[stem] = image
                if not stem.endswith(f"/{name}") and stem != name:
                    self._renamed[name].append(image)
            elif all_are_templates or folder.rpartition("/")[2] in _TEMPLATE_FOLDERS:
                designs[name].append(image)
            elif name in _TEMPLATE_NAMES:
                self._nearby[folder] = image
            else:
                continue
            self.images.add(image)
        self._only = next(iter(designs.values())) if len(designs) == 1 else []
        self._cad = dict(cad or {})
        self._nearby_cad: dict[str, list[str]] = defaultdict(list)
        filed: dict[str, list[str]] = defaultdict(list)
        loose: dict[str, list[str]] = defaultdict(list)
        for path, stem in self._cad.items():
            *folders, name = stem.casefold().split("/")
            if name in _CAD_NAMES:
                self._nearby_cad["/".join(folders)].append(path)
                name = folders.pop() if folders else ""
            if name not in _CAD_NAMES:
                is_filed = bool(folders) and folders[-1] in _TEMPLATE_FOLDERS
                (filed if is_filed else loose)[name].append(path)
        self._designs, self._loose = _Designs(filed | designs), _Designs(loose)

    @classmethod
    def of_listing(
        cls, listing: Listing, *, within: str = "", all_are_templates: bool = False
    ) -> Self:
        """The templates of a raw folder. `within` is a folder to put before every path."""
        prefix = f"{within}/" if within else ""
        cad = {
            prefix + path: (prefix + _cad_stem(path, listing)).rstrip("/")
            for path in (*listing.cad.designs, *listing.cad.mixed)
        }
        images = (prefix + image for image in listing.images)
        return cls(images, cad, all_are_templates=all_are_templates)

    def by_design(self, image: str) -> str | None:
        """The template of the design with which the name of `image`, or of a folder, starts."""
        return self._designs.find(image) or self._loose.find(image)

    def template_of(self, image: str) -> str | None:
        """The template whose name fits the scan `image`, if there is one."""
        stem = stem_of(image).casefold()
        for scan in (stem, f"templates/{stem.rpartition('/')[2]}"):
            if (partner := deeppcb.template_stem(scan)) in self._partners:
                return self._partners[partner]
        # An export renames each file on its own, and may put a pair into two folders.
        original = original_stem(stem.rpartition("/")[2])
        renamed = self._renamed.get(deeppcb.template_stem(original) or "", [])
        beside = [path for path in renamed if dirname(path) == dirname(image)]
        if len(beside or renamed) == 1:
            return (beside or renamed)[0]
        if self._designs.names(image):
            return self._designs.find(image)
        above = [stem.rsplit("/", up)[0] for up in range(1, stem.count("/") + 1)] + [""]
        if nearby := next((self._nearby[f] for f in above if f in self._nearby), None):
            return nearby
        if self._only:
            return _nearest(image, self._only)
        closest = next((self._nearby_cad[f] for f in above if f in self._nearby_cad), [*self._cad])
        return self._loose.find(image) or (closest[0] if len(closest) == 1 else None)


class _Designs:
    """Templates by the name of their design, in lower case."""

    def __init__(self, templates: Mapping[str, list[str]]) -> None:
        self._templates = templates
        names = "|".join(map(re.escape, sorted(templates, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(rf"(?:^|/)({names})(?=[/_ .-]|$)")

    def names(self, image: str) -> str | None:
        """The design that the path of `image` names."""
        folder, _, name = stem_of(image).casefold().rpartition("/")
        match = self._pattern.search(f"{folder}/{original_stem(name)}")
        return match[1] if match else None

    def find(self, image: str) -> str | None:
        design = self.names(image)
        return _nearest(image, self._templates[design]) if design else None


def _cad_stem(path: str, listing: Listing) -> str:
    """A folder has no extension to lose, and the raw folder itself has no name."""
    if path in listing.cad.files:
        return stem_of(path)
    return "" if path == "." else path


def _nearest(image: str, templates: list[str]) -> str | None:
    """Of templates with one name, the one whose templates folder lies closest above the scan."""
    if len(templates) == 1:
        return templates[0]
    homes = {"".join(f"{part}/" for part in path.split("/")[:-2]): path for path in templates}
    above = [home for home in homes if image.startswith(home)]
    return homes[max(above, key=len)] if above else None
