"""Assembled boards against a good one, and placement files, with a model of components.

DATA holds the folders fics-pcb, assembled-boards, placement and smt-panel. `painted` and `cues`
use faults that assembly_faults.py paints and photographs in simulation.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from assembly_faults import Fault, Painter, cut, photograph
from common import peer, report, sized
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import aoi
from aoi.pipeline.annotations.raw_folder import read_raw_folder
from aoi.pipeline.evaluation.matching import UNMATCHED, match
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.placement.design import PlacementFile
from aoi.pipeline.placement.naming import boxes_of
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.tasks.components.presence import PartLooks

MOST_FAULTS, SHARE_FAULTY = 30, 0.25  # of one photo's parts
SAME_PLACE = 0.33  # IoU
PAIRS = [(f"s{a}_{side}", f"s{b}_{side}") for side in ("front", "back") for a, b in ("56", "67")]


def labelled(folder: Path, splits: list[str] | None = None) -> dict[Path, pd.DataFrame]:
    raw = read_raw_folder(folder, PartParams(), {}, open_classes=True)
    images = raw.images[raw.images["given_split"].isin(splits)] if splits else raw.images
    boxes = raw.annotations.boxes
    return {
        folder / name: boxes[boxes["image"] == name] for name in images["image"][: sized(None, 2)]
    }


def painted_photos(args, labels: dict[Path, pd.DataFrame]) -> Iterator[tuple[Path, Path, list]]:
    """Each good board with new photos of it and their faults. The first photo has none."""
    rng, paths = np.random.default_rng(args.seed), list(labels)
    with tempfile.TemporaryDirectory() as scratch:
        for good, other in zip(paths, np.roll(paths, len(paths) // 2)):
            stranger, parts = cv2.imread(str(other)), labels[good]
            strangers = [cut(stranger, box) for box in labels[other][XYXY].to_numpy()]
            board = cv2.imread(str(good))
            painter = Painter(board, parts[XYXY].to_numpy(), parts["label"], strangers, rng)
            count = min(MOST_FAULTS, round(SHARE_FAULTY * len(parts)))
            for number in range(args.first, args.photos + 1):
                spoilt, faults = painter.paint(count) if number else (board, [])
                photo, boxes = photograph(spoilt, np.array([f.box for f in faults], float), rng)
                cv2.imwrite(path := f"{scratch}/photo.jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 90])
                yield good, Path(path), [f._replace(box=box) for f, box in zip(faults, boxes)]


def calls_on(faults: list[Fault], result) -> list[int | None]:
    """For each fault, the number of the call at its place."""
    overlaps = [geometry.iou(boxes_of(result.detections), fault.box) for fault in faults]
    return [int(row.argmax()) if row.max(initial=0) > SAME_PLACE else None for row in overlaps]


def painted(args, model) -> None:
    labels = labelled(args.data / "fics-pcb", args.splits)
    yolo, seconds = None, Counter()
    if args.peers:
        with tempfile.TemporaryDirectory() as folder:
            peer(args.peers, "yolo", Path(folder) / "yolo.onnx")
            yolo = open_session((Path(folder) / "yolo.onnx").read_bytes())
    counts, ways, last = {"labels": Counter(), "model": Counter()}, Counter(), None
    with tempfile.TemporaryDirectory() as scratch:
        for good, path, faults in painted_photos(args, labels):
            bare = Path(scratch, good.name)  # another photo of it, which has no labels
            if is_new := good != last:
                last, rng = good, np.random.default_rng([args.seed, len(labels[good])])
                cv2.imwrite(str(bare), photograph(cv2.imread(str(good)), np.empty(0), rng)[0])
            for source, template in ("labels", good), ("model", bare):
                start, result = time.process_time(), model.inspect(path, template)
                if source == "labels":
                    seconds["first" if is_new else "later"] += time.process_time() - start
                    seconds["firsts" if is_new else "laters"] += 1
                own, count = calls_on(faults, result), counts[source]
                for fault, call in zip(faults, own):
                    label = "none" if call is None else result.detections[call].label
                    count[fault.label, label] += 1
                    ways[fault.label, fault.way, label] += (
                        source == "labels" and label != fault.label
                    )
                count["false_calls"] += len(result.detections) - len({*own} - {None})
                count["sound_parts"] += len(labels[good]) - sum(f.label != "extra" for f in faults)
                count["faulty" if faults else "sound", result.verdict] += 1
            if yolo and is_new:
                start, photo = time.process_time(), cv2.imread(str(path))
                for x1, y1, x2, y2 in tile_grid(photo.shape[1::-1], 640, 0):
                    yolo(images=cv2.dnn.blobFromImage(photo[y1:y2, x1:x2], 1 / 255))
                seconds["yolo"] += time.process_time() - start
    for source, count in counts.items():
        named = {k if isinstance(k, str) else ": ".join(k): n for k, n in count.items()}
        report(f"painted, parts from the {source}", **dict(sorted(named.items())))
    report("mistakes by the way of painting", **{" ".join(k): n for k, n in ways.items() if n})
    first, later = (seconds[key] / max(seconds[f"{key}s"], 1) for key in ("first", "later"))
    report("cpu seconds", first=first, later=later, yolo=seconds["yolo"] / seconds["firsts"])


def cues(args, model) -> None:
    """Fit the weights with which `PartLooks` tells a wrong part from a missing one."""
    seen, rows, odds = [], [], PartLooks.odds

    def noting(looks, picture, box, score, usual):
        seen.append((box, looks.cues(picture, box, score, usual)))
        return odds(looks, picture, box, score, usual)

    PartLooks.odds = noting
    inspector = model._inspector
    for good, path, faults in painted_photos(args, labelled(args.data / "fics-pcb", args.splits)):
        seen.clear()
        model.inspect(path, good)
        if not seen:
            continue
        board = inspector._reference(aoi.api.model.Request(path, good)).board
        boxes = board.warp_to(cv2.imread(str(path))).boxes_to_scan(
            board.boxes_in_photo(np.array([box for box, _ in seen]))
        )
        for fault in faults:
            overlaps = geometry.iou(boxes, fault.box)
            if fault.label in ("missing", "wrong") and overlaps.max() > SAME_PLACE:
                rows.append(
                    (seen[overlaps.argmax()][1], fault.label == "wrong", good.name, fault.way)
                )
    PartLooks.odds = odds
    values, is_wrong, boards, ways = map(np.array, zip(*rows))
    learner = LogisticRegression(C=30, max_iter=500, class_weight={True: 1, False: 3})
    for name, groups in ("board", boards), ("way of painting", ways):
        said = cross_val_predict(learner, values, is_wrong, groups=groups, cv=LeaveOneGroupOut())
        table = pd.crosstab(is_wrong, said).to_numpy().tolist()
        report(f"cues, leaving out each {name}", missing_and_wrong=table)
    learner.fit(values, is_wrong)
    report("cues", weights=learner.coef_[0].round(1).tolist(), bias=float(learner.intercept_[0]))


def real(args, model) -> None:
    """Real faults, with the parts that the model finds; and real boards of one FICS-PCB design."""
    folder = args.data / "assembled-boards"
    goods = sorted((folder / "train/normal").iterdir())
    for count in sized((1, 5, 20), (2,)):
        verdicts = Counter(
            f"{path.parent.name}: {(result := model.inspect(path, goods[:count])).verdict}"
            for path in sorted(folder.glob("test/*/*"))[:: sized(1, 10)]
        )
        report("assembled-boards", good_boards=count, parts=result.extras.get("parts"), **verdicts)
    count = Counter()
    for good, other in PAIRS[: sized(None, 1)]:
        result = model.inspect(*(args.data / f"fics-pcb/{name}.jpg" for name in (other, good)))
        count.update(call.label for call in result.detections)
        count["parts"] += result.extras["parts"]
    report("another real board of the design", **count)


def placement(args, model) -> None:
    """The OrangeCrab, drawn to be looked at; and designs that are made from FICS-PCB's labels."""
    for side in "top", "bottom":
        path, file = (args.data / f"placement/{side}{end}" for end in (".jpg", "-pos.csv"))
        photo, start = cv2.imread(str(path)), time.process_time()
        listed = aoi.load_model(args.model, placement=file).inspect(path)
        seconds = time.process_time() - start
        located = PlacementFile(file).locate(photo, boxes_of(listed.detections))
        alone = boxes_of([each.detection for each in PlacementFile(file).locate(photo)])
        agree = geometry.iou(alone, boxes_of([each.detection for each in located])) > SAME_PLACE
        seen = sum(each.seen is not None for each in located)
        absent = [part["name"] for part in listed.extras["absent"]]
        report(
            f"orangecrab {side}",
            parts=len(located),
            seen=seen,
            absent=absent,
            alike_with_no_model=int(agree.sum()),
            cpu_seconds=seconds,
        )
        if args.pictures:
            for part in (each.detection for each in located):
                x1, y1, x2, y2 = map(round, part.box)
                cv2.rectangle(
                    photo, (x1, y1), (x2, y2), (0, 0, 255) if part.name in absent else (0, 255, 0)
                )
                cv2.putText(
                    photo, part.name, (x1, y1 - 2), cv2.FONT_HERSHEY_PLAIN, 0.8, (255, 255, 0)
                )
            cv2.imwrite(str(args.pictures / f"{side}.png"), photo)
    count, labels = Counter(), labelled(args.data / "fics-pcb", args.splits)
    with tempfile.TemporaryDirectory() as scratch:
        for path, other in zip(labels, np.roll(list(labels), len(labels) // 2)):
            boxes, file = labels[path][XYXY].to_numpy(), Path(scratch, "design.csv")
            places = (
                geometry.centres(boxes) * (1, -1) / np.quantile(geometry.sizes(boxes).max(1), 0.2)
            )
            rows = (
                f"P{n},{1.3 * x:.4f}mm,{1.3 * y:.4f}mm,Top,0" for n, (x, y) in enumerate(places)
            )
            file.write_text("\n".join(["Designator,Mid X,Mid Y,Layer,Rotation", *rows]))
            for name, image in ("own", path), ("another", other):
                try:
                    found = PlacementFile(file).locate(
                        cv2.imread(str(image)), boxes_of(model.inspect(image).detections)
                    )
                except InputError:
                    count[f"{name} photo refused"] += 1
                    continue
                count[f"{name} photo fitted"] += 1
                centres = np.tile(geometry.centres(boxes_of([each.detection for each in found])), 2)
                count.update(
                    parts=len(boxes), on_the_right_part=int(geometry.contains(boxes, centres).sum())
                )
    report("placements made from labels", **count)


def panel(args, model) -> None:
    """The detector alone, on a camera and a design that it has not seen."""
    found = Counter()
    for path, truth in labelled(args.data / "smt-panel").items():
        calls = model.inspect(path).detections
        table = pd.DataFrame(boxes_of(calls), columns=XYXY).assign(score=[c.score for c in calls])
        matches = match(table.assign(image=""), truth.assign(image=""), [0.5, 0.25], ["image"])
        hits = (matches != UNMATCHED).sum(1).tolist()
        found.update(parts=len(truth), calls=len(calls), at_iou_50=hits[0], at_iou_25=hits[1])
    report("smt-panel", **found)


def main() -> None:
    runs = {each.__name__: each for each in (painted, cues, real, placement, panel)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("runs", nargs="+", choices=runs)
    parser.add_argument("--splits", nargs="+", default=["test"], help="of FICS-PCB")
    parser.add_argument("--photos", type=int, default=sized(4, 1), help="faulty ones of each board")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", help="the Python that has Ultralytics")
    parser.add_argument("--pictures", type=Path, help="where to draw the OrangeCrab's parts")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    for name in args.runs:
        runs[name](args, aoi.load_model(args.model))


if __name__ == "__main__":
    main()
