"""A sample too large for memory is measured on a random part of it, drawn by weight."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.limits import MAX_ANALYSED_EVENTS
from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array
from nimrod_ml.core.resampling import subsample
from nimrod_ml.errors import InputError
from nimrod_ml.source.table import SelectedEvents

# Fewer events of a heavy source fit, for nearly each has a partition of its own.
_MOST_EVENTS, _MOST_PARTITION_ENTRIES = 3_000_000, 50_000_000


@dataclass(frozen=True)
class _Reweighted:
    """Some events with new weights."""

    events: SelectedEvents
    weight: Array

    @property
    def names(self) -> list[str]:
        return self.events.names

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, name: str) -> Array:
        return self.weight if name == "weight" else self.events[name]

    def column_chunks(self, name: str) -> Iterator[Array]:
        return iter([self.weight]) if name == "weight" else self.events.column_chunks(name)

    def fragment_chunks(self) -> Iterator[tuple[slice, Particles, Array]]:
        return self.events.fragment_chunks()

    def where(self, keep: Array) -> _Reweighted:
        return _Reweighted(self.events.where(keep), self.weight[keep])


def thinned(events: SelectedEvents, config: Config) -> SelectedEvents:
    """The events themselves if they fit in memory; else a part, weighted to stand for all."""
    if len(events) > MAX_ANALYSED_EVENTS:
        raise InputError(
            f"{len(events):,} selected events are over the limit of {MAX_ANALYSED_EVENTS:,}. "
            "Analyse the campaign in parts, and use `compare`."
        )
    limit = min(_MOST_EVENTS, _MOST_PARTITION_ENTRIES // config.source.charges[-1])
    if len(events) <= limit:
        return events
    kept, weight = subsample(events["weight"], limit, config.seed)
    keep = np.zeros(len(events), bool)
    keep[kept] = True
    return _Reweighted(events.where(keep), weight)
