"""The networks that are ready to run: each is loaded on first use, and the least recently used are dropped."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from hdanet.checkpoints import Checkpoint
from hdanet.engine.backend import Backend, Network
from hdanet.models import Variant
from hdanet.models.catalogue import Catalogue, Source
from hdanet.types import MODELS, SCALES, Precision

MOST_NETWORKS = len(MODELS) * len(SCALES) + 8  # every shipped one, and some blends or custom models
MOST_BYTES = 500e6  # of the weights, in fp32


class Loaded(NamedTuple):
    backend: Backend
    network: Network
    bytes: int


class Networks:
    def __init__(self, catalogue: Catalogue, place: Callable[[Source, Precision], tuple[Backend, Precision]]) -> None:
        """`place` says where a network runs, and in which precision, if this one is asked for."""
        self._catalogue, self._place = catalogue, place
        self._loaded: OrderedDict[tuple[Variant, Precision], Loaded] = OrderedDict()
        # Two locks, so that loading a large model does not hold up the batches of those that are ready.
        self._listing, self._loading = threading.Lock(), threading.Lock()

    def get(self, variant: Variant, precision: Precision) -> Loaded:
        if loaded := self._ready(variant, precision):
            return loaded
        with self._loading:
            return self._ready(variant, precision) or self._load(variant, precision)

    def clear(self) -> None:
        with self._listing:
            self._loaded.clear()

    def _ready(self, variant: Variant, precision: Precision) -> Loaded | None:
        with self._listing:
            if loaded := self._loaded.get((variant, precision)):
                self._loaded.move_to_end((variant, precision))
            return loaded

    def _load(self, variant: Variant, precision: Precision) -> Loaded:
        source = self._catalogue.load(variant)
        tensors = source.tensors.values() if isinstance(source, Checkpoint) else source.parameters()
        size, (backend, used) = sum(tensor.nbytes for tensor in tensors), self._place(source, precision)
        network = Network(self._catalogue.find(variant.model), variant.scale, used, backend.prepare(source, used))
        with self._listing:
            kept = self._loaded
            while kept and (len(kept) >= MOST_NETWORKS or size + sum(old.bytes for old in kept.values()) > MOST_BYTES):
                kept.popitem(last=False)
            kept[variant, precision] = loaded = Loaded(backend, network, size)
        return loaded
