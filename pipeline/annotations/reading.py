"""Reads every label file of a raw folder, whatever mix of tools wrote them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from aoi.pipeline.annotations import documents
from aoi.pipeline.annotations.documents import Document, Entry
from aoi.pipeline.annotations.formats import FORMATS, yolo
from aoi.pipeline.annotations.placing import class_namer, identify, place_boxes
from aoi.pipeline.boxes import Box
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing, stem_of
from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import Finding, InputError, Severity
from aoi.pipeline.params import AnnotateParams
from aoi.pipeline.rows import ImageRow
from aoi.pipeline.workers import progress

_SUFFIXES = {suffix for each in FORMATS.values() for suffix in each.SUFFIXES}
_NOTES = ("readme", "license", "labelmap.", "notes.json")
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, ArithmeticError)
_SAME_EDGE = 1.01  # px by which two formats may round one edge differently


@dataclass
class RawLabels:
    """Boxes by image and id. An image with none is clean; one that is absent is unlabelled."""

    boxes: dict[str, dict[str, Box]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    formats: Counter[str] = field(default_factory=Counter)
    respelt: dict[str, str] = field(default_factory=dict)  # taken for the class of that name
    findings: list[Finding] = field(default_factory=list)


def read_labels(
    listing: Listing,
    images: Sequence[ImageRow],
    params: AnnotateParams,
    *,
    open_classes: bool = False,
) -> RawLabels:
    """Read the label files of `listing` for `images`. A bad file gives a finding, not an error.

    With `open_classes`, any class name is accepted.
    """
    reader = _Reader(listing, images, params, open_classes)
    for path in progress(listing.others, "annotate"):
        try:
            reader.read_file(path)
        except (InputError, OSError) as error:
            reader.labels.findings.append(Finding.of_error("label-file", path, error))
    reader.labels.findings += [
        Finding("note", "spelling", ".", f"the class {spelling!r} is read as {name!r}")
        for spelling, name in sorted(reader.labels.respelt.items())
    ]
    return reader.labels


class _Reader:
    def __init__(
        self,
        listing: Listing,
        images: Sequence[ImageRow],
        params: AnnotateParams,
        open_classes: bool,
    ) -> None:
        self.labels = RawLabels()
        self._listing, self._params = listing, params
        self._images = {row["image"]: row for row in images}
        self._finder = ImageFinder([*listing.images, *listing.excluded_images])
        self._namer, self._name_of = class_namer(params, open_classes), cache(self._note_spelling)
        self._numberings: dict[str, dict[str, str]] = {}
        self._class_lists: set[str] = set()
        for path in filter(yolo.NAMES_FILE.search, listing.others):
            self._read_class_list(path)

    def read_file(self, path: str) -> None:
        """Add one file's boxes and findings to `labels`. Raises InputError if it is malformed."""
        suffix = path.rpartition(".")[2].lower()
        if path in self._class_lists:
            return None
        if suffix not in _SUFFIXES or self._is_about_the_export(path):
            return self._report(path, "note", "unused-file", "is no image or label file", None)
        try:
            content = documents.load(f"{self._listing.root}/{path}", suffix)
        except InputError as error:
            # Text labels are named like their image. Any other text is someone's notes.
            if suffix != "txt" or self._is_named_like_an_image(path):
                raise
            return self._report(path, "warning", "unused-file", str(error), None)
        document = Document(path, content, self._params, partial(self._numbering, path))
        name = self._format_of(document, suffix)
        if name is None:
            return self._report(path, "warning", "unused-file", "is in no known label format", None)
        try:
            for entry in FORMATS[name].read(document):
                self._add_entry(entry, path)
        except _MALFORMED as error:
            detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:100]
            raise InputError(f"is not valid {name}: {detail}") from None
        if suffix != "txt" or content.strip():  # an empty file is in every text format
            self.labels.formats[name] += 1
        self.labels.findings += [Finding.of_error("label-line", path, p) for p in document.problems]
        return None

    def _note_spelling(self, spelling: str) -> str | None:
        name = self._namer(spelling)
        if name and name != spelling.strip() and class_key(name) == class_key(spelling):
            self.labels.respelt[spelling.strip()] = name
        return name

    def _is_named_like_an_image(self, path: str) -> bool:
        stem, is_text = stem_of(path.rpartition("/")[2]), path.lower().endswith(".txt")
        return self._finder.find(stem, path, deeppcb_names=is_text) is not None

    def _is_about_the_export(self, path: str) -> bool:
        if "imagesets/" in path.lower():
            return True
        is_note = path.lower().rpartition("/")[2].startswith(_NOTES)
        return is_note and not self._is_named_like_an_image(path)

    def _format_of(self, document: Document, suffix: str) -> str | None:
        for name, label_format in FORMATS.items():
            if suffix in label_format.SUFFIXES and label_format.recognises(document):
                return name
        if suffix == "txt" and not document.content.strip():  # which fits both text formats
            is_yolo = document.class_names() and self._params.text_format != "deeppcb"
            return "yolo" if is_yolo else "deeppcb"
        named_like_an_image = self._is_named_like_an_image(document.path)
        if suffix == "txt" and named_like_an_image:
            return "deeppcb"  # so malformed that every line is reported
        if named_like_an_image:
            raise InputError("is named like an image, but is in no known label format")
        return None

    def _add_entry(self, entry: Entry, path: str) -> None:
        report = partial(self._report, path)
        try:
            image, by_first_name = self._image_of(entry, path)
        except InputError as error:
            return report("error", "ambiguous-image", str(error), entry.line)
        if image is None:
            name = entry.names[0].replace("\\", "/").lstrip("/")
            if not self._listing.is_excluded(name):
                report(
                    "error", "orphan-file", f"labels {name}, but there is no such image", entry.line
                )
        elif image in self._images:
            if not by_first_name and "/" not in entry.names[0]:
                report(
                    "warning", "renamed-file", f"is named like no image, and labels {image}", None
                )
            boxes = place_boxes(entry, self._images[image], self._params, self._name_of, report)
            if image not in self.labels.boxes:
                self.labels.boxes[image], self.labels.sources[image] = identify(boxes), path
            elif not _agree(boxes, list(self.labels.boxes[image].values())):
                cause = f"labels {image} differently from {self.labels.sources[image]}"
                report("error", "labelled-twice", cause, entry.line)
        elif entry.boxes and not self._listing.is_excluded(image):
            report("warning", "orphan-file", f"labels {image}, which is not a scan", entry.line)
        return None

    def _image_of(self, entry: Entry, path: str) -> tuple[str | None, bool]:
        """The image that an entry labels, and whether the entry's first name found it."""
        for nth, name in enumerate(entry.names):
            if name and (image := self._finder.find(name, path, deeppcb_names=entry.deeppcb_names)):
                return image, nth == 0
        return None, False

    def _read_class_list(self, path: str) -> None:
        try:
            names = yolo.read_class_names(self._listing.root / path)
            if names is None:
                return
            if self._numberings.setdefault(path.rpartition("/")[0], names) != names:
                raise InputError("numbers the classes differently from another list beside it")
        except (InputError, OSError) as error:
            self.labels.findings.append(Finding.of_error("class-list", path, error))
        self._class_lists.add(path)

    def _numbering(self, path: str) -> dict[str, str] | None:
        """The class names by number from the nearest YOLO class list at or above `path`."""
        while path and self._numberings:
            path = path.rpartition("/")[0]
            if path in self._numberings:
                return self._numberings[path]
        return None

    def _report(
        self, path: str, severity: Severity, check: str, cause: str, line: int | None
    ) -> None:
        self.labels.findings.append(Finding(severity, check, path, cause, line))


def _agree(ours: list[Box], theirs: list[Box]) -> bool:
    """Whether two exports hold the same boxes, give or take their formats' rounding."""

    def rough(box: Box) -> tuple[str, list[int]]:
        return box.label, [round(edge) for edge in box.xyxy]

    return len(ours) == len(theirs) and all(
        a.label == b.label and max(abs(p - q) for p, q in zip(a.xyxy, b.xyxy)) <= _SAME_EDGE
        for a, b in zip(sorted(ours, key=rough), sorted(theirs, key=rough))
    )
