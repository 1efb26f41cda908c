"""From detected particles to the table of events. It reads and writes nothing."""

import re
from dataclasses import dataclass, replace

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.events import Events, Status
from nimrod_ml.core.expressions import Expression
from nimrod_ml.core.nuclides import parse_nuclide
from nimrod_ml.core.records import Array
from nimrod_ml.detector.layout import layout_of
from nimrod_ml.errors import ConfigError
from nimrod_ml.observables.quantities import QUANTITIES, Seen
from nimrod_ml.source.calorimetry import EnergyBalance
from nimrod_ml.source.fitting import parameter_limits
from nimrod_ml.source.members import Sources
from nimrod_ml.source.record import Calibration
from nimrod_ml.source.selectors import Selector, selector_for
from nimrod_ml.source.table import FRAGMENT_BRANCHES, EventTable

ENERGY_TERMS = ("e_kinetic", "e_neutrons", "e_unseen", "q_value")
_FILE_SHIFT = 40  # bits of a made-up parent number that hold the entry


@dataclass(frozen=True)
class Method:
    """How one reaction's events are rebuilt."""

    selector: Selector
    cuts: dict[str, Expression]

    @classmethod
    def of(cls, config: Config, reaction: int, calibration: Calibration) -> Method:
        cuts = {name: Expression(text) for name, text in config.selection.items()}
        return cls(selector_for(config, reaction, calibration), cuts)


def reconstruct(events: Events, method: Method) -> EventTable:
    """Find each event's source, compute its excitation energy, and apply the selection.

    The result for an event does not depend on which other events come with it.

    Parameters
    ----------
    events
        The detected particles, with any weights and truth.
    method
        The reaction's selector, with its calibration, and the cuts.
    """
    selector, settings = method.selector, method.selector.settings
    sources = selector.select(events, settings.charges)
    balance = selector.balance(events, sources)
    table = _table(events, sources, balance, selector)

    keep = np.isfinite(balance.q_value)
    reason = np.where(keep, Status.SELECTED, Status.NO_SOURCE_MASS)
    for number, cut in enumerate(method.cuts.values()):
        fails = keep & (cut.per_event(table) == 0)
        reason[fails] = Status.FAILED_SELECTION + number
        keep &= ~fails
    table = table.where(keep, reason[~keep])

    fates = [status.name.lower() for status in Status if status < Status.FAILED_SELECTION]
    fates += [f"selection.{name}" for name in method.cuts]
    counts = {fate: int(np.count_nonzero(table.status == n)) for n, fate in enumerate(fates)}
    counts["read"] = len(events)
    counts["neutrons_clipped"] = int(np.count_nonzero(balance.clipped & keep))
    counts["untabulated_mass"] = int(np.count_nonzero(balance.untabulated & keep))
    return replace(table, counts=counts)


def _table(
    events: Events, sources: Sources, balance: EnergyBalance, selector: Selector
) -> EventTable:
    """A row for each source, before any cut."""
    config, rows, size = selector.config, sources.rows, len(sources.rows)
    values = {key: column[rows] for key, column in events.values.items()}
    extra_energy = values.get("extra_energy", np.zeros(size))
    by_calorimetry = balance.ex_per_a(extra_energy)
    # With no parent branch every event is its own; the sign keeps it apart from users' numbers.
    own_parent = -1 - (events.file << _FILE_SHIFT | events.entry[rows])
    columns = {
        "file": np.full(size, events.file, np.int32),
        "entry": events.entry[rows],
        "reaction": np.full(size, selector.index, np.uint8),
        "z_source": sources.charge,
        "ex_per_a": values.get("excitation", by_calorimetry).astype(np.float64),
        "weight": values.get("weight", np.ones(size)).astype(np.float64),
        "parent": _identifiers(values.get("parent", own_parent)),
        "mult": sources.fragments.counts.astype(np.int32),
        "neutrons": np.rint(balance.neutrons).astype(np.int16),
    }
    rounded = {name: getattr(balance, name) for name in ("a_source", *ENERGY_TERMS)}
    rounded |= {"e_extra": extra_energy, "beta": sources.velocity}
    # Every reaction must fill the same branches.
    if any(reaction.branches.excitation for reaction in config.reactions):
        rounded["ex_calorimetry"] = by_calorimetry
    if any(reaction.branches.true_excitation for reaction in config.reactions):
        rounded["ex_true"] = values.get("true_excitation", np.full(size, np.nan))
    columns |= {name: column.astype(np.float32, copy=False) for name, column in rounded.items()}

    seen = Seen(events.particles, rows, sources.fragments, sources.velocity, selector.reaction.beam)
    columns["zm"] = seen.charge_partition(config.source.charges[-1])
    columns |= {quantity.name: quantity.compute(seen) for quantity in QUANTITIES}

    given = {"entry": events.entry}
    for key, column in events.values.items():
        given["ex_true" if key == "true_excitation" else key] = column
    for branch, column in events.extra.items():
        name = _free_name(branch, {*columns, *FRAGMENT_BRANCHES, "ex_calorimetry"})
        given[name] = column.astype(np.float64 if column.dtype.kind == "f" else np.int64)
        columns[name] = given[name][rows]
    return EventTable(columns, sources.fragments, sources.status, given, {})


def _free_name(branch: str, taken: set[str]) -> str:
    """The name in ``events.root`` of one of ``branches.extra``."""
    name = re.sub(r"\W+", "_", branch, flags=re.ASCII).strip("_")
    while name in taken or not name:
        name = f"extra_{name}"
    return name


def _identifiers(values: Array) -> Array:
    """Whole numbers as they are, and any others by their bits."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    wide = values.astype(np.float64)
    whole = (wide == np.rint(wide)) & (np.abs(wide) < 2**62)
    return np.where(whole, np.where(whole, wide, 0).astype(np.int64), wide.view(np.int64))


def require_possible(config: Config) -> None:
    """Refuse, before any event is read, a source, detector or cut that cannot exist."""
    heaviest = config.source.charges[-1]
    for reaction in config.reactions:
        nuclei = filter(None, (reaction.projectile, reaction.target))
        if heaviest > (available := sum(parse_nuclide(name).z for name in nuclei)):
            raise ConfigError(
                f"source.charge asks for Z = {heaviest}, but {reaction.name} has only "
                f"{available} protons. Check source.charge, projectile and target."
            )
    parameter_limits(config.source, "p")
    if config.detector:
        layout_of(config.detector)
    for name, text in config.selection.items():
        try:
            Expression(text)
        except ConfigError as error:
            raise ConfigError(f"selection.{name}: {error}") from error
