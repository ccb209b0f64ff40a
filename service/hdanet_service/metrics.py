"""The fleet's counts in Redis and this gateway's own requests, as Prometheus reads them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import get_args

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from hdanet.api import ENDINGS
from hdanet_jobs.errors import RedisAway, StoreAway
from hdanet_jobs.fleet import SCALE_LABELS, SECONDS_BUCKETS, STAGES, TILE_BUCKETS, Fleet
from hdanet_jobs.keys import Key
from hdanet_jobs.ledger import Ledger, RetryReason
from hdanet_jobs.outbox import Outcome
from hdanet_jobs.store import Store

_TOTALS = {
    "input_megapixels": "Input megapixels of the jobs that succeeded.",
    "skipped_megapixels": "Those of the input megapixels that needed no network, or left it early.",
    "gpu_seconds": "GPU time of the jobs that succeeded.",
    "inference_seconds": "Time that the jobs that succeeded spent waiting for the network.",
}
_CAUSES = (
    *("bad_input", "damaged_image", "deadline_exceeded", "file_lost", "internal_error", "model_unavailable"),
    *("not_an_image", "out_of_memory", "store_unavailable", "worker_crashed"),
)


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
    failures = CounterMetricFamily("hdanet_failures", "Jobs that failed, by their error's code.", labels=["cause"])
    for cause in sorted({*_CAUSES, *(name.partition(":")[2] for name in counts if name.startswith("failures:"))}):
        failures.add_metric([cause], counts[f"failures:{cause}"])
    yield failures
    webhooks = CounterMetricFamily("hdanet_webhooks", "Tries to deliver a webhook.", labels=["outcome"])
    for outcome in get_args(Outcome):
        webhooks.add_metric([outcome], counts[f"webhooks:{outcome}"])
    yield webhooks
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
        ("intake_paused", "Whether an operator has paused new jobs.", fleet.paused),
    ):
        yield GaugeMetricFamily(f"hdanet_{name}", text, value)


class _Usage(Collector):
    """By key. It names people, so not everyone may read it."""

    def __init__(self, ledger: Ledger, keys: list[Key]) -> None:
        self._keys, self._counts, self._holdings = keys, ledger.fleet().counts, ledger.holdings(keys)

    def collect(self) -> Iterator[Metric]:
        counted = {name.split(":")[1] for name in self._counts if name.startswith("key:")}
        names = sorted(counted | {str(key.name) for key in self._keys})
        jobs = CounterMetricFamily("hdanet_key_jobs", "Each key's jobs that have ended.", labels=["key", "status"])
        for name, status in product(names, ENDINGS):
            jobs.add_metric([name, status], self._counts[f"key:{name}:{status}"])
        yield jobs
        for total in ("input_megapixels", "gpu_seconds"):
            counter = CounterMetricFamily(f"hdanet_key_{total}", _TOTALS[total], labels=["key"])
            for name in names:
                counter.add_metric([name], self._counts[f"key:{name}:{total}"])
            yield counter
        queued = GaugeMetricFamily("hdanet_key_queue_depth", "Each key's jobs that wait.", labels=["key"])
        stored = GaugeMetricFamily("hdanet_key_stored_bytes", "Its files, with the results to come.", labels=["key"])
        for key, (waiting, held) in zip(self._keys, self._holdings, strict=True):
            queued.add_metric([str(key.name)], waiting)
            stored.add_metric([str(key.name)], held)
        yield from (queued, stored)


class GatewayMetrics(Collector):
    def __init__(self, ledger: Ledger, store: Store) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._ledger, self._store = ledger, store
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
        disks = GaugeMetricFamily(
            "hdanet_free_disk_bytes", "On this gateway, and the least on any worker.", labels=["part"]
        )
        with suppress(StoreAway):
            disks.add_metric(["gateway"], self._store.free_disk_bytes())
        if fleet and (free := [w.free_disk_bytes for w in fleet.workers if w.free_disk_bytes is not None]):
            disks.add_metric(["worker"], min(free))
        yield disks

    def render(self, keys: list[Key] | None) -> bytes:
        """With keys, their usage too."""
        page = prometheus_client.generate_latest(self._registry)
        with suppress(RedisAway):
            page += b"" if keys is None else prometheus_client.generate_latest(_Usage(self._ledger, keys))
        return page
