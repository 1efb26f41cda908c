"""Simulated input files, and the demo that analyses them through the ordinary path."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nimrod_ml.config.loading import load_config, validated
from nimrod_ml.config.reading import Reaction
from nimrod_ml.config.simulation import Simulation
from nimrod_ml.core.files import write_file
from nimrod_ml.core.progress import stage
from nimrod_ml.core.threads import thread_count
from nimrod_ml.engine.models import read_model
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.geometry import with_modules
from nimrod_ml.simulation.writing import block_count, write_simulation

if TYPE_CHECKING:
    from nimrod_ml.results.record import Results

DEMO_EVENTS = 260_000  # for each reaction, of which about 8% give a source of Z = 12
_DEMO_TARGETS = ("27Al", "48Ti")
_REACTION = """
[[reactions]]
projectile = {projectile}
target = {target}
beam_energy = {beam_energy}
files = [{file}]
simulated = true
"""
_REST = """
[branches]
Z = "Z"
A = "A"
px = "px"
py = "py"
pz = "pz"
mass_measured = "mass_measured == 1"
true_excitation = "ex_true"

[units]
momentum = "MeV/c"
"""


def simulate(
    out: str | os.PathLike[str],
    events: int,
    settings: Mapping[str, Any] | None = None,
    *,
    overrides: Iterable[str] = (),
    threads: int | None = None,
) -> Simulation:
    """Write simulated events to a ROOT file, and return the settings used.

    Parameters
    ----------
    out, events
        The file, and how many collisions it is to hold.
    settings
        Keys of `Simulation`. Paths in them start at the working directory.
    overrides
        Texts such as ``"target=48Ti"``.
    """
    if events < 1:
        raise ConfigError("The number of events must be at least 1.")
    checked = validated(Simulation, dict(settings or {}), overrides)
    checked = checked.model_copy(update={"detector": with_modules(checked.detector, ".")})
    decays = None
    if checked.decays:
        at_rest = checked.decays.model_copy(update={"at_rest": True})
        decays = read_model(at_rest, Reaction(projectile=checked.projectile), ".")
    advance = stage(f"Simulating {checked.projectile}+{checked.target}", block_count(events))
    write_simulation(Path(out), events, checked, decays, thread_count(threads), advance)
    return checked


def config_for(files: Mapping[str, Simulation]) -> str:
    """The TOML that analyses simulated files."""
    reactions = "".join(
        _REACTION.format(
            file=json.dumps(f"{name}:events", ensure_ascii=False),
            **{k: json.dumps(getattr(s, k)) for k in ("projectile", "target", "beam_energy")},
        )
        for name, s in files.items()
    )
    first = next(iter(files.values()))
    keys = first.detector.model_dump(mode="json", exclude_defaults=True, exclude={"geometry"})
    detector = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    acceptance = f"\n[detector]  # NIMROD-like where no key says otherwise\n{detector}"
    return f"# Simulated events.\nseed = 1\n{reactions}{_REST}{acceptance if first.filter else ''}"


def demo(out: str | os.PathLike[str], *, threads: int | None = None) -> "Results":
    """Simulate both reactions of the paper, and analyse them with ``out/demo.toml``."""
    from nimrod_ml.api.folders import run

    folder, files = Path(out), {}
    for seed, target in enumerate(_DEMO_TARGETS, 1):
        name, settings = f"simulated_ar_{target[2:].lower()}.root", {"target": target, "seed": seed}
        files[name] = simulate(folder / name, DEMO_EVENTS, settings, threads=threads)
    config = folder / "demo.toml"
    if not config.exists():  # it may hold the user's own edits
        write_file(config, config_for(files))
    return run(load_config(config), folder, threads=threads)
