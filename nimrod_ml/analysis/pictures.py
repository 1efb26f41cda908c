"""The histograms that an experimentalist looks at before trusting a selection."""

import math
from collections.abc import Iterator

import hist
import numpy as np

from nimrod_ml.core.events import Events
from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array, Curve, Density
from nimrod_ml.detector.layout import bands_of
from nimrod_ml.observables.event_sums import totals
from nimrod_ml.results.check import RingSpectrum
from nimrod_ml.source.fit_bins import fit_rings
from nimrod_ml.source.moving import SPECIES, SPECIES_OF, SourceFit, invariant_yield
from nimrod_ml.source.selectors import Selector
from nimrod_ml.source.spectra import THETA_EDGES
from nimrod_ml.source.veto import fit_classes

_BINS = 60
_SPECTRUM_BINS = 40
_RING_POINTS = 8  # angles at which the fit is averaged over a ring
_LIGHT = ("p", "d", "t", "3He", "4He", "Li")


def edges_for(values: Array, bins: int = _BINS) -> Array:
    """Bins that hold all but the outliers; whole numbers get bins of their own."""
    low, high = np.quantile(values, [0.0005, 0.9995]) if len(values) else (0, 1)
    if values.dtype.kind != "f":
        return np.arange(-0.5, values.max(initial=0) + 2)
    margin = 0.05 * (high - low) or 0.5
    return np.linspace(max(low - margin, 0) if low >= 0 else low - margin, high + margin, bins + 1)


def spectrum(values: Array, weight: Array, edges: Array) -> Curve:
    """The summed weight in each bin, with its error."""
    filled = hist.Hist(hist.axis.Variable(edges), storage=hist.storage.Weight())
    view = np.asarray(filled.fill(values, weight=weight).view())
    return Curve((edges[1:] + edges[:-1]) / 2, view["value"], np.sqrt(view["variance"]))


def _density(
    x: Array, y: Array, weight: Array, edges: tuple[Array, Array] | None = None
) -> Density:
    x_edges, y_edges = edges or (edges_for(x), edges_for(y))
    filled = hist.Hist.new.Var(x_edges).Var(y_edges).Double()
    return Density(x_edges, y_edges, filled.fill(x, y, weight=weight).values())


def _charged(events: Events) -> tuple[Particles, Array]:
    """The charged particles, and the weight of each."""
    particles = events.particles.where(events.particles.z > 0)
    return particles, events.weight[particles.event]


def _species(particles: Particles) -> Iterator[tuple[str, Array]]:
    kind = SPECIES_OF[np.minimum(particles.z, 3), np.minimum(particles.a, 4)]
    for name in _LIGHT:
        yield name, (particles.z <= 3) & (kind == list(SPECIES).index(name))


def event_maps(events: Events) -> dict[str, Density]:
    """Completeness, charge against velocity, violence, and where the hits lie."""
    rows = np.flatnonzero(events.usable)
    sums, event_weight = totals(events.particles, rows), events.weight[rows]
    particles, weight = _charged(events)
    angles = np.linspace(-180, 180, 73), np.linspace(0, 180, 181)
    return {
        "completeness": _density(sums.pz, sums.charge, event_weight),
        "charge_velocity": _density(particles.pz / particles.energy, particles.z, weight),
        "violence": _density(sums.light_transverse_energy, sums.multiplicity, event_weight),
        "hits": _density(np.degrees(particles.phi), np.degrees(particles.theta), weight, angles),
    }


def invariant_velocities(events: Events) -> dict[str, Density]:
    """d²N/(v⊥ dv⊥ dv∥) of each light species, in which a source is a circle about its velocity."""
    particles, weight = _charged(events)
    along = particles.pz / particles.energy
    across = np.hypot(particles.px, particles.py) / particles.energy
    edges = edges_for(along), edges_for(np.append(across, np.zeros(len(across) // 100)), _BINS // 2)
    radius = (edges[1][1:] + edges[1][:-1]) / 2
    maps = {}
    for name, own in _species(particles):
        if own.any():
            counts = _density(along[own], across[own], weight[own], edges).counts
            maps[name] = Density(*edges, counts / radius)
    return maps


def ring_spectra(events: Events, selector: Selector) -> dict[str, list[RingSpectrum]]:
    """Laboratory energy spectra. With fits, they are of the events that such fits are made to."""
    fits, detector = selector.calibration.fits, selector.config.detector
    event_class = np.zeros(len(events), int)
    if fits:
        event_class = fit_classes(events.particles, selector.beam, selector.settings)
    in_class = np.bincount(
        event_class + 1, events.weight, len(selector.settings.multiplicity_classes) + 2
    )
    particles, weight = _charged(events)
    weight = weight * (event_class >= 0)[particles.event]
    theta, energy = np.degrees(particles.theta), particles.kinetic_energy
    if detector is None:
        found = fit_rings(np.histogram(theta + 5e-4, THETA_EDGES)[0], None)
        rings = [(THETA_EDGES[low], THETA_EDGES[high], share) for low, high, share in found]
    else:
        rings = [band[:3] for band in bands_of(detector)]
    spectra: dict[str, list[RingSpectrum]] = {}
    for name, own in _species(particles):
        edges = edges_for(energy[own], _SPECTRUM_BINS)
        own_fits = [fit for fit in fits if fit.species == name]
        for ring in rings:
            inside = own & (theta >= ring[0]) & (theta < ring[1])
            if not inside.any():
                continue
            measured = spectrum(energy[inside], weight[inside] / (edges[1] - edges[0]), edges)
            expected = [
                in_class[fit.multiplicity_class + 1] * _expected(fit, selector, ring, measured.x)
                for fit in own_fits
            ]
            fitted = np.sum(expected, axis=0) if expected else None
            spectra.setdefault(name, []).append(RingSpectrum(ring[:2], measured, fitted))
    return spectra


def _expected(
    fit: SourceFit, selector: Selector, ring: tuple[float, float, float], energy: Array
) -> Array:
    """Particles per event and MeV that a fit puts into a ring."""
    mass = SPECIES[fit.species].mass
    gamma = 1 + energy / mass
    speed = np.sqrt(gamma**2 - 1)
    cosines = np.linspace(
        math.cos(math.radians(ring[0])), math.cos(math.radians(ring[1])), 2 * _RING_POINTS + 1
    )
    along = cosines[1::2, None] * speed
    density = sum(
        source.multiplicity
        * invariant_yield(
            source, name != "mid_velocity", mass, selector.beam.velocity, gamma, along
        )
        for name, source in fit.sources.items()
    )
    solid_angle = 2 * math.pi * (cosines[0] - cosines[-1]) * ring[2]
    return np.asarray(np.mean(density, axis=0) * mass * speed * solid_angle)
