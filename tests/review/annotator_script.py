"""Run by test_session.py in a project: works on the review through FiftyOne's Python API.

It is a process of its own because FiftyOne binds to one database when it is imported.
"""

import fiftyone as fo
from fiftyone import ViewField as F

from aoi.project.actions.review_session import review_session
from aoi.project.actions.review_tables import ReviewOptions
from aoi.project.dataset import Dataset
from aoi.project.guards import raw_guard

project = Dataset.named("line")
raw_guard.verify = lambda _: None  # images are about to be moved by hand

with review_session(project, may_join=False) as session:
    dataset = session.store.open()
    photo = dataset.match(F("image") == "a.png").first()
    photo = dataset[photo.id]
    chip, diode = photo.ground_truth.detections
    photo.tags.append("ask Bob")
    photo["note"] = "blurred"
    photo["regions"] = fo.Detections(detections=[fo.Detection(label="glare")])
    chip.label, diode.tags, diode["marking"] = "diode", ["clean", "odd"], "D7"
    photo.save()
    dataset.save_view("mine", dataset.select(photo.id))
    dataset.delete_saved_view("misses")
    dataset.save_view("Misses", dataset.limit(2))
    dataset.save_workspace("desk", fo.Space(children=[fo.Panel(type="Samples")]))
    dataset.info["owner"] = "Ann"
    dataset.app_config.color_scheme.opacity = 0.5
    dataset.save()
    editor = dataset.label_schemas["ground_truth"] | {"component": "radio"}
    dataset.update_label_schema("ground_truth", editor)
    session.pull()

    # The photo leaves the dataset, as on another branch, and comes back under another name.
    labels, manifest = project.raw / "labels.csv", project.raw / "manifest.csv"
    texts = {path: path.read_text() for path in (labels, manifest)}
    pixels = (project.raw / "a.png").read_bytes()
    (project.raw / "a.png").unlink()
    for path, text in texts.items():
        path.write_text("\n".join(line for line in text.split("\n") if "a.png" not in line))
    assert session.load(ReviewOptions()) and len(session.store.open()) == 3
    (project.raw / "moved").mkdir()
    (project.raw / "moved/a.png").write_bytes(pixels)
    for path, text in texts.items():
        path.write_text(text.replace("a.png", "moved/a.png"))

    prepare = session.store.prepare

    def prepare_while_someone_edits(*arguments):
        session.store.prepare = prepare
        other = dataset.match(F("image") == "b.png")
        other.set_values("ground_truth.detections.label", [["diode", "diode"]])
        return prepare(*arguments)

    session.store.prepare = prepare_while_someone_edits
    assert session.load(ReviewOptions())

    dataset = session.store.open()
    kept = dataset.load_saved_view("mine").first()
    assert (kept.image, kept.tags, kept.note) == ("moved/a.png", ["ask Bob"], "blurred")
    assert kept.regions.detections[0].label == "glare"
    kept_diode = next(box for box in kept.ground_truth.detections if box.id == diode.id)
    assert (kept_diode.tags, kept_diode.marking) == (["clean", "odd"], "D7")
    assert len(dataset.load_saved_view("Misses")) == 2 and dataset.has_workspace("desk")
    assert dataset.info["owner"] == "Ann" and dataset.app_config.color_scheme.opacity == 0.5
    assert dataset.label_schemas["ground_truth"]["component"] == "radio"
    dataset.save_view("hot", dataset.match(F("note") == "oven_state"))
    dataset.delete_saved_view("hot")  # FiftyOne takes it for a view with a dataset of its own
    session.pull()
    session.report()
