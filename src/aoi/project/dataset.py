"""A dataset of the project: its parameters, and where each of its files lies."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.schema.task import Task, get_task
from aoi.pipeline.system.errors import Finding, InputError, counted, raise_errors
from aoi.project import params_file

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from aoi.pipeline.system.workers import Workers
    from aoi.pipeline.tiles.shards import TileStore

Row = TypeVar("Row")

LOCAL = ".aoi"  # this clone's own state; never in git or DVC
OUTLINES = f"{LOCAL}/outlines.json"  # the cache of aoi's parsed source


def say(message: str) -> None:
    """Print a message for the user, on stderr."""
    print(message, file=sys.stderr)


def find_root(start: Path | None = None) -> Path:
    """The project at or above `start`.

    With none it is the one around the current folder, as a relative path for short messages.
    """
    if start and not start.is_dir():
        raise InputError(f"{start} is not a folder")
    place = (start or Path()).resolve()
    for folder in (place, *place.parents):
        if (folder / params_file.FILE).is_file() and (folder / "dvc.yaml").is_file():
            return folder if start else Path(os.path.relpath(folder))
    raise InputError(f"{start or 'this folder'} is in no aoi project; make one with `aoi init DIR`")


@dataclass(frozen=True)
class Dataset:
    """One entry of params.yaml, in the project at `root`."""

    root: Path
    name: str
    params: DatasetParams
    worker_count: int | None = None  # by default, one process a core
    scheduler: str | None = None  # the address of a Dask cluster

    @classmethod
    def named(
        cls,
        name: str | None,
        start: Path | None = None,
        *,
        count: int | None = None,
        scheduler: str | None = None,
    ) -> "Dataset":
        """A dataset of the project that `find_root` gives; with no name, its only one."""
        root = find_root(start)
        known = params_file.read_datasets(root)
        if name is None and len(known) == 1:
            (name,) = known
        if name is None or name not in known:
            choices = (
                f"one of {', '.join(known)}" if known else "one after `aoi add`; there is none yet"
            )
            raise InputError(f"{f'there is no dataset {name}; ' if name else ''}name {choices}")
        return cls(root, name, known[name], count, scheduler)

    @property
    def task(self) -> Task:
        """The kind of inspection that this dataset is for."""
        return get_task(self.params.task)

    @property
    def raw(self) -> Path:
        """The folder of the user's images and labels."""
        return self.root / "data" / "raw" / self.name

    @property
    def pointer(self) -> Path:
        """The .dvc file, through which git versions the raw folder."""
        return self.raw.with_suffix(".dvc")

    @property
    def corrections(self) -> Path:
        """The folder of the annotators' corrections, which git versions."""
        return self.root / "data" / "corrections" / self.name

    @property
    def handoffs(self) -> Path:
        """The folder of the records of what was sent to annotation tools, which git versions."""
        return self.root / "data" / "handoffs" / self.name

    @property
    def derived(self) -> Path:
        """The folder of the stages' tables and tiles."""
        return self.root / "data" / "derived" / self.name

    @property
    def shards(self) -> Path:
        """The folder of the tiles' pixels."""
        return self.derived / "tiles"

    @property
    def model(self) -> Path:
        """The folder of the trained model."""
        return self.root / "models" / self.name

    @property
    def reports(self) -> Path:
        """The folder of the report, the metrics and the plots."""
        return self.root / "reports" / self.name

    @property
    def local(self) -> Path:
        """The folder of this clone's own state, such as checkpoints."""
        return self.root / LOCAL / "datasets" / self.name

    def table_path(self, schema: "pa.Schema") -> Path:
        """Where the table with this schema is stored."""
        from aoi.pipeline.schema import tables

        return self.derived / tables.file_name(schema)

    def read(self, schema: "pa.Schema", only: Collection[str] | None = None) -> "pd.DataFrame":
        """Read the stored table with this schema, or `only` some of its columns."""
        from aoi.pipeline.schema import tables

        return tables.read(self.table_path(schema), schema, only)

    def read_rows(self, schema: "pa.Schema", kind: type[Row]) -> Iterator[Row]:
        """The rows of a stored table as the TypedDict `kind`, without holding all of them."""
        from aoi.pipeline.schema import tables

        return tables.read_rows(self.table_path(schema), schema, kind)

    def read_alignments(self) -> "pd.DataFrame":
        """The table `alignments`. The thumbnails, `look`, are read only if any row has `marks`."""
        from aoi.pipeline.schema import tables

        if self.read(tables.ALIGNMENTS, ["marks"])["marks"].notna().any():
            return self.read(tables.ALIGNMENTS)
        others = set(tables.ALIGNMENTS.names) - {"look"}
        return self.read(tables.ALIGNMENTS, others).assign(look=None)

    def tile_store(self, tiles: "Iterable[TileRow] | None" = None) -> "TileStore":
        """The pixels of some rows of the table `tiles`, by default of all."""
        from aoi.pipeline.schema import tables
        from aoi.pipeline.tiles.shards import TileStore

        rows = self.read_rows(tables.TILES, TileRow) if tiles is None else tiles
        return TileStore(self.raw).index(self.shards, rows)

    def write(
        self, table: "pd.DataFrame | Sequence[Mapping[str, object]]", schema: "pa.Schema"
    ) -> None:
        """Store a table, whole or not at all."""
        from aoi.pipeline.schema import tables

        if isinstance(table, Sequence):
            self.write_parts(tables.parts_of(table, schema), schema)
        else:
            tables.write(self.table_path(schema), table, schema)

    def write_parts(self, parts: "Iterable[pa.Table]", schema: "pa.Schema") -> None:
        """As `write`, for a table that is made a part at a time."""
        from aoi.pipeline.schema import tables

        tables.write_parts(self.table_path(schema), parts, schema)

    @property
    def cores(self) -> int:
        """How many processes may work at once on this machine."""
        from aoi.pipeline.system.workers import cores

        return self.worker_count or cores()

    def workers(self, stage: str) -> "Workers":
        """The local processes, or the Dask cluster, on which `stage` processes its images."""
        from functools import partial

        from aoi.pipeline.system.workers import Workers
        from aoi.project.code.fingerprints import identify

        return Workers(
            self.worker_count,
            self.scheduler,
            identify=partial(identify, stage, self.params, self.raw.absolute()),
        )

    def stop_on_errors(self, findings: Sequence[Finding]) -> None:
        """Raise InputError for the errors among `findings`; with none, print the others' number."""
        advice = (
            f"Mend them, or list them under datasets.{self.name}.ingest.exclude in params.yaml."
        )
        raise_errors(findings, self.raw, advice)
        if findings:
            say(
                f"{self.name}: {counted(len(findings), 'finding')}; "
                f"`aoi audit {self.name}` lists them"
            )
