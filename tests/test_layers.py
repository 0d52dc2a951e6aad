"""Imports run one way."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each may import from those before it. docs/architecture.md draws the same order.
LAYERS = [
    *("errors", "files", "boxes", "classes", "cache", "workers", "ahead"),
    *("tasks", "registry", "params", "tables", "card"),
    *("scans", "catalog", "splits", "selection", "annotations", "codes", "synthesis", "simulation"),
    *("evaluation", "models", "audit", "report", "review", "inline"),
]


def test_the_library_imports_only_from_lower_layers_and_knows_no_click_or_dvc():
    for path in (ROOT / "pipeline").rglob("*.py"):
        own = path.relative_to(ROOT / "pipeline").parts[0].removesuffix(".py")
        text = path.read_text()
        assert not re.search(
            r"^\s*(from|import) (aoi\.(stages|project|commands)|click|dvc)\b", text, re.MULTILINE
        ), path
        used = re.findall(r"from aoi\.pipeline\.(\w+)", text)
        used += [
            name
            for names in re.findall(r"from aoi.pipeline import (.*)", text)
            for name in re.findall(r"(?:^|, )(\w+)", names)
        ]
        assert all(LAYERS.index(name) <= LAYERS.index(own) for name in used), path
