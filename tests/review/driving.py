"""`aoi review` as a real process, and an annotator's hands on the App in Chromium."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import pymongo
from playwright.sync_api import TimeoutError as PageTimeout

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.review import database
from tests.helpers import ENVIRONMENT, browser, needs

PATIENCE = 60  # seconds
GRID = "[data-cy=fo-grid-actions]"
_FEW_FRAMES = """
    window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 100);
    window.cancelAnimationFrame = (id) => clearTimeout(id);
"""


def launch(project, *options, **variables):
    """The process, in a group of its own as in a terminal, with all its output on stdout."""
    needs(database.find_mongod(), "MongoDB")
    environment = {k: v for k, v in ENVIRONMENT.items() if k != database.URI_VARIABLE}
    return subprocess.Popen(
        ["aoi", "review", "--no-browser", *options],
        cwd=project.root,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def corrections_of(project):
    return [
        correction
        for own in read_corrections(project.root / "data/corrections/line")[0].values()
        for correction in own
    ]


def boxes_of(sample, layer="ground_truth"):
    return sample[layer]["detections"]


class Review:
    """An open review, and its database as a script sees it."""

    def __init__(self, process):
        self.process, self.said = process, ""
        while "Ctrl-C" not in self.said:
            self.said += (line := process.stdout.readline())
            assert line, self.said
        self.address = re.search(r"http://127\.0\.0\.1:\d+", self.said)[0]
        self.uri, self.name = re.search(r"(mongodb://[\d.:]+), dataset (\S+)", self.said).groups()
        self.database = pymongo.MongoClient(self.uri).fiftyone
        self.dataset = self.database.datasets.find_one({"name": self.name})
        self.samples = self.database[self.dataset["sample_collection_name"]]

    def tile_with_a_box(self, image):
        tiles = self.samples.find({"image": image})
        return next(tile for tile in tiles if any(box["counted"] for box in boxes_of(tile)))

    def stored(self, sample):
        return self.samples.find_one({"_id": sample["_id"]})

    def edit(self, sample, change):
        self.samples.update_one({"_id": sample["_id"]}, change)

    def end(self, how=signal.SIGINT, page=None):
        """Ctrl-C, or another signal. Returns what is printed from then on."""
        os.killpg(self.process.pid, how)
        if page:
            page.get_by_text("Your edits are kept").wait_for()
        said = self.process.communicate(timeout=PATIENCE)[0]
        assert how == signal.SIGKILL or self.process.returncode == 0, said
        return said


@contextmanager
def annotator(review):
    """An Annotator in a new browser, which draws few frames: without a GPU they are costly."""
    with browser(review.address, setup=_FEW_FRAMES) as page:
        yield Annotator(page, review)


class Annotator:
    """Works one tab of the App. Each step waits for what it needs, and never for a set time."""

    def __init__(self, page, review):
        self.page, self.review = page, review
        self.modal = self.part("modal")

    def part(self, name):
        return self.page.locator(f'[data-cy="{name}"]')

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline
            self.page.wait_for_timeout(50)
        return result

    def visit(self, view="all-images", sample=None):
        wanted = f"&id={sample['_id']}" if sample else ""
        self.page.goto(f"{self.review.address}/datasets/{self.review.name}?view={view}{wanted}")

    def choose_view(self, name):
        """The App drops a choice that is made while it still leaves a sample, so it is repeated."""
        option = self.page.get_by_role("option").get_by_text(name, exact=True)
        address = re.compile(f"view={name.replace(' ', '-')}")

        def is_chosen():
            with suppress(PageTimeout):
                if not option.is_visible():
                    self.part("saved-views-selection").click(timeout=10_000)
                option.click(timeout=10_000)
                self.page.wait_for_url(address, timeout=10_000)
            return address.search(self.page.url)

        self.until(is_chosen)

    def thumbnail(self, image):
        return self.part("fo-grid").locator("[data-cy=looker]", has_text=image)

    def open(self, thumbnail):
        """Returns the id of the sample."""
        thumbnail.click()
        self.page.wait_for_url(re.compile("id="))
        return re.search(r"id=(\w+)", self.page.url)[1]

    def open_by_id(self, sample_id, mode="explore"):
        """Open a sample of the present view, without loading the page anew."""
        self.run_operator("open_sample", id=str(sample_id), mode=mode)
        self.page.wait_for_url(re.compile(f"id={sample_id}"))
        if mode == "annotate":
            self.part("lighter-sample-renderer-canvas").wait_for()

    def run_operator(self, name, **params):
        """What the App's list of operations does once its form is filled in."""
        self.part("entry-counts").wait_for()
        call = "([uri, params]) => window.__foo__.executeOperator(uri, params)"
        self.page.evaluate(call, [f"@voxel51/operators/{name}", params])

    def save_view(self, name):
        self.part("saved-views-selection").click()
        self.page.get_by_text("Save current filters as view").click()
        self.part("saved-views-input-name").fill(name)
        self.part("saved-views-btn-save").click()
        self.page.wait_for_url(re.compile(f"view={name}"))

    def close(self):
        self.page.mouse.click(10, 880)
        self.modal.wait_for(state="detached")

    def annotate(self):
        self.part("annotate").click()
        self.part("lighter-sample-renderer-canvas").wait_for()

    def select(self, box):
        self.part(f"annotate-label-{box['_id']}").click()
        self.modal.get_by_text(str(box["_id"])).wait_for()

    def click_box(self, sample, box):
        """Select a box in the editor by a click on its centre, which is returned."""
        x, y, width, height = box["bounding_box"]
        self.part(f"annotate-label-{box['_id']}").wait_for()
        centre = self.point(sample, x + width / 2, y + height / 2)
        self.point_at_a_box(centre)
        self.page.mouse.click(*centre)
        self.modal.get_by_text(str(box["_id"])).wait_for()
        return centre

    def select_in_viewer(self, point):
        self.point_at_a_box(point)
        self.page.mouse.click(*point)
        self.page.locator("#modal [data-cy=action-manage-selected]").get_by_text("1").wait_for()

    def point_at_a_box(self, point):
        """The boxes are drawn some time after the page is ready. The pointer then turns a hand."""
        cursor = "([x, y]) => getComputedStyle(document.elementFromPoint(x, y)).cursor"

        def is_over_a_box():
            self.page.mouse.move(point[0], point[1] + 1)
            self.page.mouse.move(*point)
            return self.page.evaluate(cursor, point) == "pointer"

        self.until(is_over_a_box)

    def delete(self, box):
        self.select(box)
        self.page.keyboard.press("Delete")
        self.until(
            lambda: not self.review.samples.find_one({"ground_truth.detections._id": box["_id"]})
        )

    def draw(self, sample, start, end):
        self.part("select-action").click()  # the other button toggles
        self.part("detection-mode").click()
        self.part("modal-status-bar").wait_for()
        known = {box["_id"] for box in boxes_of(self.review.stored(sample))}
        self.drag(self.point(sample, *start), self.point(sample, *end))
        self.until(lambda: {box["_id"] for box in boxes_of(self.review.stored(sample))} - known)

    def has_colour(self, sample, is_wanted):
        """Whether the picture's left edge shows a colour, once it is drawn."""
        x, y = self.point(sample, 0, 0.5)

        def shows_it():
            strip = self.page.screenshot(clip={"x": x - 2, "y": y, "width": 8, "height": 1})
            pixels = cv2.imdecode(np.frombuffer(strip, np.uint8), cv2.IMREAD_COLOR_RGB)[0]
            return any(is_wanted(*pixel) for pixel in pixels)

        return self.until(shows_it)

    def back(self):
        self.part("annotate-edit-back").click()

    def set_class(self, name):
        self.modal.get_by_role("combobox", name="label").click()
        self.page.get_by_role("option", name=name, exact=True).click()

    def type_text(self, sample, text):
        self.modal.get_by_text("text", exact=True).click()
        self.part("root_container").locator("input").fill(text)
        self.until(lambda: (self.review.stored(sample).get("text") or "") == text)

    def set_number(self, name, value):
        """Type the selected box's `x`, `y`, `width` or `height`."""
        group = "position" if name in "xy" else "dimensions"
        self.part(f"root_{group}_{name}_container").locator("input").fill(str(value))

    def point(self, sample, x, y):
        """Where on screen a point lies that is given in shares of the picture."""
        area = self.part("sample-canvas").bounding_box()
        width, height = sample["metadata"]["width"], sample["metadata"]["height"]
        zoom = min(area["width"] / width, area["height"] / height)
        return (
            area["x"] + area["width"] / 2 + (x - 0.5) * width * zoom,
            area["y"] + area["height"] / 2 + (y - 0.5) * height * zoom,
        )

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def undo(self):
        self.part("undo-button").locator("visible=true").last.click()

    def select_in_grid(self, thumbnail):
        thumbnail.hover()
        thumbnail.locator("[data-cy=looker-checkbox-]").click()

    def tag(self, tag, target="sample", place="#modal", answer=None):
        """Add a tag to the open sample, or with `label` to its selected labels.

        With `place` GRID it goes to the grid, and a new tab is opened afterwards. Returns the
        question that gets `answer`, if any.
        """
        self.page.locator(f"{place} [data-cy=action-tag-sample-labels]").click()
        # Events, since a click would wait for the menu's animations.
        self.part(f"tagger-switch-{target}").dispatch_event("click")
        self.part(f"{target}-tag-input").fill(tag)
        self.part(f"{target}-tag-input").press("Enter")
        asked = []

        def reply(dialog):
            asked.append(dialog.message)
            dialog.accept() if answer else dialog.dismiss()

        self.page.on("dialog", reply)
        with self.page.expect_response("**/tag?confirmed=" if answer else "**/tag"):
            self.part("popout").get_by_text("Apply").dispatch_event("click")
        self.until(lambda: len(asked) == (answer is not None))
        self.page.remove_listener("dialog", reply)
        if place == GRID:  # FiftyOne now refreshes its grid, which can take a minute
            tabs = self.page.context
            self.page.close()
            self.__init__(tabs.new_page(), self.review)
            self.visit()
            # The server keeps the selection if the old tab was closed before it had cleared it.
            self.run_operator("clear_selected_samples")
            self.part("action-manage-selected").wait_for(state="detached")
        self.part("tagger-container").wait_for(state="detached")
        return "".join(asked)

    def notice(self, text):
        self.page.locator("#aoi-notice", has_text=text).click()
