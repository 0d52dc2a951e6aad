"""The manual names only what exists."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from aoi.commands.cli import main
from aoi.pipeline.schema.task import TASK_NAMES, get_task

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_take_their_options(page):
    text = page.read_text().replace("\\\n", "")
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
    code = "".join(text.split("```")[1::2])
    for line in re.findall(r"^(?:\$ )?aoi (.*)", code, re.MULTILINE):
        name, *words = shlex.split(line.partition("&&")[0], comments=True)
        options = {option for parameter in main.commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line


def test_every_parameter_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    entries = (get_task(name).params().model_dump(exclude={"task"}) for name in TASK_NAMES)
    keys = {key for entry in entries for section in entry.values() for key in section}
    assert not [key for key in keys if f"`{key}`" not in manual]


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["reference"](), "run: ./run python docs/make_reference.py"
