"""The rows of ``events.root``: what one task can fill in, and what the merge must add."""

import re
from dataclasses import dataclass

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.exact import exact_sum
from nimrod_ml.core.nuclides import parse_nuclide
from nimrod_ml.core.particles import MASS_MEASURED, offsets_of
from nimrod_ml.core.records import Array
from nimrod_ml.source import calorimetry
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.source.selection import Selector
from nimrod_ml.trees.events import Events

FRAGMENT_BRANCHES = ("Z", "A", "px", "py", "pz", "mass_measured")
CALORIMETRY_BRANCHES = (
    "ex_per_a", "ex_calorimetry", "e_kinetic", "e_neutrons", "e_unseen", "e_extra", "q_value",
)  # fmt: skip
_OWN_BRANCHES = {
    *FRAGMENT_BRANCHES, *CALORIMETRY_BRANCHES, "file", "entry", "reaction", "multiplicity_class",
    "z_source", "a_source", "neutrons", "zm", "beta", "weight", "parent", "mult",
}  # fmt: skip


def extra_branches(config: Config) -> dict[str, str]:
    """The name in ``events.root`` of each of ``branches.extra``."""
    taken = _OWN_BRANCHES | {"ex_true" for r in config.reactions if r.branches.true_excitation}
    names = {}
    for branch in config.reactions[0].branches.extra:
        name = re.sub(r"\W+", "_", branch, flags=re.ASCII).strip("_")
        while name in taken or not name:
            name = f"extra_{name}"
        names[branch] = name
        taken.add(name)
    return names


def _identifiers(values: Array) -> Array:
    """Whole numbers as they are, and any others by their bits."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    wide = values.astype(np.float64)
    whole = (wide == np.rint(wide)) & (np.abs(wide) < 2**62)
    return np.where(whole, np.where(whole, wide, 0).astype(np.int64), wide.view(np.int64))


class RowMaker:
    """Selects and measures the events of one reaction."""

    def __init__(self, config: Config, reaction: int, fits: list[SourceFit]) -> None:
        self._config, self._extra = config, extra_branches(config)
        own = config.reactions[reaction]
        self._projectile = parse_nuclide(own.projectile)
        self._selector = Selector(
            own.beam, config.source, [f for f in fits if f.reaction == reaction]
        )

    def rows(self, events: Events, file: int) -> dict[str, Array]:
        """The selected events of a chunk; what became of the others goes into its tally."""
        config, tally = self._config, events.tally
        (key,) = keys(config.seed, Purpose.ASSIGNMENT, file)
        selection = self._selector.select(events.particles, events.usable, key, events.first)
        terms = calorimetry.measure(selection, self._projectile, config.source)
        chosen, fragments = selection.events, selection.fragments
        values = {key: column[chosen] for key, column in events.values.items()}
        weight = values.get("weight", np.ones(len(chosen))).astype(np.float64)

        massless = int(np.isnan(terms.q_value).sum())
        tally.counts |= selection.outcomes | {
            "no_source_mass": massless,
            "selected": len(chosen) - massless,
            "neutrons_clipped": int(terms.clipped.sum()),
            "untabulated_mass": int(terms.untabulated.sum()),
        }
        if config.source.method != "three-source":
            sums = {"protons": terms.protons, "proton_energy": terms.proton_energy}
            sums |= {"fragments": np.diff(fragments.offsets), "fragment_energy": terms.kinetic}
            tally.sums = {name: exact_sum(weight * column) for name, column in sums.items()}

        total = selection.four_momentum
        rows = {
            "entry": events.first + chosen,
            "multiplicity_class": selection.multiplicity_class,
            "a_source": terms.mass_number.astype(np.float32),
            "zm": terms.zm,
            "neutrons": terms.neutrons.astype(np.int16),
            "e_kinetic": terms.kinetic.astype(np.float32),
            "q_value": terms.q_value.astype(np.float32),
            "beta": (total[:3] / total[3]).T.astype(np.float32),
            "mult": np.diff(fragments.offsets).astype(np.int32),
        }
        rows |= {key: column.astype(np.float64) for key, column in values.items()}
        if "parent" in values:
            rows["parent"] = _identifiers(values["parent"])
        for branch, name in self._extra.items():
            column = events.extra[branch][chosen]
            rows[f"+{name}"] = column.astype(np.float64 if column.dtype.kind == "f" else np.int64)
        columns = (*fragments.columns[:5], fragments.flags & MASS_MEASURED)
        rows |= dict(zip(FRAGMENT_BRANCHES, columns, strict=True))
        if massless:
            keep = np.isfinite(terms.q_value)
            kept_fragments = np.repeat(keep, rows["mult"])
            rows = {
                n: c[kept_fragments if n in FRAGMENT_BRANCHES else keep] for n, c in rows.items()
            }
        return rows


@dataclass(frozen=True)
class SampleTerms:
    """What belongs to the whole sample, indexed by [reaction, multiplicity class]."""

    temperature: Array
    unseen_energy: Array
    unseen_mass: Array


def finished(rows: dict[str, Array], file: int, reaction: int, config: Config, sample: SampleTerms
) -> dict[str, Array]:  # fmt: skip
    """The branches of ``events.root`` for one block of a task's rows."""
    size, source = len(rows["entry"]), config.source
    cell = rows["multiplicity_class"].astype(np.intp)
    per_neutron = source.neutron_factor * (source.neutrons == "balance") * sample.temperature
    terms = {
        "a_source": rows["a_source"] + sample.unseen_mass[reaction][cell],
        "e_kinetic": rows["e_kinetic"],
        "e_neutrons": rows["neutrons"] * per_neutron[reaction][cell],
        "e_unseen": sample.unseen_energy[reaction][cell],
        "e_extra": rows.get("extra_energy", np.zeros(size)),
        "q_value": rows["q_value"],
    }
    measured = calorimetry.excitation_per_nucleon(terms)
    branches = {
        "file": np.full(size, file, np.int32),
        "entry": rows["entry"],
        "reaction": np.full(size, reaction, np.uint8),
        "z_source": np.full(size, source.charge, np.int32),
        "ex_per_a": rows.get("excitation", measured),
        "weight": rows.get("weight", np.ones(size)),
        # With no parent branch every event is its own; the sign keeps it apart from users' numbers.
        "parent": rows.get("parent", -1 - (file << 40 | rows["entry"])),
    }
    if any(r.branches.excitation for r in config.reactions):
        terms["ex_calorimetry"] = measured
    if any(r.branches.true_excitation for r in config.reactions):
        terms["ex_true"] = rows.get("true_excitation", np.full(size, np.nan))
    branches |= {name: column.astype(np.float32, copy=False) for name, column in terms.items()}
    carried = ("zm", "neutrons", "beta", "mult", *FRAGMENT_BRANCHES)
    branches |= {name: rows[name] for name in carried}
    return branches | {name[1:]: rows[name] for name in rows if name.startswith("+")}


def for_writing(blocks: list[dict[str, Array]]) -> tuple[dict[str, Array], Array, dict[str, Array]]:
    """Finished blocks joined into one basket: event branches, offsets and fragment branches."""
    joined = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    fragments = {name: joined.pop(name) for name in FRAGMENT_BRANCHES}
    # Wider integers compress to the same size, and do not wrap in a user's arithmetic.
    joined["zm"] = joined["zm"].astype(np.int16)
    fragments |= {name: fragments[name].astype(np.int16) for name in ("Z", "A")}
    offsets = offsets_of(joined.pop("mult"))
    return joined, offsets, fragments
