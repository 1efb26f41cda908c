"""Which particles make up the source, and which events have one worth keeping."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.draws import mix, uniform
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import MASS_COLUMNS, flat_masses, masses
from nimrod_ml.core.particles import TAGGED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.source.moving import MAX_LIGHT_CHARGE, SPECIES, SPECIES_OF, projectile_share

_THREE_SOURCE, _RAPIDITY, _ALL, _TAG = range(4)
_METHODS = {"three-source": _THREE_SOURCE, "rapidity": _RAPIDITY, "all": _ALL, "tag": _TAG}
OUTCOMES = ("selected", "other_charge", "ambiguous_residue", "not_projectile_like")
_SELECTED, _OTHER_CHARGE, _AMBIGUOUS, _SLOW = range(4)

TARGET_LIKE = 0.35  # of the beam rapidity: the quasi-target's upper bound in the fit
DAMPED = 0.55  # of the centre-of-mass rapidity, which on a heavy target is the tighter bound
FUSED = 0.8  # of the centre-of-mass rapidity: slower residues can be a damped target
PROJECTILE_LIKE = 0.35  # of the way from the centre-of-mass rapidity to the beam's
MIN_RESIDUE_CHARGE = 5

# The fitted shares are tabulated in p/m, in steps that are small beside any thermal spread.
SHARE_STEP, SHARE_BACKWARD, _ACROSS = 0.004, 0.4, 0.6


class _Rules(NamedTuple):
    """Rapidities y are held as sinh(y), which is pz over the transverse mass."""

    method: int
    charge: int
    veto: bool
    cut: float
    target_like: float
    fused: float
    projectile_like: float


def _rules(beam: Beam | None, settings: Source) -> _Rules:
    top, centre = (beam.rapidity, beam.centre_of_mass_rapidity) if beam else (0.0, 0.0)
    cut, method = settings.rapidity_cut * top, _METHODS[settings.method]
    slowest = max(cut, centre + PROJECTILE_LIKE * (top - centre))
    veto = settings.veto and method in (_THREE_SOURCE, _RAPIDITY)
    target_like = min(TARGET_LIKE * top, DAMPED * centre)
    limits = map(math.sinh, (cut, target_like, FUSED * centre, slowest))
    return _Rules(method, settings.charge, veto, *limits)


Columns = tuple[Array, Array, Array, Array, Array, Array]


@inlined
def _faster_than(sinh: float, mass: Any, px: Any, py: Any, pz: Any) -> Any:
    return (pz > 0) & (pz * pz > sinh * sinh * (mass * mass + px * px + py * py))


@compiled
def _survey(
    rules: _Rules,
    upper: float,
    class_edges: Array,
    mass_table: Array,
    offsets: Array,
    columns: Columns,
) -> tuple[Array, Array, Array]:
    """Each event's multiplicity class, whether it is fusion-like, and if it can have the charge.

    It is fusion-like if a residue between the target and the rapidity `upper` is heavier than
    every fragment beyond; unless there is a residue on each side of the centre of mass, which
    makes it a damped binary collision.
    """
    z, a, px, py, pz, _ = columns
    events = len(offsets) - 1
    event_class, fusion_like = np.zeros(events, np.int8), np.zeros(events, np.bool_)
    possible = np.ones(events, np.bool_)
    for event in range(events):
        charged = light = heavy = ahead = behind = central = 0
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            charge = int(np.int64(z[i]))
            charged += charge > 0
            if charge <= MAX_LIGHT_CHARGE:
                light += charge
                continue
            mass = mass_table[z[i], a[i]]
            if _faster_than(upper, mass, px[i], py[i], pz[i]):
                heavy, ahead = heavy + charge, max(ahead, charge)
            elif _faster_than(rules.target_like, mass, px[i], py[i], pz[i]):
                behind = max(behind, charge)
                if _faster_than(rules.fused, mass, px[i], py[i], pz[i]):
                    central = max(central, charge)
        for edge in class_edges:
            event_class[event] += charged >= edge
        residue = central if ahead >= MIN_RESIDUE_CHARGE else behind
        fusion_like[event] = rules.veto and residue >= MIN_RESIDUE_CHARGE and residue > ahead
        if rules.method in (_THREE_SOURCE, _RAPIDITY):
            possible[event] = heavy <= rules.charge <= heavy + light
    return event_class, fusion_like, possible


def _surveyed(
    particles: Particles, rules: _Rules, upper: float, settings: Source
) -> tuple[Array, Array, Array]:
    edges = np.array(settings.multiplicity_classes, np.int64)
    return _survey(rules, upper, edges, masses(), particles.offsets, particles.columns)


def fit_classes(particles: Particles, beam: Beam, settings: Source) -> Array:
    """Each event's multiplicity class; -1 for one that would drag the fit onto a fused system."""
    rules = _rules(beam, settings)
    event_class, fusion_like, _ = _surveyed(particles, rules, rules.projectile_like, settings)
    return np.where(fusion_like, -1, event_class)


@compiled
def _chances(
    cut: float, shares: Array, first_table: Array, mass_table: Array, columns: Columns
) -> Array:
    """Each particle's chance of joining the source. `first_table` is that of its event's class."""
    z, a, px, py, pz, _ = columns
    rows, width = np.int32(shares.shape[2]), np.int32(shares.shape[3])
    last_row, last_column, zero = np.float32(rows - 1), np.float32(width - 1), np.float32(0)
    flat, species_of = shares.ravel(), SPECIES_OF.ravel()
    chances, cell = np.empty(len(z), np.float32), np.empty(len(z), np.uint32)
    # Look-ups and arithmetic are kept in separate loops, so that the arithmetic runs in vectors.
    for i in range(len(z)):
        chances[i] = mass_table[np.uint32(z[i] * MASS_COLUMNS + a[i])]
        cell[i] = (
            first_table[i] + species_of[np.uint32(min(z[i], MAX_LIGHT_CHARGE) * 5 + min(a[i], 4))]
        )
    for i in range(len(z)):
        mass = chances[i]
        steps = np.float32(1 / SHARE_STEP) / mass
        row = min(max(pz[i] * steps + np.float32(SHARE_BACKWARD / SHARE_STEP), zero), last_row)
        column = min(np.sqrt(px[i] * px[i] + py[i] * py[i]) * steps, last_column)
        light = np.uint32(z[i] <= MAX_LIGHT_CHARGE)
        cell[i] = ((cell[i] * rows + np.int32(row)) * width + np.int32(column)) * light
        chances[i] = _faster_than(cut, mass, px[i], py[i], pz[i]) & (light == 0)
    for i in range(len(z)):
        chances[i] += flat[cell[i]] * (cell[i] != 0)
    return chances


@compiled
def _select(
    rules: _Rules,
    chances: Array,
    mass_table: Array,
    offsets: Array,
    columns: Columns,
    keys: tuple[np.uint64, int],
    survey: tuple[Array, Array, Array],
    out: Columns,
) -> tuple[Array, Array, Array]:
    """Copy each selected source to `out`. Returns outcomes, offsets, and sums (px, py, pz, E)."""
    z, a, px, py, pz, flags = columns
    out_z, out_a, out_px, out_py, out_pz, out_flags = out
    _, fusion_like, possible = survey
    events = len(offsets) - 1
    outcome = np.full(events, _OTHER_CHARGE, np.uint8)
    out_offsets, totals = np.zeros(events + 1, np.int64), np.empty((events, 4))
    members = np.empty(len(z) + 1, np.uint32)
    kept, n = 0, 0
    for event in range(events):
        if not possible[event]:
            continue
        begin, size, charge = np.uint64(offsets[event]), np.uint64(0), 0
        key = mix(keys[0], np.uint64(keys[1] + event))
        for i in range(begin, np.uint64(offsets[event + 1])):
            joins = uniform(mix(key, i - begin)) < chances[i]
            members[size] = i
            size += np.uint64(joins)
            charge += z[i] * joins
        if charge != rules.charge:
            continue
        if fusion_like[event]:
            outcome[event] = _AMBIGUOUS
            continue
        sum_x = sum_y = sum_z = energy = 0.0
        for k in range(size):
            i, at = members[k], n + np.int64(k)
            x, y, along = np.float64(px[i]), np.float64(py[i]), np.float64(pz[i])
            sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + along
            energy += np.sqrt(mass_table[z[i], a[i]] ** 2 + x * x + y * y + along * along)
            out_z[at], out_a[at], out_flags[at] = z[i], a[i], flags[i]
            out_px[at], out_py[at], out_pz[at] = px[i], py[i], pz[i]
        if rules.veto and sum_z < rules.projectile_like * np.sqrt(energy**2 - sum_z**2):
            outcome[event] = _SLOW
            continue
        outcome[event] = _SELECTED
        totals[kept, 0], totals[kept, 1], totals[kept, 2] = sum_x, sum_y, sum_z
        totals[kept, 3] = energy
        kept, n = kept + 1, n + int(np.int64(size))
        out_offsets[kept] = n
    return outcome, out_offsets[: kept + 1], totals[:kept]


@dataclass(frozen=True)
class Selection:
    """The sources of the selected events."""

    events: Array
    """Their positions in the chunk."""
    multiplicity_class: Array
    fragments: Particles
    four_momentum: Array
    """Rows px, py, pz and E of each source's detected fragments."""
    outcomes: dict[str, int]


class Selector:
    """Applies one reaction's method, with its fitted shares if it has any."""

    def __init__(self, beam: Beam | None, settings: Source, fits: list[SourceFit]) -> None:
        self._settings, self.rules = settings, _rules(beam, settings)
        self.shares = np.zeros((1, 1, 1, 1), np.float32)
        if beam and fits:
            along = (
                np.arange(-SHARE_BACKWARD, math.sinh(beam.rapidity) + _ACROSS, SHARE_STEP)
                + SHARE_STEP / 2
            )
            across = np.arange(0, _ACROSS, SHARE_STEP) + SHARE_STEP / 2
            classes = len(settings.multiplicity_classes) + 1
            self.shares = np.zeros((classes, len(SPECIES), len(along), len(across)), np.float32)
            for fit in fits:
                mass, species = SPECIES[fit.species].mass, list(SPECIES).index(fit.species)
                self.shares[fit.multiplicity_class, species] = projectile_share(
                    fit.sources, mass, beam.velocity, along[:, None], across
                )

    def _chances(self, particles: Particles, event_class: Array) -> Array:
        method, (*_, px, py, pz, flags) = self.rules.method, particles.columns
        if method in (_ALL, _TAG):
            return np.asarray((flags & TAGGED != 0) | (method == _ALL), np.float32)
        if method == _RAPIDITY:
            return np.asarray(_faster_than(self.rules.cut, particles.mass, px, py, pz), np.float32)
        first_table = np.zeros(len(flags), np.int8)
        if len(self.shares) > 1:
            first_table = np.repeat(event_class * np.int8(len(SPECIES)), np.diff(particles.offsets))
        return _chances(self.rules.cut, self.shares, first_table, flat_masses(), particles.columns)

    def select(
        self, particles: Particles, usable: Array, file_key: np.uint64, first: int
    ) -> Selection:
        """Rebuild each source. The file's key and the entry, from `first`, seed the draws."""
        survey = _surveyed(particles, self.rules, self.rules.cut, self._settings)
        out = tuple(np.empty_like(column) for column in particles.columns)
        outcome, offsets, totals = _select(
            self.rules,
            self._chances(particles, survey[0]),
            masses(),
            particles.offsets,
            particles.columns,
            (file_key, first),
            survey,
            out,  # type: ignore[arg-type]
        )
        events = np.flatnonzero(outcome == _SELECTED)
        counts = [int(np.count_nonzero(usable & (outcome == i))) for i in range(len(OUTCOMES))]
        return Selection(
            events=events,
            multiplicity_class=survey[0][events],
            fragments=Particles(offsets, *(column[: offsets[-1]] for column in out)),
            four_momentum=totals.T,
            outcomes=dict(zip(OUTCOMES, counts, strict=True)),
        )
