"""Turns what an annotator did to one image's tiles into fixes, in raw-image pixels."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline import files
from aoi.pipeline.annotations.corrections import SAME_PLACE, agree, overlap
from aoi.pipeline.annotations.fixes import Fix
from aoi.pipeline.boxes import Box
from aoi.pipeline.review import panels
from aoi.pipeline.review.baseline import (
    ACCEPT,
    CLEAN,
    DEFECTIVE,
    EXCLUDE,
    PREDICTION_FIELDS,
    Baseline,
    Shown,
    ShownTile,
)
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.tasks import TASKS, Task

_STILL = 0.02  # px; less is the App's rounding, not a move
_VERDICT_TAGS = {CLEAN: "good", "good": "good", DEFECTIVE: "defective"}
_SAMPLE_TAGS = {*_VERDICT_TAGS, EXCLUDE}


def tags_of(thing: Mapping) -> set[str]:
    return {tag.strip().casefold() for tag in thing.get("tags") or ()}


def detections_of(sample: Mapping, field: str) -> list[dict]:
    return (sample.get(field) or {}).get("detections") or []


def idle_tags(sample: Mapping) -> list[str]:
    """Each tag that is no fix where it stands, such as `accept` on a sample."""
    idle = [f"{tag!r} on a sample" for tag in tags_of(sample) - _SAMPLE_TAGS]
    for field in ("ground_truth", *PREDICTION_FIELDS):
        allowed = {ACCEPT} if field in PREDICTION_FIELDS else set()
        idle += [
            f"{t!r} in {field}" for d in detections_of(sample, field) for t in tags_of(d) - allowed
        ]
    return idle


def collect_fixes(
    baseline: Baseline, samples: Mapping[str, Mapping], who: str, when: str
) -> list[Fix]:
    """The fixes for `samples` (stored documents by id). `baseline` is brought up to date."""
    edits = _Edits(baseline)
    present = [(tile, samples[key]) for key, tile in baseline.tiles.items() if key in samples]
    for step in (edits.read_accepted, edits.read_changed, edits.read_drawn, edits.read_tags):
        for tile, sample in present:
            step(tile, sample)
    return edits.fixes(who, when)


class _Edits:
    def __init__(self, baseline: Baseline) -> None:
        self._base, self._warp = baseline, Warp.from_bytes(baseline.warp)
        self._before, self._task = dict(baseline.boxes), TASKS[baseline.task]
        # Tiles overlap, so a subject may have several wishes. Each says only what it changes.
        self._labels: dict[str, list[str]] = defaultdict(list)
        self._places: dict[str, list[tuple | None]] = defaultdict(list)
        self._marks: dict[str, list[Any]] = defaultdict(list)
        self._touched: list[Shown] = []

    def read_changed(self, tile: ShownTile, sample: Mapping) -> None:
        drawn = _drawn(tile, sample, self._task)
        gone = {
            shown.subject: tile.boxes.pop(key)
            for key, shown in [*tile.boxes.items()]
            if key not in drawn
        }
        for key, (label, corners, box_id) in drawn.items():
            # A script may put a new object in a box's place, and carry its box_id over.
            if key not in tile.boxes and box_id in gone:
                tile.boxes[key] = gone.pop(box_id)
            if key in tile.boxes:
                self._change(tile, tile.boxes[key], label, corners)
        # The label that an accepted prediction replaces is still on show, and may be tidied away.
        for subject in gone.keys() - self._accepted():
            self._places[subject].append(None)

    def read_drawn(self, tile: ShownTile, sample: Mapping) -> None:
        for key, (label, corners, _) in _drawn(tile, sample, self._task).items():
            if key not in tile.boxes and geometry.sizes(corners).min() >= 0.5:  # less is a click
                box: Any = (label, *self._to_raw(tile, corners))
                subject = self._add(tile, key, box)
                tile.boxes[key] = Shown(
                    subject=subject, label=label, corners=corners.tolist(), whole=box
                )
                self._touched.append(tile.boxes[key])

    def read_accepted(self, tile: ShownTile, sample: Mapping) -> None:
        guesses = (d for field in PREDICTION_FIELDS for d in detections_of(sample, field))
        tagged = {str(d["_id"]) for d in guesses if ACCEPT in tags_of(d)} & tile.predictions.keys()
        for key in sorted(tile.accepted.keys() - tagged):
            self._set(*tile.accepted.pop(key))
        for key in sorted(tagged - tile.accepted.keys()):
            box = tile.predictions[key]
            rivals = {s: overlap(box, other) for s, other in self._base.boxes.items()}
            subject = max(rivals, key=rivals.__getitem__, default=None)
            if subject is None or rivals[subject] <= self._task.iou:
                subject = _new_subject(key)
            tile.accepted[key] = subject, self._before.get(subject)
            self._set(subject, box)

    def read_tags(self, tile: ShownTile, sample: Mapping) -> None:
        was, now = set(tile.tags), tags_of(sample) & _SAMPLE_TAGS
        if (EXCLUDE in now) != (EXCLUDE in was):
            self._marks["excluded"].append(EXCLUDE in now)
        verdicts: list[str | None] = [
            _VERDICT_TAGS[t] for t in sorted(now - was) if t in _VERDICT_TAGS
        ]
        if sample.get("verdict") != tile.verdict and sample.get("verdict") in _VERDICT_TAGS:
            verdicts.append(_VERDICT_TAGS[sample["verdict"]])
        if not verdicts and (was - now) & _VERDICT_TAGS.keys():
            verdicts.append(None)
        if verdicts:
            self._marks["verdict"] += verdicts
        if "good" in verdicts:
            for shown in tile.boxes.values():  # not what other tiles show: nobody has seen that
                if shown.subject in self._before:
                    self._places[shown.subject].append(None)
        tile.tags, tile.verdict = sorted(now), sample.get("verdict")

    def fixes(self, who: str, when: str) -> list[Fix]:
        base = self._base
        wishes = {
            subject: self._box_wishes(subject) for subject in sorted({*self._labels, *self._places})
        }
        for subject, (*_, last) in wishes.items():
            base.boxes.pop(subject, None)
            base.boxes |= {subject: last} if last else {}
        for shown in self._touched:
            shown.whole = base.boxes.get(shown.subject, shown.whole)
        wishes = {s: own for s, own in wishes.items() if own != [self._before.get(s)]}
        if self._task.by_verdict:
            # A box only stands for the verdict, so drawing, accepting or deleting one changes that.
            if bool(base.boxes) != bool(self._before) and "verdict" not in self._marks:
                self._marks["verdict"].append("defective" if base.boxes else "good")
            wishes = {}
        elif base.boxes.keys() & self._before.keys() and "good" in self._marks.get("verdict", ()):
            del self._marks["verdict"]  # one tile is clean, and the scan is not
        elif base.boxes and base.marked == "good" and "verdict" not in self._marks:
            self._marks["verdict"].append(None)  # a box drawn on an image marked clean
        wishes |= {subject: list(dict.fromkeys(own)) for subject, own in self._marks.items()}
        base.marked = wishes.get("verdict", [base.marked])[-1]

        fixes = []
        for subject, values in wishes.items():
            replaces = tuple(base.standing.get(subject, ()))
            was = base.given_verdict if subject == "verdict" else base.raw.get(subject)
            own = [
                Fix(
                    subject=subject,
                    was=was,
                    now=now,
                    who=who,
                    when=when,
                    image_hash=base.image_hash[:12],
                    replaces=replaces,
                    beside=self._beside(subject, now),
                    # Not from the time, so a pull that is repeated after a crash adds nothing.
                    id=files.hash_values(base.image_hash, subject, was, now, replaces)[:10],
                )
                for now in values
            ]
            base.standing[subject] = [fix.id for fix in own]
            fixes += own
        return fixes

    def _change(self, tile: ShownTile, shown: Shown, label: str, corners: np.ndarray) -> None:
        step, subject = corners - shown.corners, shown.subject
        moved, known = np.abs(step).max() > _STILL, self._before.get(subject)
        if not moved and label == shown.label:
            return
        if label != shown.label or not known:
            self._labels[subject].append(label)
        if moved or not known:
            # Only the edges that were dragged move: the tile may show just part of the box.
            x, y, right, bottom = tile.window
            whole = geometry.shifted(
                self._warp.boxes_to_template(np.array([shown.whole[1:]]))[0], -x, -y
            )
            at_rim = np.abs(corners - [0, 0, right - x, bottom - y]) < 0.5
            follows = (
                at_rim | (np.abs(step) <= _STILL) | np.allclose(step[:2], step[2:], atol=_STILL)
            )
            if subject in self._accepted():
                self._places[subject].clear()
            self._places[subject].append(
                self._to_raw(tile, np.where(follows, whole + step, corners))
            )
            # Another tile changed it, and this one still showed the old box: both wishes stand.
            if (known and known[1:]) != shown.whole[1:] and subject not in self._accepted():
                self._places[subject].append(known and known[1:])
        shown.label, shown.corners = label, corners.tolist()
        self._touched.append(shown)

    def _add(self, tile: ShownTile, key: str, box: Box) -> str:
        """The subject of a newly drawn box: that of its twin, if this tile does not show that."""
        hidden = {
            s.subject for t in self._base.tiles.values() for s in t.boxes.values()
        } - self._base.raw.keys()
        hidden = (hidden | self._accepted()) - {shown.subject for shown in tile.boxes.values()}
        ours = np.array(box[1:])
        for subject in sorted(hidden & self._base.boxes.keys()):
            other, redrawn = self._base.boxes[subject], subject in self._accepted()
            theirs = np.array(other[1:])
            smaller = min(geometry.areas(ours), geometry.areas(theirs))
            shared = geometry.areas(geometry.intersection(ours, theirs))
            if (
                shared > 0.6 * smaller
                and (redrawn or other[0] == box[0])
                and None not in self._places[subject]
            ):
                if redrawn or geometry.areas(ours) > 1.2 * smaller:  # or the other was a cut piece
                    self._places[subject].clear()
                    self._labels[subject].clear()
                    self._set(subject, box)
                return subject
        self._set(_new_subject(key), box)
        return _new_subject(key)

    def _accepted(self) -> set[str]:
        return {subject for t in self._base.tiles.values() for subject, _ in t.accepted.values()}

    def _set(self, subject: str, box: Box | None) -> None:
        self._places[subject].append(box and box[1:])
        if box:
            self._labels[subject].append(box[0])
            self._base.boxes[subject] = box

    def _box_wishes(self, subject: str) -> list[Any]:
        """One value if the tiles' edits can all hold. Several are a conflict, and all are kept."""
        known: Any = self._before.get(subject) or ("",)
        labels = self._labels[subject] or [known[0]]
        places = self._places[subject] or [known[1:]]
        if self._labels[subject] and known[1:] and not any(places):
            places = [*places, known[1:]]  # renamed in one tile, deleted in another
        distinct: list[Any] = []
        for wish in (place and (label, *place) for label in labels for place in places):
            if not any(agree(wish, other) for other in distinct):
                distinct.append(wish)
        return distinct

    def _beside(self, subject: str, now: object) -> tuple[str, ...]:
        if not isinstance(now, tuple):
            return ()
        others = self._base.boxes.items()
        return tuple(s for s, other in others if s != subject and overlap(now, other) > SAME_PLACE)

    def _to_raw(self, tile: ShownTile, corners: np.ndarray) -> tuple:
        raw = self._warp.boxes_to_scan(geometry.shifted(corners, *tile.window[:2])[None])[0]
        return tuple(np.clip(raw, 0, self._base.size * 2).round(2).tolist())


def _drawn(tile: ShownTile, sample: Mapping, task: Task) -> dict[str, tuple[str, np.ndarray, str]]:
    """The label, corners and box_id of each ground-truth box that the sample has now, by its id."""
    width, height = geometry.sizes(np.array(tile.window)).tolist()
    return {
        str(d["_id"]): (
            d.get("label") or "",
            panels.from_relative(d["bounding_box"], width, height, task),
            d.get("box_id") or "",
        )
        for d in detections_of(sample, "ground_truth")
        if d.get("bounding_box")
    }


def _new_subject(key: str) -> str:
    return f"new-{files.hash_values(key)[:8]}"
