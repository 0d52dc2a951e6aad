"""The tutorial's commands run as they are written, and print what it shows."""

import re
import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.helpers import ENVIRONMENT

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
USUAL_ADDRESS = "http://127.0.0.1:5152"


def steps():
    """Each command in a `console` block, with the lines that are shown below it."""
    for block in re.findall(r"```console\n(.*?)```", TUTORIAL, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def not_printed(shown, printed):
    """The shown lines that were not printed. `...` is any text, and numbers and hashes may vary."""

    def plain(text):
        return re.sub(r"@[0-9a-f]+|-?\d+([.,]\d+)*", "0", re.sub(r" +", " ", text))

    def pattern(line):
        return ".*".join(map(re.escape, plain(line).strip().split("...")))

    return [line for line in shown if not re.search(pattern(line), plain(printed))]


@contextmanager
def serving(command, folder):
    """Run `aoi serve` on a free port. Yields its address, and what it printed until then."""
    words = [*shlex.split(command), "--port", "0"]
    options = {"cwd": folder, "env": ENVIRONMENT, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, **options) as server:
        try:
            printed = ""
            for line in server.stderr:
                printed += line
                if address := re.search(r"Send images to (\S+)/inspect", line):
                    break
            assert server.poll() is None and address, printed
            yield address[1], printed
        finally:
            server.send_signal(signal.SIGINT)


@pytest.mark.slow
def test_the_tutorial_runs_from_a_folder_of_images_to_a_verdict_over_http(tmp_path):
    folder, address = tmp_path, None
    with ExitStack() as servers:
        for command, shown in steps():
            if command.startswith("cd "):
                folder, printed = folder / command.removeprefix("cd "), ""
            elif command.startswith("aoi serve "):
                address, printed = servers.enter_context(serving(command, folder))
            else:
                if USUAL_ADDRESS in command:
                    command = command.replace(USUAL_ADDRESS, address)
                options = {"cwd": folder, "env": ENVIRONMENT, "capture_output": True, "text": True}
                done = subprocess.run(command, shell=True, **options)
                printed = done.stdout + done.stderr
                a_part_fails = any(": fail" in line for line in shown)
                assert done.returncode == int(a_part_fails), (command, printed)
            assert not not_printed(shown, printed), (command, printed)
    assert address
