"""`GET /health` and `GET /metrics`, for the plant's monitoring."""

import math
from collections.abc import Iterator
from typing import Literal, get_args

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.station.alarms import ALARM_KINDS, AlarmKind
from aoi.pipeline.station.station import Station

_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)  # seconds


class Health(BaseModel):
    """The state of a station. It answers 200 also with an alarm, since it still gives verdicts."""

    status: Literal["ok", "alarm"]
    task: str | None = Field(description="Of the first camera; null if no recipe is live")
    model: str | None
    threshold: float | None
    recipe: str | None = Field(description="The live one, if it has a name")
    lot: str | None
    models: dict[str, str] = Field(description="The live recipe's, by camera")
    part: int = Field(description="The number of the last part")
    idle: float | None = Field(description="Seconds since the last verdict, if there has been one")
    waiting: int = Field(description="Frames that have no verdict yet")
    alarms: dict[AlarmKind, str]


def health_of(station: Station) -> Health:
    """The station's state now."""
    models, now, alarms = station.models, station.signal.read(), station.alarms.on
    model, job = next(iter(models.values()), None), station.book.job
    return Health(
        status="alarm" if alarms else "ok",
        task=model and model.task,
        model=model and model.name,
        threshold=model and model.threshold,
        recipe=job.recipe if job.recipe and models else None,
        lot=job.lot,
        models={camera: each.name for camera, each in models.items()},
        part=now.part,
        idle=round(now.age, 3) if math.isfinite(now.age) else None,
        waiting=now.waiting,
        alarms=alarms,
    )


class _StationCollector(Collector):
    def __init__(self, station: Station) -> None:
        self._station = station

    def collect(self) -> Iterator[Metric]:
        health = health_of(self._station)
        verdicts = CounterMetricFamily("aoi_verdicts", "Since the start", labels=["verdict"])
        for verdict in get_args(Verdict):
            verdicts.add_metric([verdict], self._station.counts[verdict])
        alarms = GaugeMetricFamily("aoi_alarm", "1 while an alarm is on", labels=["kind"])
        for kind in ALARM_KINDS:
            alarms.add_metric([kind], kind in health.alarms)
        model = GaugeMetricFamily("aoi_model_info", "The live model", labels=["model", "task"])
        for labels in {(each.name, each.task) for each in self._station.models.values()}:
            model.add_metric(labels, 1)
        yield from (verdicts, alarms, model)
        yield GaugeMetricFamily("aoi_waiting_frames", "Frames with no verdict yet", health.waiting)
        idle = math.inf if health.idle is None else health.idle
        yield GaugeMetricFamily("aoi_idle_seconds", "Since the last verdict", idle)


def monitoring_routes(station: Station) -> APIRouter:
    """Both routes."""
    router, registry = APIRouter(), CollectorRegistry()
    registry.register(_StationCollector(station))
    ProcessCollector(registry=registry)
    about = "From a frame's arrival to its verdict"
    delays = Histogram("aoi_verdict_seconds", about, registry=registry, buckets=_BUCKETS)
    station.on_delay = delays.observe

    @router.get("/health")
    async def health() -> Health:
        """The live model, the last part and the alarms."""
        return health_of(station)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counts, delays and alarms in Prometheus' text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
