"""Pairs scans with golden templates by their names, where no manifest does."""

import re
from collections import defaultdict
from collections.abc import Iterable

from aoi.pipeline import deeppcb
from aoi.pipeline.catalog.finder import without_upload_prefix
from aoi.pipeline.catalog.listing import stem_of

_TEMPLATE_FOLDERS = ("templates", "template", "golden", "goldens")
_TEMPLATE_NAMES = ("golden", "template")


class TemplateNames:
    """The images that are named like templates.

    A scan takes the first of these that exists: X_temp for X_test; templates/D, if its path has D
    in it; an image named golden or template in its folder or above; the only one in templates/.
    """

    def __init__(self, images: Iterable[str]) -> None:
        self.all: set[str] = set()
        self._partners: dict[str, str] = {}
        self._nearby: dict[str, str] = {}
        self._designs: dict[str, list[str]] = defaultdict(list)
        for image in images:
            stem = stem_of(image).casefold()
            folder, _, name = stem.rpartition("/")
            if deeppcb.is_template_stem(stem):
                self._partners[stem] = image
            elif folder.rpartition("/")[2] in _TEMPLATE_FOLDERS:
                self._designs[name].append(image)
            elif name in _TEMPLATE_NAMES:
                self._nearby[folder] = image
            else:
                continue
            self.all.add(image)
        longest_first = sorted(self._designs, key=len, reverse=True)
        names = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._design = re.compile(rf"(?:^|/)({names})(?=[/_ .-]|$)")

    def template_of(self, image: str) -> str | None:
        """The template whose name fits the scan `image`, if there is one."""
        stem = stem_of(image).casefold()
        folder, _, name = stem.rpartition("/")
        for scan in (stem, f"templates/{name}"):
            if (partner := deeppcb.template_stem(scan)) in self._partners:
                return self._partners[partner]
        if match := self._design.search(f"{folder}/{without_upload_prefix(name)}"):
            return _nearest(image, self._designs[match[1]])
        folder = stem
        while folder:
            folder = folder.rpartition("/")[0]
            if folder in self._nearby:
                return self._nearby[folder]
        if len(self._designs) == 1:
            return _nearest(image, *self._designs.values())
        return None


def _nearest(image: str, templates: list[str]) -> str | None:
    """Of templates with one name, the one whose templates folder lies closest above the scan."""
    if len(templates) == 1:
        return templates[0]
    homes = {"".join(f"{part}/" for part in path.split("/")[:-2]): path for path in templates}
    above = [home for home in homes if image.startswith(home)]
    return homes[max(above, key=len)] if above else None
