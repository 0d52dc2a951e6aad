"""Checks a use of the App's tag menu, so that one click cannot change more than was meant."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import fiftyone as fo
from fiftyone import ViewField as F

from aoi.pipeline.review.documents import (
    ACCEPT,
    CLEAN,
    LABELS,
    OFFERS,
    PREDICTIONS,
    SAMPLE_TAGS,
    meaning,
    meanings,
)
from aoi.pipeline.review.refusals import SYNTHETIC, RefusedError
from aoi.pipeline.review.store import ReviewStore
from aoi.pipeline.system.errors import counted


class UnconfirmedError(Exception):
    """A change that needs the annotator's confirmation. The message is the question."""


@dataclass(frozen=True)
class Tagging:
    """Tags to add to, or remove from, the samples of `view` or their boxes."""

    view: fo.DatasetView
    changes: Mapping[str, bool]  # by tag, whether it is added
    on_labels: bool
    has_selection: bool  # if not, `view` is all that the grid shows
    picks_boxes: bool  # whether the boxes were selected one by one
    layers: Collection[str] | None = None  # those that are switched on; None for all

    def begin(self, store: ReviewStore, *, confirmed: bool) -> tuple[Mapping[str, bool], str]:
        """Raise RefusedError or UnconfirmedError, or else carry out an `accept` on whole samples.

        Returns the changes that are left for FiftyOne to make, and a notice for the screen.
        """
        self._check()
        if not self.has_selection and not confirmed:
            self._ask()
        accepts = [tag for tag in self._added if self.on_labels and meaning(tag) == ACCEPT]
        if accepts and self.picks_boxes:
            self._check_classes(store)
        if not accepts or self.picks_boxes:
            return self.changes, ""
        others = {tag: is_added for tag, is_added in self.changes.items() if tag not in accepts}
        return others, self._accept_where_unlabelled(store, accepts)

    @property
    def _added(self) -> list[str]:
        return [tag for tag, is_added in self.changes.items() if is_added]

    @property
    def _samples(self) -> fo.DatasetView:
        """The whole samples behind `view`, without its filters on labels."""
        ids = self.view.values("sample_id" if self.view._is_generated else "id")
        return self.view._root_dataset.select(set(ids))

    def _check(self) -> None:
        """Refuse sample tags on patches, any tag on synthetic samples, `clean` on hidden labels."""
        if self.view._is_generated and not self.on_labels:
            raise RefusedError(
                "a patch has no sample tags; tag its label, or leave the patches view"
            )
        whole = self._samples
        if whole.match(F("synthetic")).count():
            raise RefusedError(SYNTHETIC)
        if self._cleans and len(_values(self.view, LABELS)) < len(_values(whole, LABELS)):
            raise RefusedError("clean would delete labels that this view hides; clear its filters")

    @property
    def _cleans(self) -> bool:
        return not self.on_labels and CLEAN in meanings(self._added)

    def _ask(self) -> None:
        correcting = (ACCEPT,) if self.on_labels else SAMPLE_TAGS
        steps = [
            f"add {tag} to" if is_added else f"remove {tag} from"
            for tag, is_added in self.changes.items()
            if meaning(tag) in correcting
        ]
        if steps:
            samples = counted(self._samples.count(), "sample")
            question = f"Nothing is selected. Really {' and '.join(steps)} this view's {samples}?"
            if self._cleans and (boxes := len(_values(self.view, LABELS))):
                question += f" That deletes {counted(boxes, 'box', 'boxes')}."
            raise UnconfirmedError(question)

    def _check_classes(self, store: ReviewStore) -> None:
        """Refuse to accept a prediction whose label is no class, such as `unexplained`."""
        classes = self.view._root_dataset.default_classes
        keys = {key for layer in OFFERS for key in _values(self.view, layer)}
        for record in store.records_of(self._samples.distinct("image")):
            for key, box in record.offers.items():
                if key in keys and (label := record.as_label(box).label) not in classes:
                    raise RefusedError(
                        f"{label!r} is not one of annotate.classes; draw a box there"
                    )

    def _accept_where_unlabelled(self, store: ReviewStore, tags: list[str]) -> str:
        """Tag the predictions that overlap no label. Returns a notice if any boxes were skipped."""
        shown = [layer for layer in OFFERS if self.layers is None or layer in self.layers]
        keys = _values(self.view, PREDICTIONS) if PREDICTIONS in shown else []
        scores = dict(zip(keys, _values(self.view, PREDICTIONS, "confidence")))
        classes = self.view._root_dataset.default_classes
        records = store.records_of(self._samples.distinct("image"))
        taken = [key for record in records for key in record.unlabelled_offers(scores, classes)]
        if taken:
            self.view.select_labels(ids=taken, fields=PREDICTIONS).tag_labels(tags, PREDICTIONS)
        if not (left := sum(len(_values(self.view, layer)) for layer in shown) - len(taken)):
            return ""
        return (
            f"Accepted {len(taken):,} and left {left:,}. To accept a weak prediction, a proposal "
            "or one that lies on a label, open its sample and select the box."
        )


def _values(view: fo.DatasetView, layer: str, attribute: str = "id") -> list[Any]:
    """One attribute of every box that `view` shows in a layer."""
    if not view.has_field(layer):
        return []
    return view.values(view._get_label_field_path(layer, attribute)[1], unwind=True)
