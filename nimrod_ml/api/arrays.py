"""Events in memory: reading them from a folder, filtering them, and rebuilding their sources."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from threadpoolctl import threadpool_limits

from nimrod_ml.config.detector import Detector
from nimrod_ml.config.loading import ConfigLike, load_config, validated
from nimrod_ml.core.draws import Purpose, checked_seed, keys
from nimrod_ml.core.limits import MAX_CHARGE, MAX_MASS_NUMBER
from nimrod_ml.core.particles import MASS_MEASURED, Particles, offsets_of
from nimrod_ml.detector.filter import detect as detect_particles
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.engine.in_memory import reduce_in_memory
from nimrod_ml.errors import InputError
from nimrod_ml.io.arrays import arrays_by_reaction
from nimrod_ml.io.geometry import with_modules
from nimrod_ml.io.writing import open_root_file, stored_text
from nimrod_ml.source.table import FRAGMENT_BRANCHES, EventTable

type EventsLike = Any  # an `EventTable`, an array from `load_events`, or an output folder
_RECORD = "@reduction"  # awkward keeps such an attribute through slicing, and never writes it out


def load_events(out: str | os.PathLike[str]) -> Any:
    """The selected events of an output folder, as an awkward array.

    It has every branch of ``events.root``, and those of the friend tree in ``results.root`` if that
    is from the same events. It may be cut, or given new fields, before it goes to another function.
    """
    folder = Path(out)
    reduction = read_reduction(folder)
    with open_root_file(folder / "events.root") as file:
        events = file["events"].arrays()
    if stored_text(folder / "results.root", "events_key") == reduction.key:
        with open_root_file(folder / "results.root") as file:
            for name, values in file["derived"].arrays(library="np").items():
                events[name if name not in events.fields else f"derived_{name}"] = values
    return ak.Array(events, attrs={_RECORD: reduction})


def to_awkward(table: EventTable) -> Any:
    """A table's selected events in the form that `load_events` gives."""
    counts = table.fragments.counts
    jagged = {name: ak.unflatten(values, counts) for name, values in table.fragment_columns.items()}
    return ak.Array(table.columns | jagged, attrs={_RECORD: table.reduction})


def as_table(events: EventsLike) -> EventTable:
    """Whichever form the selected events have, as a table."""
    if isinstance(events, EventTable):
        return events
    if isinstance(events, str | os.PathLike):
        events = load_events(events)
    if not isinstance(events, ak.Array) or events.attrs.get(_RECORD) is None:
        raise InputError(
            "Give the events as `load_events` or `reconstruct` returns them, or as an output "
            "folder."
        )
    flat = (ak.to_numpy(ak.flatten(events[name])) for name in FRAGMENT_BRANCHES)
    fragments = Particles(offsets_of(ak.to_numpy(ak.num(events.Z))), *flat)
    columns = {
        name: ak.to_numpy(events[name])
        for name in events.fields
        if events[name].layout.purelist_isregular
    }
    status, given = np.zeros(len(events), np.uint8), {"entry": columns["entry"]}
    return EventTable(columns, fragments, status, given, {}, events.attrs[_RECORD])


def reconstruct(particles: Any, config: ConfigLike, *, threads: int | None = None) -> EventTable:
    """Rebuild the source of every event, in memory. It gives what `reduce` would, with no folder.

    Parameters
    ----------
    particles
        An awkward array with one record per event, and the fields that ``[branches]`` names; a list
        with one for each reaction; or None, to read the config's files.
    config
        A TOML file, a dict of the same shape, or the result of `load_config`.
    threads
        For the fit stage.

    Returns
    -------
    EventTable
        The selected events, and the status and truth of the rejected ones too.
    """
    settings = load_config(config)
    with threadpool_limits(1):
        return reduce_in_memory(
            settings, arrays_by_reaction(particles, len(settings.reactions)), threads
        )


def detect(particles: Any, detector: Mapping[str, Any] | None = None, *, seed: int = 1) -> Any:
    """Pass model events through a detector, as ``filter = true`` does.

    Parameters
    ----------
    particles
        An awkward array with the fields Z, A, px, py and pz, in MeV/c in the laboratory.
    detector
        The keys of the config's ``[detector]`` table; by default NIMROD-like.
    seed
        Of the draws that decide which particles are seen.

    Returns
    -------
    The same events with the particles that are seen, and the field `mass_measured`. Other fields
    follow their particles or events.
    """
    events, names = ak.Array(particles), FRAGMENT_BRANCHES[:5]
    if missing := [name for name in names if name not in events.fields]:
        raise InputError(f"The events need the fields {', '.join(names)}; {missing[0]} is missing.")
    z, a, *momenta = (ak.to_numpy(ak.flatten(events[name])) for name in names)
    is_nuclide = (z >= 0) & (z <= MAX_CHARGE) & (a >= 0) & (a <= MAX_MASS_NUMBER)
    if not is_nuclide.all():
        raise InputError(f"Z = {z[~is_nuclide][0]}, A = {a[~is_nuclide][0]} is no nuclide.")
    counts = ak.to_numpy(ak.num(events.Z))
    px, py, pz = (component.astype(np.float32) for component in momenta)
    flags = np.full(len(z), MASS_MEASURED, np.uint8)
    given = Particles(
        offsets_of(counts), z.astype(np.uint8), a.astype(np.uint16), px, py, pz, flags
    )
    settings = with_modules(validated(Detector, dict(detector or {}), ()), ".")
    seen, index = detect_particles(
        given, settings, keys(checked_seed(seed), Purpose.DETECTION, 0, np.arange(len(given)))
    )

    fields = {name: events[name] for name in events.fields}
    for name, values in fields.items():
        if not values.layout.purelist_isregular and ak.all(ak.num(values) == counts):
            fields[name] = ak.unflatten(ak.flatten(values)[index], seen.counts)
    reported = (seen.z.astype(np.int32), seen.a.astype(np.int32), seen.px, seen.py, seen.pz)
    for name, values in zip(
        FRAGMENT_BRANCHES, (*reported, seen.flags & MASS_MEASURED), strict=True
    ):
        fields[name] = ak.unflatten(values, seen.counts)
    if "mult" in fields:
        fields["mult"] = seen.counts
    return ak.Array(fields)
