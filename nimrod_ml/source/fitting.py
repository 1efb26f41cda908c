"""Binned Poisson fits of three moving sources, with iminuit."""

import math
from dataclasses import astuple, replace
from functools import lru_cache

import numpy as np
from iminuit import Minuit, cost

from nimrod_ml.config.detector import Detector
from nimrod_ml.config.reduction import Source
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError, FitError, suggestion
from nimrod_ml.source.fit_bins import Ring, fit_rings, whole_speed_bins
from nimrod_ml.source.moving import SOURCES, SPECIES, MovingSource, SourceFit, invariant_yield
from nimrod_ml.source.spectra import THETA_EDGES, speed_edges

MIN_PARTICLES = 300  # with fewer, a species borrows its shapes
_MIN_PROTONS = 100
# No three sources describe real spectra perfectly, so a deviance is judged beside the others'.
_BAD_DEVIANCE, _FAR_WORSE = 10, 6
_ON_BOUND = 0.005  # of the beam velocity
_DONORS = {"d": "p", "t": "d", "3He": "t", "4He": "t", "Li": "4He", "n": "p"}
_FIELDS = ("multiplicity", "temperature", "velocity", "barrier")
_NAMES = [f"{source}.{field}" for source in SOURCES for field in _FIELDS]
# Of multiplicity, temperature, velocity and barrier; a row for each source.
_LIMITS = [
    (0, 200), (0.5, 25), (0.6, 1.1), (0, 30),
    (0, 200), (3, 60), (0.3, 0.7), (0, 30),
    (0, 200), (0.5, 25), (-0.05, 0.35), (0, 30),
]  # fmt: skip
_START = np.array([0, 5, 0.9, 1, 0, 14, 0.5, 0, 0, 5, 0.1, 1], float)
# A very wide pull toward the start gives a minimum even to the shape of a source with no yield,
# and to the yield of one that lies under the threshold. For yields it is in detected particles.
_PULL_WIDTHS = np.array([2, 20, 0.5, 10] * 3, float)
_ALWAYS_FIXED = ["mid_velocity.velocity", "mid_velocity.barrier"]


class _Spectrum:
    """One species' counts in the fit's bins, and what a source would put there."""

    def __init__(
        self,
        counts: Array,
        events: float,
        rings: list[Ring],
        species: str,
        beam: Beam,
        detector: Detector | None,
    ) -> None:
        nuclide, edges = SPECIES[species], speed_edges(beam)
        self.events, self._mass, self._beam_velocity = events, nuclide.mass, beam.velocity
        seen = np.array([counts[low:high].sum(axis=0) for low, high, _ in rings])
        by_speed = seen.sum(axis=0)
        whole = whole_speed_bins(seen, rings, edges, nuclide, detector)
        first = int(whole.any(axis=0).argmax()) if whole.any() else len(by_speed) - 1
        last = min(len(by_speed), int(np.flatnonzero(by_speed).max(initial=first)) + 6)
        self._whole, self._detected = whole[:, first:last], seen[:, :last]
        self.observed = seen[:, first:last] * self._whole
        self.speed, self._fitted_bins = (edges[:-1] + edges[1:])[first:last] / 2, slice(first, last)

        # Gauss-Legendre points, on the axes [point in angle, point in speed, ring, speed bin].
        low, high = np.radians(THETA_EDGES[np.array([ring[:2] for ring in rings]).T])
        nodes, weights = np.polynomial.legendre.leggauss(3)
        theta = ((high + low) / 2 + np.outer(nodes, high - low) / 2)[:, None, :, None]
        efficiency = np.array([ring[2] for ring in rings])
        ring_size = np.outer(weights, efficiency * (high - low) / 2)[:, None, :, None]
        speed = (edges[:last] + edges[1] * (0.5 + np.array([[-0.5], [0.5]]) / 3**0.5))[:, None, :]
        self._gamma, self._along = np.sqrt(1 + speed**2), speed * np.cos(theta)
        energy_width = self._mass * speed / self._gamma * edges[1] / 2
        solid_angle = 2 * math.pi * np.sin(theta) * ring_size
        self._volume = self._mass * speed * energy_width * solid_angle
        self._gamma = np.broadcast_to(self._gamma, self._along.shape).copy()
        # Minuit varies one parameter at a time, so two of the three shapes are nearly always known.
        self._shape = lru_cache(maxsize=64)(self._integrate)

    def _integrate(
        self, index: int, temperature: float, velocity: float, barrier: float, softness: float
    ) -> Array:
        source = MovingSource(1, temperature, velocity, barrier)
        density = invariant_yield(
            source, index != 1, self._mass, self._beam_velocity, self._gamma, self._along, softness
        )
        return np.asarray((density * self._volume).sum(axis=(0, 1)) * self.events)

    def by_source(self, values: Array, softness: float = 0.0) -> list[Array]:
        """Expected counts in every bin, those under the threshold too."""
        rows = values.reshape(3, 4).tolist()
        return [row[0] * self._shape(i, *row[1:], softness) for i, row in enumerate(rows)]

    def expected(self, values: Array, softness: float = 0.0) -> Array:
        """Expected counts in the fitted bins. The floor keeps a stray hit from steering the fit."""
        first, second, third = self.by_source(values, softness)
        return np.asarray((first + second + third)[:, self._fitted_bins] * self._whole + 1e-3)

    def minimise(self, start: Array, fixed: list[str], limits: Array, softness: float) -> Minuit:
        """A parameter whose two limits are equal is fixed there."""
        observed, widths = self.observed.ravel(), _PULL_WIDTHS.copy()
        widths[::4] *= max(observed.sum(), 1) / self.events

        def deviance(values: Array) -> float:
            pull = (values - _START) / widths
            return float(
                cost.poisson_chi2(observed, self.expected(values, softness).ravel()) + pull @ pull
            )

        start = np.clip(start, *limits.T)
        minuit = Minuit(deviance, start, name=_NAMES)
        minuit.limits = limits.tolist()
        minuit.errors = np.maximum(0.02 * start, 0.005)
        minuit.fixed[fixed] = True
        # The hard barrier leaves tiny kinks, so stop within 0.1 of the minimum, not 0.0002.
        minuit.tol, minuit.strategy = (5000 if softness else 50), 0
        return minuit.migrad()

    def unseen(self, values: Array) -> float:
        """The fitted quasi-projectile multiplicity less its share of what was detected."""
        parts = self.by_source(values)
        detected = self._detected * parts[0] / (sum(parts) + 1e-300)
        return max(0.0, float(values[0] - detected.sum() / self.events))

    def fitted_by_speed(self, values: Array) -> Array:
        return np.array(
            [
                (part[:, self._fitted_bins] * self._whole).sum(axis=0)
                for part in self.by_source(values)
            ]
        )


def parameter_limits(settings: Source, species: str) -> Array:
    """[parameter, (lower, upper)], with the user's ``source.fit`` in place of the usual bounds."""
    limits = np.array(_LIMITS, float)
    known = [*_NAMES, *(f"{name.lower()}.{parameter}" for name in SPECIES for parameter in _NAMES)]
    for key, value in sorted(settings.fit.items(), key=lambda item: item[0].count(".")):
        if key not in known:
            raise ConfigError(f"source.fit has no parameter '{key}'. {suggestion(key, known)}")
        low, high = (value, value) if isinstance(value, float) else value
        lowest = {"temperature": 0.1, "velocity": -1.0}.get(key.rpartition(".")[2], 0.0)
        if not lowest <= low <= high <= (1.5 if key.endswith("velocity") else 1000):
            raise ConfigError(f"source.fit: {value} is no possible value or range for '{key}'.")
        if (name := key.removeprefix(f"{species.lower()}.")) in _NAMES:
            limits[_NAMES.index(name)] = low, high
    return limits


def fit_sources(
    spectra: Array,
    event_sums: Array,
    reaction: int,
    beam: Beam,
    detector: Detector | None,
    settings: Source,
) -> list[SourceFit]:
    """Fit every light species in every multiplicity class of one reaction.

    `spectra` and `event_sums` are those of `light_spectra`. A fit that fails is kept, with its
    `failure` in words.
    """
    total, squares = event_sums
    # Scaling to the effective number of events gives weighted spectra about the right errors.
    scale = total / np.maximum(squares, 1e-300)
    counts = spectra * scale[:, None, None, None]
    fits: list[SourceFit] = []
    for index, (by_species, events) in enumerate(zip(counts, total * scale, strict=True)):
        where = f"reaction {reaction}"
        if len(total) > 1:
            where += f", multiplicity class {index}"
        if by_species[0].sum() < _MIN_PROTONS:
            raise FitError(
                f"The three-source fit of {where} has too few events: {by_species[0].sum():.0f} "
                f"protons, where it needs {_MIN_PROTONS}. Add events, use wider "
                'source.multiplicity_classes, or set source.method = "rapidity".'
            )
        rings = fit_rings(counts[:, :-1].sum(axis=(0, 1, 3)), detector)
        done: dict[str, SourceFit] = {}
        for species, own in zip(SPECIES, by_species, strict=True):
            if species == "n" and settings.neutrons != "measured":
                continue
            spectrum = _Spectrum(own, events, rings, species, beam, detector)
            limits = parameter_limits(settings, species)
            fit = _fit_species(spectrum, species, limits, done.get(_DONORS.get(species, "")))
            done[species] = replace(fit, reaction=reaction, multiplicity_class=index)
        fits += _judged_together(list(done.values()))
    return fits


def _judged_together(fits: list[SourceFit]) -> list[SourceFit]:
    """Fail a fit that is far worse than all others, and those that borrowed from a failed one."""
    reduced = {fit.species: fit.deviance / max(fit.degrees_of_freedom, 1) for fit in fits}
    judged: dict[str, SourceFit] = {}
    for fit in fits:
        own, failure = reduced[fit.species], fit.failure
        others = max(value for species, value in reduced.items() if species != fit.species)
        if not failure and own > max(_BAD_DEVIANCE, _FAR_WORSE * others):
            failure = f"its deviance/ndf is {own:.0f}, and the others' at most {others:.1f}"
        if not failure and fit.borrowed_from and judged[fit.borrowed_from].failure:
            failure = f"it has the shapes of the failed {fit.borrowed_from} fit"
        judged[fit.species] = replace(fit, failure=failure, valid=not failure)
    return list(judged.values())


def _fit_species(
    spectrum: _Spectrum, species: str, limits: Array, donor: SourceFit | None
) -> SourceFit:
    particles = spectrum.observed.sum()
    yields = max(particles, 1) / spectrum.events / 3
    starts, charge = [_START.copy()], SPECIES[species].z
    starts[0][3::4] *= min(charge, 1)
    if donor is not None:
        starts.append(np.ravel([astuple(source) for source in donor.sources.values()]))
        starts[1][3::4] = np.minimum(starts[1][3::4] * charge / SPECIES[donor.species].z, 25)
    for start in starts:
        start[::4] = yields
    minuit = rough = borrowed = None
    if particles >= MIN_PARTICLES or donor is None:
        usual = [
            name
            for name, own, default in zip(_NAMES, limits, _LIMITS, strict=True)
            if tuple(own) == default
        ]
        fixed = [name for name in _ALWAYS_FIXED if name in usual] + (
            _NAMES[3::4] if charge == 0 else []
        )
        # With a narrow acceptance a start can settle in a false minimum, so two are tried.
        rough = min(
            (spectrum.minimise(s, fixed, limits, softness=1.0) for s in starts),
            key=lambda m: m.fval,
        )
        minuit = spectrum.minimise(np.array(rough.values), fixed, limits, softness=0.0)
    if donor is not None and (minuit is None or not minuit.valid):
        shapes = [name for name in _NAMES if not name.endswith("multiplicity")]
        minuit, borrowed = spectrum.minimise(starts[1], shapes, limits, softness=0.0), donor.species
    assert minuit is not None
    converged = bool(minuit.valid)
    values, free = np.array(minuit.values), ~np.array(minuit.fixed)
    # The sharp barrier's kinks can pass for a steep minimum, so the rounded one gives the errors.
    for_errors = minuit if borrowed or rough is None else rough
    for_errors.values = values  # the rough fit stops short, where the curvature can be far off
    errors = np.array(for_errors.hesse().errors) * free
    gap = np.abs(values[:, None] - limits).min(axis=1)

    failure, velocity = "", _NAMES.index("quasi_projectile.velocity")
    if not converged:
        failure = "it did not converge"
    elif borrowed and particles >= MIN_PARTICLES:
        failure = f"it converged only with the shapes of {borrowed}"
    elif free[velocity] and gap[velocity] < _ON_BOUND:
        failure = (
            f"the quasi-projectile's velocity is on its bound, {values[velocity]:.2f} of the beam's"
        )

    def as_sources(numbers: Array) -> dict[str, MovingSource]:
        rows = numbers.reshape(3, 4).tolist()
        return {name: MovingSource(*row) for name, row in zip(SOURCES, rows, strict=True)}

    return SourceFit(
        reaction=0,
        multiplicity_class=0,
        species=species,
        particles=round(particles),
        sources=as_sources(values),
        errors=as_sources(errors),
        valid=not failure,
        failure=failure,
        at_limit=[_NAMES[i] for i in np.flatnonzero(gap < errors / 2)],
        borrowed_from=borrowed,
        deviance=float(minuit.fval),
        degrees_of_freedom=int((spectrum.expected(values) > 0.5).sum() - free.sum()),
        unseen=spectrum.unseen(values) if particles else 0.0,
        speed=spectrum.speed,
        observed=spectrum.observed.sum(axis=0),
        fitted=spectrum.fitted_by_speed(values),
    )
