"""Fits, selection and calorimetry against closed forms, planted truth and outside codes."""

import awkward as ak
import numpy as np
import pytest
from scipy.integrate import dblquad
from support import (
    BEAM,
    BRANCHES,
    DATA,
    SAMPLE,
    config_of,
    lone_source,
    needs_shared,
    read_tree,
    reduced,
    write_tree,
)

import nimrod_ml
from nimrod_ml.config.reduction import Detector, Emitter, Simulation
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import NEUTRON_MASS, Nuclide, masses
from nimrod_ml.detector.filter import detect
from nimrod_ml.errors import FitError
from nimrod_ml.simulation.generator import assemble, emit
from nimrod_ml.source.calorimetry import q_value
from nimrod_ml.source.moving import SOURCES, MovingSource, invariant_yield

THREE_SOURCE = {"method": "three-source"}
MG27 = DATA / "geant4" / "mg27_smm.root"
PLANTED = (
    Emitter(
        multiplicities=(2.0, 1.0, 0.5, 0.3, 1.5, 0.2), temperature=5.0, velocity=0.88, barrier=1.2
    ),
    Simulation().mid_velocity,
    Simulation().quasi_target,
)


@pytest.mark.parametrize("surface", [True, False])
def test_a_moving_source_emits_one_particle(surface):
    def density(cosine, speed, mass=1875.6):
        gamma = np.hypot(1, speed)
        own = invariant_yield(
            MovingSource(1, 6.0, 0.9, 2.0), surface, mass, 0.3, gamma, speed * cosine
        )
        return 2 * np.pi * own * mass * speed * mass * speed / gamma

    assert dblquad(density, 0, 0.8, -1, 1, epsabs=1e-3, epsrel=1e-3)[0] == pytest.approx(
        1, abs=2e-3
    )


def planted_events(detector, central_angles=False, events=60_000):
    rng, beam = np.random.default_rng(5), Beam(Nuclide(18, 40), Nuclide(13, 27), 47.0)
    made = assemble([emit(rng, e, i != 1, beam, events, i) for i, e in enumerate(PLANTED)], events)
    seen = (
        detect(made, detector, keys(1, Purpose.DETECTION, np.arange(events)))[0]
        if detector
        else made
    )
    columns = dict(zip(BRANCHES, seen.columns, strict=False))
    if central_angles:
        low, high, _ = np.array(detector.rings).T
        theta = np.radians((low + high) / 2)[np.searchsorted(low, np.degrees(seen.theta)) - 1]
        columns |= {
            "px": seen.momentum * np.sin(theta),
            "py": 0 * theta,
            "pz": seen.momentum * np.cos(theta),
        }
    missed = (((made.flags >> 4) == 0) & (made.a == 1)).sum() - (
        ((seen.flags >> 4) == 0) & (seen.a == 1)
    ).sum()
    return ak.Array(
        {n: ak.unflatten(v, np.diff(seen.offsets)) for n, v in columns.items()}
    ), missed / events


WINDOW = Detector(rings=((3.6, 20.0, 1.0), (22.0, 45.0, 1.0)))
RINGS = Detector(rings=tuple((low, low + 4.0, 1.0) for low in range(4, 120, 4)))


@pytest.mark.parametrize(
    ("detector", "declared", "central_angles"),
    [
        (None, False, False),
        (Detector(), True, False),
        (WINDOW, False, False),
        (RINGS, False, True),
        (Detector(), True, True),
    ],
)
def test_the_fit_recovers_planted_sources(tmp_path, detector, declared, central_angles):
    arrays, missed = planted_events(detector, central_angles)
    config = config_of(
        source=THREE_SOURCE | {"charge": 6}, **({"detector": {}} if declared else {})
    )
    fits = nimrod_ml.reduce(config, tmp_path, arrays=arrays).fits
    for index, charge in ((0, 1), (1, 1), (4, 2)):
        for name, planted in zip(SOURCES, PLANTED, strict=True):
            truth = (
                planted.multiplicities[index],
                planted.temperature,
                planted.velocity,
                planted.barrier * charge,
            )
            found, error = (
                np.array([*vars(own[name]).values()])
                for own in (fits[index].sources, fits[index].errors)
            )
            assert (np.abs(found - truth) <= 4 * error + 0.01 * np.array(truth)).all(), (
                index,
                name,
                found,
                error,
            )
    assert fits[0].errors["quasi_projectile"].temperature < 0.05
    assert fits[0].unseen == pytest.approx(missed, abs=0.02)


def test_the_simulators_sources_are_recovered(analysed):
    settings = Simulation()
    for fit, charge, index in zip(analysed[2].fits, (1, 1), (0, 1), strict=False):
        assert fit.sources["quasi_projectile"].velocity == pytest.approx(
            settings.velocity, abs=0.01
        )
        for name in SOURCES[1:]:
            found, planted = fit.sources[name], getattr(settings, name)
            assert found.multiplicity == pytest.approx(planted.multiplicities[index], rel=0.06)
            assert found.temperature == pytest.approx(planted.temperature, rel=0.06)
            assert found.barrier == pytest.approx(planted.barrier * charge, abs=0.25)


def test_sparse_species_borrow_and_classes_are_fitted_apart(tmp_path):
    config = config_of(SAMPLE, source=THREE_SOURCE | {"multiplicity_classes": [6]}, detector={})
    fits = {(f.multiplicity_class, f.species): f for f in nimrod_ml.reduce(config, tmp_path).fits}
    assert (fits[0, "3He"].borrowed_from, fits[1, "3He"].borrowed_from) == ("t", None)
    assert (
        fits[0, "d"].sources["quasi_projectile"].multiplicity
        < fits[1, "d"].sources["quasi_projectile"].multiplicity
    )
    with pytest.raises(FitError, match="too few events"):
        nimrod_ml.reduce(
            config | {"source": THREE_SOURCE | {"multiplicity_classes": [40]}}, tmp_path
        )


def test_the_veto_keeps_true_quasi_projectiles(tmp_path, simulated):
    vetoed, everything = (
        reduced(config_of(simulated, source=THREE_SOURCE | {"veto": veto}), tmp_path)
        for veto in (True, False)
    )
    kept, gas = (
        np.isin(everything.entry.to_numpy(), vetoed.entry.to_numpy()),
        ak.max(everything.Z, axis=1).to_numpy() <= 3,
    )
    assert gas.sum() > 500
    assert min(kept.mean(), kept[gas].mean()) > 0.97


@needs_shared
@pytest.mark.parametrize(
    ("file", "target"), [("ar_al_qmd.root", "27Al"), ("ar_ti_qmd.root", "48Ti")]
)
def test_no_fusion_residue_poses_as_gas(tmp_path, file, target):
    path = DATA / "geant4" / file
    reduction = nimrod_ml.reduce(
        config_of(path, reaction=BEAM | {"target": target}, source=THREE_SOURCE), tmp_path
    )
    assert all(
        fit.valid and 0.75 < fit.sources["quasi_projectile"].velocity < 1 for fit in reduction.fits
    )
    assert reduction.events.ambiguous_residue > 3
    found = read_tree(tmp_path / "events.root")
    gas = read_tree(path)[found.entry[ak.max(found.Z, axis=1) <= 4]]
    assert not ak.any((gas.Z >= 5) & (gas.pz / gas.A > 0.34 * 299.7))


def test_kalivedas_example():
    weight = sum(Nuclide(*nuclide).mass for nuclide in ((2, 4), (1, 3), (7, 16)))
    assert 50 - q_value(10, 23, weight, 0) == pytest.approx(78.212, abs=0.002)


def test_neutrons_by_balance_in_a_worked_case(tmp_path):
    # 23Na and a proton fly apart with 150 MeV/c each; then 27Na and a proton, a nucleon too many.
    columns = {
        "Z": [[11, 1]] * 2,
        "A": [[23, 1], [27, 1]],
        "pz": [[-150.0, 150.0]] * 2,
    } | dict.fromkeys(["px", "py"], [[0.0, 0.0]] * 2)
    reduction = nimrod_ml.reduce(
        lone_source(write_tree(tmp_path / "in.root", {k: ak.Array(v) for k, v in columns.items()})),
        tmp_path,
    )
    proton, temperature = (
        np.hypot(150, masses()[1, 1]),
        2 / 3 * (np.hypot(150, masses()[1, 1]) - masses()[1, 1]),
    )
    first = (
        np.hypot(150, masses()[11, 23])
        + proton
        + 3 * (NEUTRON_MASS + 1.5 * temperature)
        - masses()[12, 27]
    )
    second = np.hypot(150, masses()[11, 27]) + proton - masses()[12, 28]
    np.testing.assert_allclose(
        read_tree(tmp_path / "events.root").ex_per_a, [first / 27, second / 28], atol=1e-5
    )
    assert reduction.events.neutrons_clipped == 1


@needs_shared
@pytest.mark.parametrize(
    ("options", "mean", "width"),
    [
        ({"neutrons": "measured", "extra_energy": "e_gamma"}, -0.001, 0.005),
        ({"neutrons": "measured"}, -0.104, 0.145),
        ({}, 0.0, 0.65),
    ],
)
def test_calorimetry_of_geant4(tmp_path, options, mean, width):
    found = reduced(lone_source(MG27, true_excitation="ex_true", **options), tmp_path)
    difference = (found.ex_per_a - found.ex_true).to_numpy()
    assert (len(found), difference.mean(), difference.std()) == pytest.approx(
        (80_000, mean, width), abs=0.005
    )


def test_the_break_up_conserves_everything(tmp_path):
    nimrod_ml.simulate(tmp_path / "sim.root", 3000, {"filter": False, "velocity_spread": (0, 0)})
    events = read_tree(tmp_path / "sim.root")
    own = events.origin == 0
    assert ak.all(ak.sum(events.Z[own], axis=1) == events.z_true)
    assert ak.all(ak.sum(events.A[own], axis=1) == events.a_true)
    assert max(ak.max(abs(ak.sum(events[p][own], axis=1))) for p in ("px", "py")) < 0.01
    names = BRANCHES | {
        "source_tag": "origin == 0",
        "extra_energy": "e_gamma",
        "true_excitation": "ex_true",
    }
    found = reduced(
        config_of(
            tmp_path / "sim.root", branches=names, source={"method": "tag", "neutrons": "measured"}
        ),
        tmp_path,
    )
    assert len(found) == ak.sum(events.z_true == 12)
    np.testing.assert_allclose(found.ex_per_a, found.ex_true, atol=1e-3)
    np.testing.assert_allclose(found.beta[:, 2], 0.9 * 0.30637, atol=1e-5)


def test_the_filter_on_simulated_and_on_model_events(tmp_path):
    events = read_tree(SAMPLE)
    theta = (
        ak.flatten(np.arctan2(np.hypot(events.px, events.py), events.pz)).to_numpy() * 180 / np.pi
    )
    assert 3.599 < theta.min() < theta.max() < 167.001
    assert not ((theta > 7.601) & (theta < 7.999)).any()
    assert ak.all(events.mass_measured == (events.Z <= 3))

    nimrod_ml.simulate(tmp_path / "model.root", 5000, {"filter": False})
    filtered = reduced(
        config_of(tmp_path / "model.root", reaction=BEAM | {"filter": True}, detector={}), tmp_path
    )
    direct = reduced(config_of(SAMPLE), tmp_path)
    assert len(filtered) == pytest.approx(len(direct), rel=0.1)
    assert ak.all(filtered.mass_measured == (filtered.Z <= 3))


def test_simulation_does_not_depend_on_threads(tmp_path):
    for threads in (1, 2):
        nimrod_ml.simulate(tmp_path / f"{threads}.root", 50_100, threads=threads)
    assert ak.array_equal(*(read_tree(tmp_path / f"{threads}.root") for threads in (1, 2)))
