"""Reads every label file of a raw folder, whatever mix of tools wrote them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, partial

from aoi.pipeline.annotations.class_lists import NAMES_FILE, ClassList, read_class_list
from aoi.pipeline.annotations.documents import Document, Entry, verdict_of
from aoi.pipeline.annotations.formats import FORMATS, cvat
from aoi.pipeline.annotations.placing import class_namer, identify, place_shapes
from aoi.pipeline.annotations.prelabels import UNCHECKED, without_markers
from aoi.pipeline.annotations.shapes import describe_malformed
from aoi.pipeline.catalog import parsing
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import Listing, stem_of, unpacked_folders
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system.errors import MALFORMED, Finding, InputError, Severity, counted
from aoi.pipeline.system.workers import progress

_SUFFIXES = {suffix for each in FORMATS.values() for suffix in each.SUFFIXES}
_NOTES = ("readme", "license", "labelmap.", "label_list.", "notes.json")
_SAME_EDGE = 1.01  # px by which two formats may round one edge differently
_CVAT_YOLO_FOLDER = re.compile(r"(^|/)obj_[^/]+_data/")
UNOPENED = "unopened-task"  # the check for an image with no box that was perhaps never annotated


@dataclass
class RawLabels:
    """What the label files say, before corrections.

    `boxes` is by image and box id. An image with no boxes there is clean, and one that is absent is
    unlabelled. `sources` has each image's label file, and `formats` counts the files by format.
    """

    boxes: dict[str, dict[str, Box]] = field(default_factory=dict)
    ignored: dict[str, list[Box]] = field(default_factory=dict)  # see `placing.PlacedBoxes`
    tagged: dict[str, str] = field(default_factory=dict)  # the verdicts that tags give
    sources: dict[str, str] = field(default_factory=dict)
    unopened: dict[str, Finding] = field(
        default_factory=dict
    )  # by image; see `Entry.maybe_unopened`
    formats: Counter[str] = field(default_factory=Counter)
    respelt: dict[str, str] = field(default_factory=dict)  # each variant spelling's class
    findings: list[Finding] = field(default_factory=list)


def read_labels(
    listing: Listing,
    images: Sequence[ImageRow],
    params: AnnotateParams,
    *,
    open_classes: bool = False,
) -> RawLabels:
    """Read the label files of `listing` for `images`. A bad file gives a finding, not an exception.

    With `open_classes`, any class name is accepted.
    """
    if not listing.others:
        return RawLabels()
    reader = _Reader(listing, images, params, open_classes)
    for path in progress(listing.others, "annotate"):
        try:
            reader.read_file(path)
        except (InputError, OSError) as error:
            reader.labels.findings.append(Finding.of_error("label-file", path, error))
    labels = reader.labels
    labels.unopened = {i: f for i, f in labels.unopened.items() if i not in labels.sources}
    judged = {row["image"] for row in images if row["given_verdict"]}
    labels.findings += [f for image, f in labels.unopened.items() if image not in judged]
    labels.findings += [
        Finding("note", "spelling", ".", f"the class {spelling!r} is read as {name!r}")
        for spelling, name in sorted(labels.respelt.items())
    ]
    return labels


def read_tags(listing: Listing, images: Sequence[ImageRow], params: AnnotateParams) -> RawLabels:
    """Read only the verdicts that tags give, for a task without boxes. It has no findings."""
    tagging = [path for path in listing.others if path.lower().endswith((".json", ".xml"))]
    read = read_labels(replace(listing, others=tagging), images, params, open_classes=True)
    sources = {image: read.sources[image] for image in read.tagged}
    return RawLabels(tagged=read.tagged, sources=sources)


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
        self._templates = {*listing.images, *filter(None, (row["template"] for row in images))}
        self._templates -= self._images.keys()
        self._finder = ImageFinder([*listing.images, *listing.excluded_images, *self._images])
        self._namer, self._name_of = class_namer(params, open_classes), cache(self._note_spelling)
        self._numberings: dict[str, ClassList] = {}
        self._class_lists: set[str] = set()
        for path in filter(NAMES_FILE.search, listing.others):
            self._read_class_list(path)

    def read_file(self, path: str) -> None:
        """Add one file's boxes and findings to `labels`. Raises InputError if it is malformed."""
        suffix = path.rpartition(".")[2].lower()
        if path in self._class_lists:
            return None
        if suffix == "zip" and not any(map(self._is_folder, unpacked_folders(path))):
            cause = "is a zip, which only `aoi add` unpacks; run that on this raw folder"
            return self._report(path, "warning", "unused-file", cause, None)
        if suffix not in _SUFFIXES or self._is_about_the_export(path):
            return self._report(path, "note", "unused-file", "is no image or label file", None)
        try:
            content = parsing.load(f"{self._listing.root}/{path}", suffix)
        except InputError as error:
            # Text labels are named like their image. Any other text is someone's notes.
            if suffix != "txt" or self._is_named_like_an_image(path):
                raise
            return self._report(path, "warning", "unused-file", str(error), None)
        numbering, is_template = partial(self._numbering, path), partial(self._is_template, path)
        document = Document(path, content, self._params, numbering, is_template)
        name = self._format_of(document, suffix)
        if name is None and "split" in document.stem.casefold():  # the stage `ingest` read it
            return self._report(path, "note", "unused-file", "holds no labels", None)
        if name is None:
            return self._report(path, "warning", "unused-file", "is in no known label format", None)
        is_finished = any(_is_named_by(path, pattern) for pattern in self._params.finished)
        try:
            for entry in FORMATS[name].read(document):
                if is_finished:
                    entry = entry._replace(maybe_unopened=None)
                elif suffix == "txt" and not entry.shapes and self._is_yolo_of_cvat(path):
                    entry = entry._replace(maybe_unopened=cvat.MAYBE_UNOPENED)
                self._add_entry(entry, path)
        except MALFORMED as error:
            raise InputError(f"is not valid {name}: {describe_malformed(error)}") from None
        if suffix != "txt" or content.strip():  # an empty file is in every text format
            self.labels.formats[name] += 1
        self.labels.findings += document.findings
        return None

    def _note_spelling(self, spelling: str) -> str | None:
        name = self._namer(spelling)
        if name and name != spelling.strip() and class_key(name) == class_key(spelling):
            self.labels.respelt[spelling.strip()] = name
        return name

    def _is_named_like_an_image(self, path: str) -> bool:
        stem, is_text = stem_of(path.rpartition("/")[2]), path.lower().endswith(".txt")
        return self._finder.find(stem, path, deeppcb_names=is_text) is not None

    def _is_yolo_of_cvat(self, path: str) -> bool:
        classes = self._numbering(path)
        return bool(_CVAT_YOLO_FOLDER.search(path) or (classes and classes.from_cvat))

    def _is_folder(self, path: str) -> bool:
        return (self._listing.root / path).is_dir()

    def _is_template(self, path: str, name: str) -> bool:
        return self._finder.find(name, path) in self._templates

    def _is_about_the_export(self, path: str) -> bool:
        if "imagesets/" in path.lower():
            return True
        is_note = path.lower().rpartition("/")[2].startswith(_NOTES)
        return is_note and not self._is_named_like_an_image(path)

    def _format_of(self, document: Document, suffix: str) -> str | None:
        for name, label_format in FORMATS.items():
            if suffix in label_format.SUFFIXES and label_format.recognises(document):
                return name
        if suffix == "txt" and not document.lines():  # which fits both text formats
            is_yolo = document.class_list() and self._params.text_format != "deeppcb"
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
            self._label(image, entry, path)
        elif entry.shapes and not self._listing.is_excluded(image):
            report("warning", "orphan-file", f"labels {image}, which is not a scan", entry.line)
        return None

    def _label(self, image: str, entry: Entry, path: str) -> None:
        """Record what `entry`, from the file `path`, says of `image`."""

        def finding(severity: Severity, check: str, cause: str, line: int | None) -> Finding:
            if image not in cause and not _share_a_name(image, path):
                cause = f"{image}: {cause}"
            return Finding(severity, check, path, cause, line, image)

        def report(severity: Severity, check: str, cause: str, line: int | None) -> None:
            self.labels.findings.append(finding(severity, check, cause, line))

        if UNCHECKED not in self._params.classes:  # `aoi import` reads the markers itself
            if (checked := without_markers(entry)) is None:
                report("note", "unchecked", "has pre-labels that nobody has checked", None)
                return
            entry = checked
        labels, row = self.labels, self._images[image]
        boxes, ignored = place_shapes(entry, row, self._params, self._name_of, report)
        if ignored:
            labels.ignored.setdefault(image, ignored)
            regions = counted(len(ignored), "region")
            cause = f"marks {regions} as difficult, crowd or ignored, to be left out"
            report("note", "ignored-region", cause, entry.line)
        if verdict := verdict_of(entry.tags):
            earlier = labels.tagged.get(image)
            labels.tagged[image] = "defective" if earlier == "defective" else verdict
        if not boxes and (ignored or entry.tags):  # it is not known to be free of objects
            labels.sources.setdefault(image, path)
        elif not entry.shapes and entry.maybe_unopened:
            labels.unopened[image] = finding("warning", UNOPENED, entry.maybe_unopened, entry.line)
        elif image not in labels.boxes:
            labels.boxes[image], labels.sources[image] = identify(boxes), path
        elif not _agree(boxes, list(labels.boxes[image].values())):
            other = labels.sources[image]
            how = "twice, and differently" if other == path else f"differently from {other}"
            report("error", "labelled-twice", f"labels {image} {how}", entry.line)

    def _image_of(self, entry: Entry, path: str) -> tuple[str | None, bool]:
        """The image that an entry labels, and whether the entry's first name fits it."""
        ambiguity = None
        for nth, name in enumerate(entry.names):
            try:
                image = name and self._finder.find(name, path, deeppcb_names=entry.deeppcb_names)
            except InputError as error:  # a later name may settle it, as with its extension
                ambiguity = ambiguity or error
                continue
            if image and (ambiguity is None or _share_a_name(image, path)):
                return image, nth == 0 or ambiguity is not None
        if ambiguity:
            raise ambiguity
        return None, False

    def _read_class_list(self, path: str) -> None:
        folder = path.rpartition("/")[0]
        try:
            if (listed := read_class_list(self._listing.root / path)) is None:
                return
            other = self._numberings.setdefault(folder, listed)
            if any(other.names.get(n, name) != name for n, name in listed.names.items()):
                raise InputError("numbers the classes differently from another list beside it")
            if other.names or other.ambiguous:  # unless it is malformed
                self._numberings[folder] = max(other, listed, key=_detail)
        except (InputError, OSError) as error:
            self.labels.findings.append(Finding.of_error("class-list", path, error))
            self._numberings[folder] = ClassList()
        self._class_lists.add(path)

    def _numbering(self, path: str) -> ClassList | None:
        """The nearest YOLO class list at or above `path`."""
        while path and self._numberings:
            path = path.rpartition("/")[0]
            if path in self._numberings:
                return self._numberings[path]
        return None

    def _report(
        self, path: str, severity: Severity, check: str, cause: str, line: int | None
    ) -> None:
        self.labels.findings.append(Finding(severity, check, path, cause, line))


def _is_named_by(path: str, pattern: str) -> bool:
    """Whether `pattern` is the path, a folder that holds it, or a glob that matches either."""
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    return f"{path}/".startswith(f"{pattern}/") or fnmatchcase(f"{path}/", f"{pattern}/*")


def _share_a_name(image: str, path: str) -> bool:
    """Whether a label file is named after its image, so that a message need not name both."""
    name, stem = image.rpartition("/")[2].casefold(), stem_of(path.rpartition("/")[2]).casefold()
    return stem in (name, stem_of(name), deeppcb.pair_name(stem_of(name)))


def _detail(listed: ClassList) -> tuple[bool, int, int]:
    """A sort key by which, of two class lists in one folder, the more informative is greater."""
    return listed.from_label_studio, listed.keypoint_values, len(listed.names)


def _agree(ours: list[Box], theirs: list[Box]) -> bool:
    """Whether two exports hold the same boxes, give or take their formats' rounding."""

    def rough(box: Box) -> tuple[str, list[int]]:
        return box.label, [round(edge) for edge in box.xyxy]

    return len(ours) == len(theirs) and all(
        a.label == b.label and max(abs(p - q) for p, q in zip(a.xyxy, b.xyxy)) <= _SAME_EDGE
        for a, b in zip(sorted(ours, key=rough), sorted(theirs, key=rough))
    )
