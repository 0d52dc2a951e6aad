"""Helpers that need only the line's small install, so that its tests also run on Windows."""

import os
import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from aoi.commands.cli import main

ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    **{f"GIT_{role}_NAME": "tester" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tester@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def needs(thing, what):
    if not thing:
        (pytest.fail if os.environ.get("AOI_NO_SKIPS") else pytest.skip)(f"needs {what}")
    return thing


@contextmanager
def browser(address, setup=""):
    """A page in headless Chromium that can reach nothing but `address`. It runs `setup` first."""
    from playwright.sync_api import sync_playwright

    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--enable-unsafe-swiftshader",
    ]
    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=chromium, args=flags)
        tabs = window.new_context(viewport={"width": 1900, "height": 900})
        tabs.set_default_timeout(60_000)
        tabs.route(lambda url: not url.startswith(address), lambda route: route.abort())
        tabs.add_init_script(setup)
        page = tabs.new_page()
        page.goto(address)
        yield page


def put(root, name, content):
    """Write text, bytes, an image, or a blank image of a (width, height)."""
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, tuple):
        content = np.random.default_rng(list(name.encode())).integers(0, 256, content[::-1], "u1")
    if isinstance(content, np.ndarray):
        content = cv2.imencode(path.suffix.lower(), content)[1].tobytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def run_aoi(folder, *arguments, status=0):
    """Run the command in this process, which is quicker."""
    with chdir(folder):
        result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status or status is None, result.output
    return result
