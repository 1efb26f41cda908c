import numpy as np
import pytest

from nimrod_ml.config.analysis import Caloric
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import Particles
from nimrod_ml.core.resampling import GROUPS, replicate_weights
from nimrod_ml.observables.caloric import caloric_curve
from nimrod_ml.observables.heat_capacity import heat_capacity
from nimrod_ml.observables.thermometers import PROBES, QUADRUPOLE_PROBES, Thermometers

REPLICATES = replicate_weights(100, 0)


def maxwellian(temperature_of, shares, seed=0, size=200_000, drift=0.0, measured=1, copies=1):
    """One probe in each event, drawn from a Maxwellian that drifts along x."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(len(shares), size, p=np.array([*shares.values()]) / sum(shares.values()))
    z, a = np.array([PROBES[name] for name in shares])[kind].T
    ex, mass = rng.uniform(1, 13, size), masses()[z, a]
    momenta = rng.normal(size=(3, size)) * np.sqrt(mass * temperature_of(ex)) + np.outer(
        [drift, 0, 0], mass
    )
    particles = Particles(np.arange(size + 1), z, a, *momenta, np.full(size, measured, np.uint8))
    thermometers, group = Thermometers(np.arange(1.0, 14)), rng.integers(GROUPS, size=size)
    for _ in range(copies):
        thermometers.fill(
            particles, np.outer([drift, 0, 0], np.ones(size)), ex, np.ones(size), group
        )
    return thermometers


def test_quadrupole_thermometers_return_the_planted_temperature():
    thermometers, pulls = maxwellian(lambda ex: 5.0, dict.fromkeys(QUADRUPOLE_PROBES, 1)), []
    for probe in QUADRUPOLE_PROBES:
        curve = thermometers.quadrupole(probe)
        assert curve.y.mean() == pytest.approx(5, abs=0.1)
        pulls += list((curve.y - 5) / curve.error)
    assert np.std(pulls) == pytest.approx(1, abs=0.25)


def test_transverse_motion_heats_only_the_laboratory_value():
    thermometers = maxwellian(lambda ex: 5.0, {"d": 1}, drift=0.03)
    assert thermometers.quadrupole("d_source_frame").y.mean() == pytest.approx(5, abs=0.05)
    assert thermometers.quadrupole("d").y.mean() == pytest.approx(
        np.sqrt(25 + 5 * 1875.6 * 0.03**2), abs=0.05
    )


@pytest.mark.parametrize("name", ["H-He", "He-Li"])
def test_albergo_thermometers_on_a_saha_gas(name):
    spins = {"d": 3, "t": 2, "3He": 2, "4He": 1, "6Li": 3, "7Li": 4}
    yields = {}
    for probe, states in spins.items():
        z, a = PROBES[probe]
        binding = z * masses()[1, 1] + (a - z) * masses()[0, 1] - masses()[z, a]
        yields[probe] = states * a**1.5 * np.exp(binding / 4.5) * 0.2**a
    curve = maxwellian(lambda ex: 4.5, yields, size=600_000).albergo(name, REPLICATES)
    assert len(curve.x) == 12
    assert np.average(curve.y, weights=curve.error**-2) == pytest.approx(4.5, abs=0.1)


def test_unmeasured_masses_feed_no_thermometer():
    caloric = caloric_curve(maxwellian(lambda ex: 5.0, {"d": 1}, size=5000, measured=0), Caloric())
    assert caloric.fit is None
    assert np.isnan(caloric.temperature_at(5.0))


def test_event_temperatures_follow_equation_4():
    caloric = caloric_curve(maxwellian(lambda ex: 2 + 0.6 * ex, {"d": 1}), Caloric())
    assert caloric.fit.order == 1
    event_keys = keys(1, Purpose.TEMPERATURE, np.arange(5000))
    drawn = caloric.event_temperatures(np.full(5000, 6.5), event_keys)
    assert drawn.mean() == pytest.approx(5.9, abs=0.06)
    assert drawn.std() == pytest.approx(caloric.error[5], rel=0.15)
    assert np.isnan(caloric.event_temperatures(np.array([0.9, 13.1]), event_keys[:2])).all()


def test_copies_of_an_event_do_not_shrink_the_errors():
    once, often = (maxwellian(lambda ex: 5.0, {"d": 1}, size=20_000, copies=n) for n in (1, 9))
    errors = [caloric_curve(own, Caloric(), REPLICATES).error.mean() for own in (once, often)]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


def peak_of(temperature_of, seed):
    thermometers = maxwellian(temperature_of, {"d": 1}, seed, size=80_000)
    return heat_capacity(
        caloric_curve(thermometers, Caloric()), thermometers.temperature("d", REPLICATES)
    )


def test_a_plateau_gives_a_heat_capacity_peak():
    peak = peak_of(lambda ex: 6 + 0.2 * (ex - 6) + 0.015 * (ex - 6) ** 3, seed=1)
    assert peak.reported
    assert (peak.ex_per_a.value, peak.temperature.value) == pytest.approx((6, 6), abs=0.25)


def test_a_fermi_gas_gives_none():
    assert not any(peak_of(lambda ex: np.sqrt(8 * ex), seed).reported for seed in range(8))
