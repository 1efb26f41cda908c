"""Simulated events, written as a DAQ would write them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nimrod_ml.config.reduction import Simulation
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.particles import MASS_MEASURED
from nimrod_ml.core.records import Array
from nimrod_ml.detector.filter import detect
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.writing import TreeWriter, new_root_file, stored_text
from nimrod_ml.simulation.generator import ORIGIN_SHIFT, Generator

_BLOCK = 50_000
_FORMAT_VERSION = 1


def write_simulation(
    path: Path, events: int, settings: Simulation, threads: int, advance: Callable[[], None]
) -> None:
    """Write the tree ``events``. Each block of events has its own seed, whatever the threads."""
    if path.exists() and path.stat().st_size and stored_text(path, "simulation") is None:
        raise ConfigError(f"{path} exists and is not a simulation, so it was left alone.")
    generator = Generator(settings)

    def block(first: int) -> tuple[dict[str, Array], Array, dict[str, Array]]:
        size = min(_BLOCK, events - first)
        particles, truth = generator.generate(np.random.default_rng([settings.seed, first]), size)
        if settings.filter:
            event_keys = keys(settings.seed, Purpose.DETECTION, first + np.arange(size))
            particles = detect(particles, settings.detector, event_keys)[0]
        columns = {
            "Z": particles.z.astype(np.int32),
            "A": particles.a.astype(np.int32),
            "px": particles.px,
            "py": particles.py,
            "pz": particles.pz,
            "mass_measured": particles.flags & MASS_MEASURED,
            "origin": particles.flags >> ORIGIN_SHIFT,
        }
        return truth, particles.offsets, columns

    with new_root_file(path) as file, ThreadPoolExecutor(threads) as pool:
        file["simulation"] = (
            f'{{"format_version": {_FORMAT_VERSION}, "settings": {settings.model_dump_json()}}}'
        )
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
