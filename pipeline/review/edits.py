"""Turns what an annotator did to one image's tiles into fixes, in raw-image pixels."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline import boxes as geometry
from pipeline import files
from pipeline.annotations.corrections import SAME_PLACE, agree, overlap
from pipeline.annotations.fixes import Fix
from pipeline.annotations.placing import Box
from pipeline.review import panels
from pipeline.review.baseline import (
    ACCEPT,
    CLEAN,
    DEFECTIVE,
    EXCLUDE,
    PREDICTION_FIELDS,
    Baseline,
    Shown,
    ShownTile,
)
from pipeline.scans.warp import Warp

_STILL = 0.02  # px; less is the App's rounding, not a move
_VERDICT_TAGS = {CLEAN: "good", "good": "good", DEFECTIVE: "defective"}
KNOWN_TAGS = {*_VERDICT_TAGS, EXCLUDE, ACCEPT}


def tags_of(thing: Mapping) -> set[str]:
    return {tag.strip().casefold() for tag in thing.get("tags") or ()}


def detections_of(sample: Mapping, field: str) -> list[dict]:
    return (sample.get(field) or {}).get("detections") or []


def collect_fixes(
    baseline: Baseline, samples: Mapping[str, Mapping], who: str, when: str
) -> list[Fix]:
    """The fixes for `samples` (stored documents by id). `baseline` is brought up to date."""
    edits = _Edits(baseline)
    present = [(tile, samples[key]) for key, tile in baseline.tiles.items() if key in samples]
    for step in (edits.read_boxes, edits.read_accepted, edits.read_tags):
        for tile, sample in present:
            step(tile, sample)
    return edits.fixes(who, when)


class _Edits:
    def __init__(self, baseline: Baseline) -> None:
        self._base, self._warp = baseline, Warp.from_bytes(baseline.warp)
        self._before = dict(baseline.boxes)
        # Tiles overlap, so a subject may have several wishes. Each says only what it changes.
        self._labels: dict[str, list[str]] = defaultdict(list)
        self._places: dict[str, list[tuple | None]] = defaultdict(list)
        self._marks: dict[str, list[Any]] = defaultdict(list)

    def read_boxes(self, tile: ShownTile, sample: Mapping) -> None:
        width, height = geometry.sizes(np.array(tile.window)).tolist()
        drawn = {
            str(d["_id"]): d for d in detections_of(sample, "ground_truth") if d.get("bounding_box")
        }
        gone = {shown.subject: shown for key, shown in tile.boxes.items() if key not in drawn}
        now = {}
        for key, detection in drawn.items():
            corners = panels.from_relative(detection["bounding_box"], width, height)
            label = detection.get("label") or ""
            # A script may put a new object in a box's place, and carry its box_id over.
            shown = tile.boxes.get(key) or gone.pop(detection.get("box_id") or "", None)
            if shown:
                self._change(tile, shown, label, corners)
            elif geometry.sizes(corners).min() < 0.5:
                continue  # a click, not a box
            subject = shown.subject if shown else self._add(tile, key, label, corners)
            now[key] = Shown(subject=subject, label=label, corners=corners.tolist())
        for subject in gone:
            self._places[subject].append(None)
        tile.boxes = now

    def read_accepted(self, tile: ShownTile, sample: Mapping) -> None:
        guesses = (d for field in PREDICTION_FIELDS for d in detections_of(sample, field))
        tagged = {str(d["_id"]) for d in guesses if ACCEPT in tags_of(d)} & tile.predictions.keys()
        for key in sorted(tile.accepted.keys() - tagged):
            self._set(*tile.accepted.pop(key))
        for key in sorted(tagged - tile.accepted.keys()):
            box = tile.predictions[key]
            rivals = {s: overlap(box, other) for s, other in self._base.boxes.items()}
            subject = max(rivals, key=rivals.__getitem__, default=None)
            if subject is None or rivals[subject] <= 0.33:
                subject = _new_subject(key)
            tile.accepted[key] = subject, self._before.get(subject)
            self._set(subject, box)

    def read_tags(self, tile: ShownTile, sample: Mapping) -> None:
        was, now = set(tile.tags), tags_of(sample) & KNOWN_TAGS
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
            for subject in self._before:
                self._places[subject].append(None)
        tile.tags, tile.verdict = sorted(now), sample.get("verdict")

    def fixes(self, who: str, when: str) -> list[Fix]:
        base = self._base
        wishes = {
            subject: self._box_wishes(subject) for subject in sorted({*self._labels, *self._places})
        }
        for subject, (*_, last) in wishes.items():
            base.boxes.pop(subject, None)
            base.boxes |= {subject: last} if last else {}
        wishes = {s: own for s, own in wishes.items() if own != [self._before.get(s)]}
        if base.boxes and base.marked == "good" and "verdict" not in self._marks:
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
        step = corners - shown.corners
        moved = np.abs(step).max() > _STILL
        known = self._before.get(shown.subject)
        if label != shown.label or (moved and not known):
            self._labels[shown.subject].append(label)
        if moved or (label != shown.label and not known):
            if known:
                # Only the edges that were dragged move: the tile may show just part of the box.
                whole = self._warp.boxes_to_template(np.array([known[1:]]))[0]
                own = geometry.shifted(whole, -tile.window[0], -tile.window[1])
                at_rim = (
                    np.abs(corners - np.array([0, 0, *geometry.sizes(np.array(tile.window))])) < 0.5
                )
                slid = np.allclose(step[:2], step[2:], atol=_STILL)
                corners = np.where(slid | at_rim | (np.abs(step) <= _STILL), own + step, corners)
            self._places[shown.subject].append(self._to_raw(tile, corners))

    def _add(self, tile: ShownTile, key: str, label: str, corners: np.ndarray) -> str:
        """The subject of a newly drawn box: that of its twin, if another tile has drawn one."""
        box: Any = (label, *self._to_raw(tile, corners))
        here = {shown.subject for shown in tile.boxes.values()}
        for subject, other in self._base.boxes.items():
            if subject in here or subject in self._base.raw or other[0] != label:
                continue
            ours, theirs = np.array(box[1:]), np.array(other[1:])
            smaller = min(geometry.areas(ours), geometry.areas(theirs))
            elsewhere = any(
                subject == s.subject for t in self._base.tiles.values() for s in t.boxes.values()
            )
            if elsewhere and geometry.areas(geometry.intersection(ours, theirs)) > 0.6 * smaller:
                if geometry.areas(ours) > 1.2 * smaller:  # the other was a piece at a seam
                    self._places[subject].clear()
                    self._set(subject, box)
                return subject
        self._set(_new_subject(key), box)
        return _new_subject(key)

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


def _new_subject(key: str) -> str:
    return f"new-{files.hash_values(key)[:8]}"
