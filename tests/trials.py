"""Each trial draws a new sample, and gives the pulls of some quoted numbers: their misses over
their errors. `test_coverage.py` runs a few of each, and benchmarks/validate.py runs many."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import awkward as ak
import known
import numpy as np
import planted
from known import REPLICATES
from support import BRANCHES, PAPER, config_of
from threadpoolctl import threadpool_limits

import nimrod_ml
from nimrod_ml.analysis.headline import Headline
from nimrod_ml.analysis.training import train
from nimrod_ml.config.analysis import Caloric, Confusion
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.records import Estimate
from nimrod_ml.observables.caloric import caloric_curve
from nimrod_ml.observables.heat_capacity import heat_capacity, plateau
from nimrod_ml.observables.largest_fragment import delta_scaling, modes
from nimrod_ml.observables.scaling_laws import fisher_scaling, isoscaling
from nimrod_ml.observables.signal_curves import measure_signals
from nimrod_ml.observables.signal_places import signal_places
from nimrod_ml.observables.signals import SIGNALS, Partitions
from nimrod_ml.simulation.collision import assembled
from nimrod_ml.simulation.emitters import Emission, emit
from nimrod_ml.transition.confusion import run_scans, threshold_grid
from nimrod_ml.transition.controls import run_controls
from nimrod_ml.transition.parabola import fit_vertex

ROWS = Partitions(planted.ZM, range(12, 13))
BROAD = planted.sharp(6, width=2.5, size=2.0) + 0.6  # every kind of signal has a feature in it
TAU = next(signal for signal in SIGNALS if signal.name == "fisher_tau")
UNSURE = 4  # log odds; beyond, a chance is within 2% of 0 or 1
PLANTED = (
    Emission(np.array([2.0, 1.0, 0.5, 0.3, 1.5, 0.2]), 5.0, 0.88, barrier=1.2, growth=0),
    Emission(np.array([1.0, 0.5, 0.25, 0.12, 0.4, 0.03]), 14.0, 0.5, barrier=0.0, growth=0),
    Emission(np.array([1.2, 0.45, 0.2, 0.1, 0.7, 0.03]), 4.5, 0.1, barrier=1.5, growth=0),
)


def pull(estimate, truth):
    return (estimate.value - truth) / estimate.error


def pulls(curve, truth):
    return (curve.y - truth) / curve.error


def gathered(trial, number):
    """Each quantity's pulls in that many trials. A trial that finds nothing gives NaN."""
    found = defaultdict(list)
    for seed in range(number):
        with threadpool_limits(1):
            own = trial(np.random.default_rng([13, seed]))
        for name, values in own.items():
            found[name] += np.ravel(values).tolist()
    return {name: np.array(values) for name, values in found.items()}


def finder(rng):
    theta = planted.sharp(rng.uniform(4, 7.5))
    x = planted.population(rng, 10_000, rng.uniform(4.5, 7))
    peaks = nimrod_ml.locate_transition(planted.draw(rng, theta, x), x).peaks
    return {"Finder's peak": pull(peaks[0], planted.true_peak(theta))}


def ising(rng, samples=3000):
    temperatures, energies, chances, truth = known.ising_model()
    counts = rng.multinomial(samples, chances[temperatures < 4])
    t, e = np.nonzero(counts)
    found = nimrod_ml.locate_transition(energies[e], temperatures[t], counts=counts[t, e])
    return {f"Ising L10, {samples:,} samples at each T": pull(found.peaks[0], truth)}


def scan(rng, network="ideal"):
    theta, centre, grid = planted.featureless(), rng.uniform(5, 7), np.linspace(2, 10, 25)
    x = planted.population(rng, 20_000, centre)
    zm = planted.draw(rng, theta, x)
    found = nimrod_ml.confusion_scan(zm, x, thresholds=grid, network=network)
    exact = planted.exact_accuracy(theta, planted.density(centre), grid)
    truth = fit_vertex(grid, exact, np.full(len(grid), 0.01)).position
    return {
        f"Accuracy minimum, {'ideal classifier' if network == 'ideal' else 'networks'}": pull(
            found.minimum, truth
        )
    }


def network_scan(rng):
    return scan(rng, "shared")


def scan_in_temperature(rng):
    theta = planted.featureless()
    deuterons, x = known.probes(rng, lambda ex: 2 + 0.6 * ex, {"d": 1}, 30_000)
    kept = np.flatnonzero(rng.random(len(x)) < np.interp(x, planted.GRID, planted.density(7)))
    deuterons, x = deuterons.take(kept), x[kept]
    settings = ("analysis.sections=['caloric', 'confusion']", "confusion.network=ideal")
    own = known.measurement_of(planted.draw(rng, theta, x), x, *settings, fragments=deuterons)
    headline = Headline.of(own)
    scans = headline.with_caloric_error(train(own, own.features, headline.t_ap, 1).scans)
    grid = scans["t_ap"].thresholds
    exact = planted.exact_accuracy(theta, planted.density(7), (grid - 2) / 0.6)
    truth = fit_vertex(grid, exact, np.full(len(grid), 0.01)).position
    return {"Accuracy minimum in T_ap": pull(scans["t_ap"].minimum, truth)}


def posterior_draws(rng, size):
    """Draws [draw, partition, threshold] of the log odds, the exact ones, and the counts."""
    theta, grid = planted.featureless(), np.linspace(3, 10, 8)
    x = planted.population(rng, size)
    sample = known.measurement_of(planted.draw(rng, theta, x), x).features
    (found,), networks = run_scans([(sample, grid)], Confusion(), 0, 1)
    assert found.converged
    joint = planted.probabilities(theta) * planted.density()[:, None]
    above = joint.T @ (planted.GRID[:, None] >= grid)
    own = (sample.rows[:, None] == planted.ZM).all(axis=2).argmax(axis=1)
    exact = np.log(above / (joint.sum(axis=0)[:, None] - above))[own]
    draws = list(networks.drawn_logits(sample.rows, [np.s_[:]] * 60, np.s_[:], 0))
    return np.array(draws), exact, sample.row_weight


def posterior(rng):
    found = {}
    for size in (3000, 40_000):
        draws, exact, _ = posterior_draws(rng, size)
        own = ((draws.mean(axis=0) - exact) / draws.std(axis=0))[np.abs(exact) < UNSURE]
        found[f"Networks' log odds, {size:,} events"] = own
    return found


def source_fits(rng, events=8000):
    beam = Beam(Nuclide(18, 40), Nuclide(13, 27), 47.0)
    counts = [rng.poisson(emission.means(np.ones(events), 0)) for emission in PLANTED]
    made = assembled([(emit(rng, e, counts[i], beam.velocity), i) for i, e in enumerate(PLANTED)])
    columns = zip(BRANCHES, made.columns, strict=False)
    arrays = ak.Array({name: ak.unflatten(values, made.counts) for name, values in columns})
    fits = nimrod_ml.reconstruct(arrays, config_of(source=PAPER | {"charge": 6})).reduction.fits
    own, found = PLANTED[0], []
    for index in (0, 1, 4):
        value, error = (
            side["quasi_projectile"] for side in (fits[index].sources, fits[index].errors)
        )
        truth = {"temperature": own.temperature, "velocity": own.velocity}
        truth["multiplicity"] = own.multiplicities[index]
        found += [(getattr(value, key) - truth[key]) / getattr(error, key) for key in truth]
    return {"Three-source fit of the quasi-projectile": found}


def _slope(rng, size):
    x = planted.population(rng, size)
    own = known.measurement_of(planted.draw(rng, planted.featureless(), x), x)
    grid = threshold_grid(own.features, 20)
    return run_controls(own.features, own.cells, grid, own.replicates, 0).slope


def controls(rng):
    first, second = _slope(rng, 10_000), _slope(rng, 10_000)  # it has no closed form
    difference = Estimate(first.value - second.value, np.hypot(first.error, second.error))
    return {"Slope of the minimum, between two samples": pull(difference, 0)}


def thermometers(rng):
    gas = known.maxwellian(lambda ex: 4.5, known.saha_yields(4.5), rng, 60_000)
    surface = known.maxwellian(lambda ex: 4.5, {"p": 1, "4He": 1}, rng, 20_000, barrier=3.0)
    particles, ex = known.probes(rng, lambda ex: 4.5, {"d": 1}, 30_000)
    seen = np.abs(np.sin(2 * particles.phi)) < 0.5
    gaps = known.filled(rng, particles.take(np.flatnonzero(seen)), ex[seen])
    readings = {
        "Quadrupole T": (gas, ("quadrupole d", "quadrupole t")),
        "Quadrupole T, with gaps in φ": (gaps, ("quadrupole d",)),
        "Slope T": (surface, ("slope p", "slope 4He")),
        "Albergo T": (gas, ("Albergo H-He",)),
    }
    return {
        title: np.concatenate([pulls(own.read(name, REPLICATES).curve, 4.5) for name in names])
        for title, (own, names) in readings.items()
    }


def caloric(rng):
    own = known.maxwellian(known.with_plateau, {"d": 1}, rng, 40_000)
    curve = caloric_curve(own, Caloric(), REPLICATES)
    peak = heat_capacity(curve, own.temperature("d", REPLICATES))
    between = rng.uniform(4, 8)
    return {
        "Heat-capacity peak, Ex/A": pull(peak.ex_per_a, 6),
        "Heat-capacity peak, T": pull(peak.temperature, 6),
        "T at a signal's place": pull(
            curve.measured_at(Estimate(between + rng.normal(0, 0.2), 0.2)),
            known.with_plateau(between),
        ),
    }


def level(rng):
    own = known.maxwellian(lambda ex: 5 + 3.0 * (ex > 10) - 2 * (ex < 3), {"d": 1}, rng, 10_000)
    found = plateau(own.quadrupole("d"))
    return {"Plateau": pull(found.temperature, 5) if found else np.nan}


@cache
def exact_places():
    """Where each signal points in the planted model, if it does."""
    inside, places = (planted.GRID > 1) & (planted.GRID < 12.5), {}
    for signal in SIGNALS:
        terms = signal.terms(ROWS).reshape(len(planted.ZM), -1)
        y = signal.from_means(planted.probabilities(BROAD) @ terms)
        y = (np.gradient(y) if signal.is_slope else y)[inside]
        if signal.points_to is not None:
            if isinstance(signal.points_to, str):
                y = y if signal.points_to == "minimum" else -y
            else:
                y = np.abs(y - signal.points_to)
            if 0 < y.argmin() < len(y) - 1:
                places[signal.name] = planted.GRID[inside][y.argmin()]
    return places


def signals(rng):
    x = planted.population(rng, 30_000)
    own = known.measurement_of(planted.draw(rng, BROAD, x), x)
    places = signal_places(*own.finely_binned, SIGNALS)
    return {
        f"Place: {signal.title}": pull(places[signal.name].estimate, exact_places()[signal.name])
        for signal in SIGNALS
        if signal.name in exact_places() and signal is not TAU  # too few events reach its minimum
    }


def tau(rng):
    own = known.measurement_of(*known.power_law_yields(rng, 30_000, 1.0))
    place = signal_places(*own.finely_binned, (TAU,))[TAU.name]
    return {f"Place: {TAU.title}": pull(place.estimate, 6)}


def signal_curves(rng):
    x = rng.integers(3, 11, 10_000) + 0.5
    own = known.measurement_of(planted.draw(rng, BROAD, x), x)
    chances = planted.probabilities(np.interp(np.unique(x), planted.GRID, BROAD))
    curves, found = measure_signals(own.binned).curves, []
    for signal in SIGNALS:
        exact = signal.from_means(chances @ signal.terms(ROWS).reshape(len(planted.ZM), -1))
        found += list(pulls(curves[signal.name], np.diff(exact) if signal.is_slope else exact))
    by_largest = chances.mean(axis=0) @ np.eye(6)[(planted.LARGEST - 1) // 2]
    distribution = modes(*own.finely_binned, None).distribution
    return {"Points of the signals": found, "P(Zmax)": pulls(distribution, 6 * by_largest)}


def scaling_laws(rng):
    delta = delta_scaling(known.measurement_of(*known.delta_scaled(rng, 4000)).binned)
    fisher = fisher_scaling(known.measurement_of(*known.fisher_droplets(rng, 8000)).binned)
    iso = isoscaling(known.isotopes(rng, 1000), known.isotopes(rng, 1000, 0.3, -0.35))
    return {
        "Δ": [pull(delta.ordered, 0.5), pull(delta.disordered, 1)],
        "Fisher's τ, c₀ and critical Ex/A": [
            pull(getattr(fisher, name), truth) for name, truth in known.FISHER.items()
        ],
        "Isoscaling α and β": [pull(iso.alpha, 0.3), pull(iso.beta, -0.35)],
    }


def profiles(rng):
    """Of weighted events, through the public function."""
    x = rng.integers(1, 25, 4000) + 0.5
    reduction = SimpleNamespace(config=known.config_for(12))
    events = replace(known.table_of(np.zeros((len(x), 12)), x), reduction=reduction)
    events.columns["weight"] = rng.exponential(size=len(x))
    return {"`profile`": pulls(found := nimrod_ml.profile(events, rng.gamma(x)), found.x)}


def fluctuations(rng, kinetic=60, other=40):
    found = known.fluctuations_of(rng, rng.beta(kinetic, other, 10_000), kinetic)
    variance = kinetic * other / (kinetic + other + 1)
    return {
        "σ²/T²": pulls(found.normalised_variance, variance / 100),
        "Microcanonical C": pulls(found.heat_capacity, kinetic**2 / (kinetic - variance) / 100),
    }
