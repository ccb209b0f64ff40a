"""The fleet's counts in Redis and this gateway's own requests, as Prometheus reads them."""

from collections.abc import Iterator
from typing import get_args

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from hdanet.api import ENDINGS
from hdanet_jobs.errors import RedisAway
from hdanet_jobs.fleet import SCALE_LABELS, SECONDS_BUCKETS, STAGES, TILE_BUCKETS, Fleet
from hdanet_jobs.ledger import Ledger, RetryReason

_TOTALS = {
    "input_megapixels": "Input megapixels of the jobs that succeeded.",
    "skipped_megapixels": "Those of the input megapixels that needed no network, or left it early.",
    "gpu_seconds": "GPU time of the jobs that succeeded.",
    "inference_seconds": "Time that the jobs that succeeded spent waiting for the network.",
}


def _fleet_metrics(fleet: Fleet) -> Iterator[Metric]:
    """Every series exists from the start, at 0, so that `rate` sees its first step."""
    counts = fleet.counts
    jobs = CounterMetricFamily("hdanet_jobs", "Jobs that have ended.", labels=["status", "scale"])
    for status in ENDINGS:
        for scale in SCALE_LABELS:
            jobs.add_metric([status, scale], counts[f"jobs:{status}:{scale}"])
    yield jobs
    retries = CounterMetricFamily("hdanet_retries", "Running jobs that were put back in the queue.", labels=["reason"])
    for reason in get_args(RetryReason):
        retries.add_metric([reason], counts[f"retries:{reason}"])
    yield retries
    for name, text in _TOTALS.items():
        yield CounterMetricFamily(f"hdanet_{name}", text, counts[name])

    stages = HistogramMetricFamily("hdanet_stage_seconds", "Time of the jobs that succeeded.", labels=["stage"])
    for stage in STAGES:
        stages.add_metric([stage], *counts.histogram(f"stage:{stage}", SECONDS_BUCKETS))
    yield stages
    yield HistogramMetricFamily("hdanet_batch_tiles", "Tiles a batch.", *counts.histogram("batch_tiles", TILE_BUCKETS))

    for name, text, value in (
        ("queue_depth", "Jobs that wait.", fleet.queue_depth),
        ("queue_oldest_seconds", "Age of the oldest job that waits.", fleet.oldest_seconds),
        ("jobs_running", "Jobs that workers are running.", sum(worker.running for worker in fleet.workers)),
        ("workers", "Warmed workers that can use the store.", fleet.ready_workers),
        ("gpu_memory_bytes", "GPU memory of all workers.", sum(worker.gpu_memory_bytes for worker in fleet.workers)),
        ("stored_bytes", "Uploads and results in the store.", fleet.stored_bytes),
    ):
        yield GaugeMetricFamily(f"hdanet_{name}", text, value)


class GatewayMetrics(Collector):
    def __init__(self, ledger: Ledger) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._ledger = ledger
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "hdanet_http_requests", "Requests to this gateway.", ["method", "route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "hdanet_http_request_seconds",
            "Time to answer a request, waits included.",
            ["method", "route"],
            buckets=SECONDS_BUCKETS[:-3],
            registry=registry,
        )

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        """Without Redis the fleet's series are left out: zeros would read as a reset."""
        try:
            fleet = self._ledger.fleet()
        except RedisAway:
            fleet = None
        yield GaugeMetricFamily("hdanet_redis_up", "Whether this gateway reaches Redis.", fleet is not None)
        if fleet:
            yield from _fleet_metrics(fleet)

    def render(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)
