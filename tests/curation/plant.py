"""A tiny project with no git, no DVC and no training, and an annotator at each tool."""

import json
from xml.etree import ElementTree

import aoi
from aoi.pipeline.annotations.corrections import Correction, add_corrections
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system import files
from aoi.pipeline.tiles.tiler import pair_keys
from aoi.project import params_file
from aoi.project.current import current
from aoi.project.dataset import Dataset
from tests.helpers import Project, box_table, put

MANIFEST = """image,date,group,Shift,oven °C,class
a.png,2026-03-02,lot 1,night,9,A
b.png,2026-03-02,lot 1,Day,10,B
c.png,2026-03-03,lot 2,night,"10,5",
d.png,2026-03-04,lot 3,it's late,,
e.png,2026-03-04,lot 3,,warm,
"""
LABELS = """image,label,x1,y1,x2,y2
a.png,open,20,10,60,40
a.png,open,100,10,140,40
a.png,short,100,50,140,90
b.png,short,20,10,60,40
c.png,,,,,
"""
PREDICTIONS = [
    ("a.png", "open", 20, 10, 60, 40, 0.9),
    ("d.png", "spur", 30, 30, 70, 70, 0.8),
    ("d.png", "open", 30, 30, 70, 70, 0.55),  # the same box's runner-up class
    ("d.png", "short", 120, 30, 150, 60, 0.5),
    ("d.png", "open", 160, 30, 190, 60, 0.49),
    ("e.png", "open", 10, 10, 50, 50, 0.2),
]


class Plant(Project):
    """a and b are labelled, c is clean, and d and e are unlabelled."""

    def __init__(self, root, task="defects", contents=None):
        super().__init__(root)
        put(root, "dvc.yaml", "")
        put(root, "params.yaml", "# Mine.\ndatasets: {}\n")
        usual = {f"{name}.png": (200, 100) for name in ("a", "b", "c", "d", "e", "golden")}
        usual |= {"manifest.csv": MANIFEST, "labels.csv": LABELS}
        for name, content in (contents or usual).items():
            put(self.raw, name, content)
        params = get_task(task).params()
        params_file.write_dataset(root, "line", params)
        if not contents:
            self.set("split.method=date", "split.val_from=2026-03-03", "split.test_from=2026-03-04")

    @property
    def dataset(self):
        return Dataset.named("line", self.root)

    def open(self, **selection):
        return aoi.open_dataset("line", self.root, **selection)

    def boxes(self, image):
        own = self.open().boxes.query("image == @image").drop(columns=["image", "box_id"])
        return sorted(map(tuple, own.to_numpy()))

    def states(self):
        return self.open().images.set_index("image")["state"].to_dict()

    def predict(self, rows=PREDICTIONS):
        """Store what a model with the threshold 0.5 would have."""
        dataset = self.dataset
        params = dataset.params
        manifest = ModelManifest(
            task=params.task,
            model=params.train.model,
            classes=params.annotate.classes,
            tile=params.tile,
            threshold=0.5,
        )
        files.write_json(dataset.model / "model.json", manifest.model_dump(mode="json"))
        with current(dataset) as now:
            pairs = dict(zip(now.images["image"], pair_keys(now.images, params.tile.identity)))
        known = {"verdict": "pass", "key": manifest.behaviour}
        dataset.write(
            [{"image": i, "pair": p, **known} for i, p in pairs.items()], tables.INSPECTIONS
        )
        dataset.write(box_table(rows), tables.PREDICTIONS)
        return self

    def correction(self, image, was, now, subject="new-1", **more):
        """Ann's edit in the review."""
        tables = self.open()
        if was:
            subject = tables.boxes.query("image == @image and x1 == @was[1] and y1 == @was[2]")
            subject = subject["box_id"].item()
        image_hash = tables.images.set_index("image")["hash"][image][:12]
        more = {"id": files.hash_values(subject, now)[:10], "when": "2026-03-09T10:00:00Z", **more}
        correction = Correction(
            subject=subject, was=was, now=now, who="Ann", image_hash=image_hash, **more
        )
        add_corrections(self.dataset.corrections, image, [correction])

    def send(self, tool, *options):
        out = self.root / f"out{len(list(self.root.glob('out*')))}"
        self.aoi("export", "line", "--format", tool, "--out", out, *options)
        return {"cvat": Cvat, "label-studio": LabelStudio}[tool](self, out)


class Tool:
    """`shown` has the boxes of each image by its stem, as (label, x1, y1, x2, y2)."""

    def __init__(self, project, out):
        self.project, self.out, self.minute = project, out, 0
        self.shown, self.names, self.checked = {}, {}, set()
        for name, boxes in self.load():
            stem = name.rpartition("/")[2].split("_")[1]
            self.names[stem], self.shown[stem] = name, boxes

    def dump(self):
        self.minute += 1
        suffix, text = self.text(f"2026-03-10T08:{self.minute:02}:00")
        return put(self.out.with_suffix(".back"), f"{self.minute}.{suffix}", text)

    def back(self, status=0):
        return self.project.aoi("import", "line", self.dump(), status=status)


class Cvat(Tool):
    EDGES = "xtl", "ytl", "xbr", "ybr"

    def load(self):
        for image in ElementTree.parse(self.out / "annotations.xml").iter("image"):
            boxes = [(b.get("label"), *(float(b.get(e)) for e in self.EDGES)) for b in image]
            yield image.get("name"), boxes

    def check(self, stem):
        own = self.shown[stem]
        own[:] = [(label.replace("aoi-unchecked", "aoi-checked"), *rest) for label, *rest in own]

    def text(self, time):
        root = ElementTree.fromstring(
            f"<annotations><meta><dumped>{time.replace('T', ' ')}.1+00:00</dumped></meta>"
            "</annotations>"
        )
        for stem, boxes in self.shown.items():
            image = ElementTree.SubElement(root, "image", name=self.names[stem])
            for label, *edges in boxes:
                corners = {key: f"{edge:.2f}" for key, edge in zip(self.EDGES, edges)}
                ElementTree.SubElement(image, "box", corners, label=label, source="file")
        return "xml", ElementTree.tostring(root)


class LabelStudio(Tool):
    """For images of 200 x 100 px."""

    def load(self):
        self.tasks = json.loads((self.out / "tasks.json").read_text())
        for task in self.tasks:
            values = [
                r["value"] for r in (task.get("annotations") or task["predictions"])[0]["result"]
            ]
            yield (
                task["data"]["image"],
                [
                    (
                        v["rectanglelabels"][0],
                        2 * v["x"],
                        v["y"],
                        2 * (v["x"] + v["width"]),
                        v["y"] + v["height"],
                    )
                    for v in values
                ],
            )

    def check(self, stem):
        self.checked.add(stem)

    def text(self, time):
        for task, (stem, boxes) in zip(self.tasks, self.shown.items()):
            if stem in self.checked or "annotations" in task:
                values = (
                    {
                        "x": x1 / 2,
                        "y": y1,
                        "width": (x2 - x1) / 2,
                        "height": y2 - y1,
                        "rectanglelabels": [label],
                    }
                    for label, x1, y1, x2, y2 in boxes
                )
                result = [{"value": value} for value in values]
                task["annotations"] = [{"result": result, "updated_at": f"{time}.1Z"}]
        return "json", json.dumps(self.tasks)
