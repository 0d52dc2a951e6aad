"""A commit, an experiment or the workspace, read without checking anything out."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from aoi.pipeline.catalog.cad_package import hash_template
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import (
    INHERITED_FILE,
    MANIFEST_FILE,
    ModelManifest,
    read_image_hashes,
)
from aoi.pipeline.schema.params import FROM_SCRATCH, ONNX, DatasetParams, params_class
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import git, params_file
from aoi.project.code import fingerprints
from aoi.project.dvc_store import DvcStore

WORKSPACE = "workspace"
_TABLES = (tables.IMAGES, tables.LABELS, tables.BOXES, tables.SPLITS, tables.PREDICTIONS)


class Revision:
    """Reads the parameters, results and files of one git revision, or of the workspace."""

    def __init__(self, root: Path, store: DvcStore, name: str, fetch: bool = False) -> None:
        """With `fetch`, what the local cache lacks is downloaded from the DVC remote."""
        self._may_fetch = fetch
        self.root, self.name, self._store = root, name, store
        self.commit = None if name == WORKSPACE else store.resolve(name)
        self.text = cache(self._text)

    @cached_property
    def entries(self) -> dict[str, JsonObject]:
        """Each dataset's parameters, as written."""
        return self._yaml(params_file.FILE).get("datasets") or {}

    def has_results(self, dataset: str) -> bool:
        """Whether the dataset was evaluated at this revision."""
        return dataset in self.entries and f"evaluate@{dataset}" in self._lock

    def has_evaluated_model(self, dataset: str) -> bool:
        """Whether the dataset's results are those of this revision's model, and no earlier one."""
        folder = f"models/{dataset}"
        return self.inputs("evaluate", dataset).get(folder, "") == self._outputs.get(folder)

    def params(self, dataset: str) -> DatasetParams:
        """The dataset's parameters at this revision."""
        try:
            return params_class(self.entries[dataset]).model_validate(self.entries[dataset])
        except ValueError as error:
            raise InputError(f"{params_file.FILE} at {self.name} is not valid: {error}") from None

    def metrics(self, dataset: str) -> JsonObject:
        """The dataset's metrics.json at this revision."""
        path = f"reports/{dataset}/metrics.json"
        try:
            return json.loads(self.text(path) or "")
        except ValueError:
            raise InputError(
                f"{self.name} has no readable {path}; run `dvc repro`, and commit it"
            ) from None

    def results(self, dataset: str) -> Results:
        """The dataset's tables at this revision."""
        paths = [
            f"data/derived/{dataset}/{tables.file_name(s)}" for s in (*_TABLES, tables.INSPECTIONS)
        ]
        found = self._locate({path: self._outputs.get(path) for path in paths})
        if missing := [path for path in paths[:-1] if path not in found]:
            raise self._lacks(f"{dataset}'s tables", missing)
        images, labels, boxes, splits, predictions = (
            tables.read(found[path], schema) for path, schema in zip(paths, _TABLES)
        )
        # A comparison can do without these: it then takes each verdict from the calls.
        inspections = (
            tables.read(found[paths[-1]], tables.INSPECTIONS) if paths[-1] in found else None
        )
        params, inherited = self.params(dataset), frozenset[str]()
        if params.train.start_from != FROM_SCRATCH:
            with self.model(dataset) as folder:
                inherited = read_image_hashes(folder, INHERITED_FILE)
        threshold, task = self.metrics(dataset)["threshold"], get_task(params.task)
        return Results(
            images, labels, boxes, splits, predictions, threshold, task, inspections, inherited
        )

    @contextmanager
    def model(self, dataset: str) -> Iterator[Path]:
        """A temporary copy of the dataset's model folder at this revision."""
        folder = f"models/{dataset}"
        paths = self._files_in(folder, self._outputs.get(folder), None, f"{dataset}'s model")
        with tempfile.TemporaryDirectory(prefix="aoi-") as scratch:
            for name, path in paths.items():
                shutil.copyfile(path, Path(scratch, Path(name).name))
            yield Path(scratch)

    def model_name(self, dataset: str) -> str | None:
        """The NAME@HASH of the dataset's model at this revision; None if it has none.

        It comes from metrics.json if that describes this model, and else from DVC's cache.
        """
        folder = f"models/{dataset}"
        if not (version := self._outputs.get(folder)):
            return None
        if self.has_evaluated_model(dataset) and (name := self.metrics(dataset).get("model_name")):
            return name
        (path,) = self._files_in(folder, version, [MANIFEST_FILE], f"{dataset}'s model").values()
        return ModelManifest.model_validate_json(path.read_bytes()).name

    def output(self, path: str) -> Path | None:
        """Where this revision's version of a stage's output file can be read, if anywhere."""
        return self._locate({path: self._outputs.get(path)}).get(path)

    def inputs(self, stage: str, dataset: str) -> dict[str, str]:
        """By path, the md5 of each file or folder that a stage last ran with."""
        return {
            d["path"]: d["md5"] for d in self._lock.get(f"{stage}@{dataset}", {}).get("deps", ())
        }

    def used_params(self, stage: str, dataset: str) -> JsonObject:
        """The parameters that a stage last ran with, by their keys below the dataset's name."""
        used = self._lock.get(f"{stage}@{dataset}", {}).get("params", {}).get(params_file.FILE, {})
        return {key.split(".", 2)[2]: value for key, value in used.items()}

    def raw_files(self, dataset: str, images: pd.DataFrame) -> list[tuple[Path, Path | None]]:
        """The file of each row of `images`, and that of its template."""
        folder, templates = f"data/raw/{dataset}", images.dropna(subset="template")
        hashes = dict(zip(images["image"], images["hash"]))
        hashes |= zip(templates["template"], templates["template_hash"])
        found = {
            name: path
            for name, wanted in hashes.items()
            if (path := self.root / folder / name).exists() and hash_template(path) == wanted
        }
        if elsewhere := hashes.keys() - found.keys():
            version = self.inputs("ingest", dataset).get(folder)
            found |= self._files_in(folder, version, elsewhere, f"{dataset}'s new test images")
            # DVC's cache gives single files, so a Gerber layer would come without its drill files.
            for name in elsewhere & set(templates["template"]):
                if files.hash_file(found[name]) != hashes[name]:
                    raise InputError(f"{folder}/{name} has changed; check out the newer revision")
        return [
            (found[image], found.get(template))
            for image, template in zip(images["image"], images["template"])
        ]

    def code(self, dataset: str) -> dict[str, str | None]:
        """By stage, the fingerprint of the code that it last ran with."""
        return {
            stage: self.inputs(stage, dataset).get(f"data/derived/{dataset}/code/{stage}")
            for stage in fingerprints.STAGES
        }

    def staleness(self, dataset: str) -> list[str]:
        """The reasons why dvc.lock is out of date for the dataset; empty if it is up to date."""
        reasons = []
        # A project that only installs aoi does not record which code a commit was meant for.
        has_code = self.commit is None or self.text("stages/check.py") is not None
        read = fingerprints.installed if self.commit is None else self.text
        for stage, ran_with in self.code(dataset).items():
            for key, value in self.used_params(stage, dataset).items():
                now = self.entries.get(dataset, {})
                for part in key.split("."):
                    now = now.get(part, {})
                if now != value:
                    reasons.append(f"{key} in {params_file.FILE} changed")
            reasons += [
                f"{path} changed"
                for path, md5 in self.inputs(stage, dataset).items()
                if not path.startswith(f"data/derived/{dataset}/code/")
                and self._hash(path) not in (md5, None)
            ]
            if has_code:
                params = self.params(dataset)
                fingerprint = fingerprints.fingerprint(stage, params, read, self.root)
                if hashlib.md5(fingerprint.encode()).hexdigest() != ran_with:
                    has_file = stage == "train" and params.train.model == ONNX
                    file = f"{params.train.weights} or " if has_file else ""
                    reasons.append(f"{file}the code of {stage} changed")
        metrics = f"reports/{dataset}/metrics.json"
        if self._store.hash_of(self.root / metrics, self.commit) != self._outputs.get(metrics):
            reasons.append(f"{metrics} is not the one that evaluate wrote")
        return list(dict.fromkeys(reasons))

    def _text(self, path: str) -> str | None:
        if self.commit:
            return git.ask(self.root, "show", f"{self.commit}:./{path}")
        return (
            (self.root / path).read_text("utf-8", "surrogateescape")
            if (self.root / path).is_file()
            else None
        )

    def _yaml(self, path: str) -> JsonObject:
        content = params_file.parse(self.text(path) or "", f"{path} at {self.name}")
        return content if isinstance(content, dict) else {}

    @cached_property
    def _lock(self) -> JsonObject:
        return self._yaml("dvc.lock").get("stages", {})

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return {o["path"]: o["md5"] for stage in self._lock.values() for o in stage.get("outs", ())}

    def _hash(self, path: str) -> str | None:
        if path in self._outputs:
            return self._outputs[path]
        if self.commit is None and (here := self._store.hash_of(self.root / path)):
            return here
        if pointer := self._yaml(f"{path}.dvc"):
            return pointer["outs"][0]["md5"]
        return self._store.hash_of(self.root / path, self.commit)

    def _files_in(
        self, folder: str, version: str | None, names: Collection[str] | None, what: str
    ) -> dict[str, Path]:
        """Each of `names`, or all files, of a folder's `version`, in the cache or the workspace."""
        self._fetch([version] if version else [])
        listing = self._store.listing(version) if version else None
        if listing is None:
            here, on_disk = self._store.folder(self.root / folder)
            listing = on_disk if here == version else {}
        names = listing.keys() if names is None else names
        found = self._locate({f"{folder}/{name}": listing.get(name) for name in names})
        if not found or len(found) < len(names):
            raise self._lacks(what, [folder])
        return {name: found[f"{folder}/{name}"] for name in names}

    def _locate(self, hashes: Mapping[str, str | None]) -> dict[str, Path]:
        """By path, a file with that md5, if the cache or the workspace has one."""
        wanted = {path: md5 for path, md5 in hashes.items() if md5}
        self._fetch(wanted.values())
        found = {}
        for path, md5 in wanted.items():
            if cached := self._store.cached(md5):
                found[path] = cached
            elif self._store.hash_of(self.root / path) == md5:
                found[path] = self.root / path
        return found

    def _fetch(self, hashes: Collection[str]) -> None:
        if self._may_fetch:
            self._store.fetch(hashes, None)

    def _lacks(self, what: str, paths: list[str]) -> InputError:
        command = f"dvc fetch {'--all-commits ' if self.commit else ''}{' '.join(paths)}"
        if self.commit and not git.ask(self.root, "branch", "--all", "--contains", self.commit):
            command = f"dvc exp pull origin {self.name}"
        return InputError(
            f"the local DVC cache lacks {what} at {self.name}. `aoi compare --fetch` gets just "
            f"what it needs; or run:\n  {command}"
        )
