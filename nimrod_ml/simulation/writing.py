"""Simulated events, written as a DAQ would write them."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nimrod_ml.config.simulation import Simulation
from nimrod_ml.core.compiled import thread_pool
from nimrod_ml.core.events import Events
from nimrod_ml.core.particles import MASS_MEASURED
from nimrod_ml.core.records import Array
from nimrod_ml.detector.filter import filtered
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.writing import TreeWriter, new_root_file, stored_text
from nimrod_ml.simulation.collision import ORIGIN_SHIFT, collide, draw_excitation
from nimrod_ml.simulation.conditions import conditions_for
from nimrod_ml.simulation.models import ModelSample

_BLOCK = 20_000
_FORMAT_VERSION = 2


def write_simulation(
    path: Path,
    events: int,
    settings: Simulation,
    decays: ModelSample | None,
    threads: int,
    advance: Callable[[], None],
) -> None:
    """Write the tree ``events``. Each block of events has its own seed, whatever the threads."""
    if path.exists() and path.stat().st_size and stored_text(path, "simulation") is None:
        raise ConfigError(f"{path} exists and is not a simulation, so it was left alone.")
    conditions = conditions_for(settings)
    order = decays.drawn_rows(np.random.default_rng(settings.seed), events) if decays else None

    def block(first: int) -> tuple[dict[str, Array], Array, dict[str, Array]]:
        entry, rng = (
            np.arange(first, min(first + _BLOCK, events)),
            np.random.default_rng([settings.seed, first]),
        )
        given = decays.decays.take(order[entry]) if decays and order is not None else None
        ex_per_a = draw_excitation(rng, conditions, len(entry)) if given is None else given.ex_per_a
        collisions = collide(rng, conditions, ex_per_a, given)
        made = replace(Events.of(collisions.particles), entry=entry)
        seen = filtered(made, settings.detector, settings.seed) if settings.filter else made
        particles = seen.particles
        columns = {
            "Z": particles.z.astype(np.int32),
            "A": particles.a.astype(np.int32),
            "px": particles.px,
            "py": particles.py,
            "pz": particles.pz,
            "mass_measured": particles.flags & MASS_MEASURED,
            "origin": particles.flags >> ORIGIN_SHIFT,
        }
        return collisions.truth | seen.values, particles.offsets, columns

    with new_root_file(path) as file, thread_pool(threads) as pool:
        stored = settings.model_dump(mode="json", exclude={"decays": {"files"}})  # URLs hold tokens
        file["simulation"] = json.dumps({"format_version": _FORMAT_VERSION, "settings": stored})
        tree = TreeWriter(file, "events")
        for start in range(0, events, _BLOCK * threads):
            for part in pool.map(
                block, range(start, min(events, start + _BLOCK * threads), _BLOCK)
            ):
                tree.extend(*part)
                advance()


def block_count(events: int) -> int:
    """How many times `write_simulation` reports progress."""
    return -(-events // _BLOCK)
