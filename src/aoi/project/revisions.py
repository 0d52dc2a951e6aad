"""A commit, an experiment or the workspace, read without checking anything out."""

import hashlib
import json
from functools import cache, cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from aoi.pipeline import tables
from aoi.pipeline.errors import InputError
from aoi.pipeline.evaluation.comparison import in_terms_of
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.params import DatasetParams, params_class
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.task import get_task
from aoi.project import fingerprints, git, params_file
from aoi.project.dvc_store import DvcStore

WORKSPACE = "workspace"
_TABLES = (tables.IMAGES, tables.LABELS, tables.BOXES, tables.SPLITS, tables.PREDICTIONS)


class Revision:
    """What a revision's params.yaml, dvc.lock and reports say."""

    def __init__(self, root: Path, store: DvcStore, name: str) -> None:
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

    def results(self, dataset: str, newer: DatasetParams) -> Results:
        """With the class names of `newer`."""
        if (task := self.params(dataset).task) != newer.task:
            raise InputError(f"its task changed from {task} to {newer.task}")
        paths = [f"data/derived/{dataset}/{tables.file_name(schema)}" for schema in _TABLES]
        found = {path: self._locate(path) for path in paths}
        if missing := [path for path, place in found.items() if place is None]:
            raise InputError(
                f"the local DVC cache lacks {dataset}'s tables at {self.name}. Fetch them with:\n"
                f"  {self._fetch_command(missing)}"
            )
        images, labels, boxes, splits, predictions = map(_read, found.values(), _TABLES)
        threshold = self.metrics(dataset)["threshold"]
        results = Results(
            images, labels, boxes, splits, predictions, threshold, get_task(newer.task)
        )
        return in_terms_of(results, self.params(dataset).annotate, newer.annotate)

    def code(self, dataset: str) -> dict[str, str | None]:
        """By stage, the fingerprint of the code that it last ran with."""
        return {
            stage: self._dependencies(stage, dataset).get(f"data/derived/{dataset}/code/{stage}")
            for stage in fingerprints.STAGES
        }

    def staleness(self, dataset: str) -> list[str]:
        """Why dvc.lock does not describe this revision's inputs; empty if it does."""
        reasons = []
        # A project that only installs aoi does not record which code a commit was meant for.
        has_code = self.commit is None or self.text("stages/check.py") is not None
        read = fingerprints.installed if self.commit is None else self.text
        for stage, ran_with in self.code(dataset).items():
            record = self._lock.get(f"{stage}@{dataset}", {})
            for key, value in record.get("params", {}).get(params_file.FILE, {}).items():
                now = self.entries
                for part in key.split(".")[1:]:
                    now = now.get(part, {})
                if now != value:
                    reasons.append(f"{key.split('.', 2)[2]} in {params_file.FILE} changed")
            reasons += [
                f"{path} changed"
                for path, md5 in self._dependencies(stage, dataset).items()
                if "/code/" not in path and self._hash(path) not in (md5, None)
            ]
            if has_code:
                fingerprint = fingerprints.fingerprint(stage, self.params(dataset), read)
                if hashlib.md5(fingerprint.encode()).hexdigest() != ran_with:
                    reasons.append(f"the code of {stage} changed")
        metrics = f"reports/{dataset}/metrics.json"
        if self._store.hash_of(self.root / metrics, self.commit) != self._outputs.get(metrics):
            reasons.append(f"{metrics} is not the one that evaluate wrote")
        return list(dict.fromkeys(reasons))

    def _text(self, path: str) -> str | None:
        if self.commit:
            return git.ask(self.root, "show", f"{self.commit}:./{path}")
        return (self.root / path).read_text("utf-8") if (self.root / path).is_file() else None

    def _yaml(self, path: str) -> JsonObject:
        content = params_file.parse(self.text(path) or "", f"{path} at {self.name}")
        return content if isinstance(content, dict) else {}

    @cached_property
    def _lock(self) -> JsonObject:
        return self._yaml("dvc.lock").get("stages", {})

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return {o["path"]: o["md5"] for stage in self._lock.values() for o in stage.get("outs", ())}

    def _dependencies(self, stage: str, dataset: str) -> dict[str, str]:
        return {
            d["path"]: d["md5"] for d in self._lock.get(f"{stage}@{dataset}", {}).get("deps", ())
        }

    def _hash(self, path: str) -> str | None:
        if path in self._outputs:
            return self._outputs[path]
        if self.commit is None and (here := self._store.hash_of(self.root / path)):
            return here
        if pointer := self._yaml(f"{path}.dvc"):
            return pointer["outs"][0]["md5"]
        return self._store.hash_of(self.root / path, self.commit)

    def _locate(self, path: str) -> Path | None:
        """The file with the content that dvc.lock names: in the cache, else in the workspace."""
        md5 = self._outputs.get(path)
        if md5 and (cached := self._store.cached(md5)):
            return cached
        return self.root / path if md5 and self._store.hash_of(self.root / path) == md5 else None

    def _fetch_command(self, paths: list[str]) -> str:
        if self.commit and not git.ask(self.root, "branch", "--all", "--contains", self.commit):
            return f"dvc exp pull origin {self.name}"
        return f"dvc fetch {'--all-commits ' if self.commit else ''}{' '.join(paths)}"


def _read(path: Path | None, schema: pa.Schema) -> pd.DataFrame:
    assert path is not None
    return tables.read(path, schema)
