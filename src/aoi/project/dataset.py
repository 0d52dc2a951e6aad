"""A dataset of the project: its parameters, and where each of its files lies."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from aoi.pipeline import files
from aoi.pipeline.errors import Finding, InputError, counted, raise_errors
from aoi.pipeline.params import DatasetParams
from aoi.pipeline.tasks import TASKS, Task
from aoi.project import params_file

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from aoi.pipeline.workers import Workers

LOCAL = ".aoi"  # this clone's own state; never in git or DVC


def say(message: str) -> None:
    print(message, file=sys.stderr)


def find_root() -> Path:
    """The project around the current folder, as a relative path, which keeps messages short."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / params_file.FILE).is_file() and (folder / "dvc.yaml").is_file():
            return Path(os.path.relpath(folder))
    raise InputError("this folder is in no aoi project; make one with `aoi init DIR`")


@dataclass(frozen=True)
class Dataset:
    root: Path
    name: str
    params: DatasetParams
    worker_options: dict = field(default_factory=dict)

    @classmethod
    def named(cls, name: str | None, **worker_options: object) -> "Dataset":
        """With no name, the project's only dataset."""
        root = find_root()
        known = params_file.read_datasets(root)
        if name is None and len(known) == 1:
            (name,) = known
        if name is None or name not in known:
            choices = (
                f"one of {', '.join(known)}" if known else "one after `aoi add`; there is none yet"
            )
            raise InputError(f"{f'there is no dataset {name}; ' if name else ''}name {choices}")
        return cls(root, name, known[name], worker_options)

    @property
    def task(self) -> Task:
        return TASKS[self.params.task]

    @property
    def raw(self) -> Path:
        return self.root / "data" / "raw" / self.name

    @property
    def pointer(self) -> Path:
        return self.raw.with_suffix(".dvc")

    @property
    def corrections(self) -> Path:
        return self.root / "data" / "corrections" / self.name

    @property
    def derived(self) -> Path:
        return self.root / "data" / "derived" / self.name

    @property
    def model(self) -> Path:
        return self.root / "models" / self.name

    @property
    def reports(self) -> Path:
        return self.root / "reports" / self.name

    @property
    def local(self) -> Path:
        return self.root / LOCAL / "datasets" / self.name

    def table_path(self, schema: "pa.Schema") -> Path:
        from aoi.pipeline import tables

        return self.derived / tables.file_name(schema)

    def read(self, schema: "pa.Schema") -> "pd.DataFrame":
        from aoi.pipeline import tables

        return tables.read(self.table_path(schema), schema)

    def write(self, table: "pd.DataFrame | list[dict]", schema: "pa.Schema") -> None:
        from aoi.pipeline import tables

        frame = tables.from_rows(table, schema) if isinstance(table, list) else table
        tables.write(self.table_path(schema), frame, schema)

    @property
    def cores(self) -> int:
        """How many processes may work at once on this machine."""
        from aoi.pipeline.workers import cores

        return self.worker_options.get("count") or cores()

    def workers(self, stage: str) -> "Workers":
        from functools import partial

        from aoi.pipeline.workers import Workers
        from aoi.project.fingerprints import identify

        return Workers(
            **self.worker_options,
            identify=partial(identify, stage, self.params, self.raw.absolute()),
        )

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep other stages out, and clear away what a killed one left."""
        from filelock import FileLock, Timeout

        try:
            with FileLock(self.local / "stage.lock", timeout=0):
                written = (
                    self.derived / "*",
                    self.model,
                    self.reports / "*",
                    self.reports / "plots/*",
                )
                for leftover in chain.from_iterable(map(files.leftovers, written)):
                    files.remove(leftover)
                yield
        except Timeout:
            raise InputError(
                f"another stage of {self.name} is running; wait for it to end"
            ) from None

    def stop_on_errors(self, findings: Sequence[Finding]) -> None:
        advice = (
            f"Mend them, or list them under datasets.{self.name}.ingest.exclude in params.yaml."
        )
        raise_errors(findings, self.raw, advice)
        if findings:
            say(
                f"{self.name}: {counted(len(findings), 'finding')}; "
                f"`aoi audit {self.name}` lists them"
            )
