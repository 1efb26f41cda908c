"""Fits, selection and calorimetry against closed forms, planted truth and outside codes."""

import awkward as ak
import numpy as np
import pytest
from scipy.integrate import dblquad
from support import (
    BEAM,
    BRANCHES,
    DATA,
    FLAT,
    GEANT4_SMM,
    PAPER,
    SAMPLE,
    assert_same_events,
    config_of,
    lone_source,
    needs_shared,
    read_tree,
    reduced,
    write_tree,
)

import nimrod_ml
from nimrod_ml.config.detector import Detector
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import NEUTRON_MASS, Nuclide, masses
from nimrod_ml.detector.filter import detect
from nimrod_ml.errors import ConfigError, FitError
from nimrod_ml.simulation.collision import assembled
from nimrod_ml.simulation.emitters import Emission, emit
from nimrod_ml.source.calorimetry import q_value
from nimrod_ml.source.moving import SOURCES, MovingSource, invariant_yield
from nimrod_ml.source.weighted_calorimetry import COOLING_FERMI_GAS

MG27 = DATA / "geant4" / "mg27_smm.root"
PLANTED = (
    Emission(np.array([2.0, 1.0, 0.5, 0.3, 1.5, 0.2]), 5.0, 0.88, barrier=1.2, growth=0),
    Emission(np.array([1.0, 0.5, 0.25, 0.12, 0.4, 0.03]), 14.0, 0.5, barrier=0.0, growth=0),
    Emission(np.array([1.2, 0.45, 0.2, 0.1, 0.7, 0.03]), 4.5, 0.1, barrier=1.5, growth=0),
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


def planted_events(detector, central_angles=False, events=60_000, seed=5):
    rng, beam = np.random.default_rng(seed), Beam(Nuclide(18, 40), Nuclide(13, 27), 47.0)
    counts = [rng.poisson(emission.means(np.ones(events), 0)) for emission in PLANTED]
    made = assembled([(emit(rng, e, counts[i], beam.velocity), i) for i, e in enumerate(PLANTED)])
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
SEGMENTED = Detector(
    segments=8,
    dead=((2, 1), (2, 2), (5, 3), (9, 8)),
    thresholds=((6.0,),) * 6 + ((1.5,),) * 6,
    punch_through=((200.0,),) * 8 + ((40.0,),) * 4,
    angles="random",
)
RINGS = Detector(rings=tuple((low, low + 4.0, 1.0) for low in range(4, 120, 4)))


@pytest.mark.parametrize(
    ("detector", "declared", "central_angles"),
    [
        (None, False, False),
        (Detector(), True, False),
        (WINDOW, False, False),
        (RINGS, False, True),
        (Detector(), True, True),
        (SEGMENTED, True, False),
    ],
)
def test_the_fit_recovers_planted_sources(tmp_path, detector, declared, central_angles):
    arrays, missed = planted_events(detector, central_angles)
    config = config_of(
        source=PAPER | {"charge": 6}, **({"detector": detector.model_dump()} if declared else {})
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


@pytest.mark.slow
def test_the_fits_errors_hold_in_a_narrow_acceptance():
    config, truth, pulls = config_of(source=PAPER | {"charge": 6}), PLANTED[0], []
    for seed in range(5):
        arrays = planted_events(WINDOW, events=20_000, seed=seed)[0]
        fits = nimrod_ml.reconstruct(arrays, config).reduction.fits
        for fit in (fits[0], fits[1], fits[4]):
            value, error = fit.sources["quasi_projectile"], fit.errors["quasi_projectile"]
            pulls.append((value.temperature - truth.temperature) / error.temperature)
            pulls.append((value.velocity - truth.velocity) / error.velocity)
    assert np.mean(np.abs(pulls) < 1) > 0.55
    assert np.abs(pulls).max() < 3.5


@pytest.fixture(scope="module")
def planted():
    return planted_events(Detector(), events=20_000)[0]


def test_a_wrong_beam_energy_fails_the_fit_which_then_feeds_nothing(planted):
    config = config_of(
        reaction=BEAM | {"beam_energy": 25.0}, source=PAPER | {"charge": [3, 9]}, detector={}
    )
    table = nimrod_ml.reconstruct(planted, config)
    assert not any(fit.valid for fit in table.reduction.fits)
    assert "velocity is on its bound, 1.10" in table.reduction.warnings[0]
    by_cut = nimrod_ml.reconstruct(
        planted, config | {"source": config["source"] | {"method": "rapidity"}}
    )
    assert not table["e_unseen"].any()
    common = np.intersect1d(table["entry"], by_cut["entry"], return_indices=True)
    assert len(common[0]) > 0.97 * len(by_cut)
    assert np.median(table["ex_per_a"][common[1]] - by_cut["ex_per_a"][common[2]]) == pytest.approx(
        0, abs=0.02
    )


def test_a_species_that_no_sources_describe_fails_alone(planted):
    is_triton = (planted.Z == 1) & (planted.A == 3)
    speed = np.sqrt(planted.px**2 + planted.py**2 + planted.pz**2)
    holed = planted[~(is_triton & (speed // 100 % 2 == 0))]
    fits = nimrod_ml.reconstruct(
        holed, config_of(source=PAPER | {"charge": 6}, detector={})
    ).reduction.fits
    assert [fit.species for fit in fits if not fit.valid] == ["t"]


def test_parameters_can_be_fixed_or_bounded(planted):
    fit = {
        "quasi_target": {"barrier": 2.0},
        "d.quasi_projectile.temperature": [6, 7],
        "mid_velocity.velocity": [0.4, 0.6],
    }
    config = config_of(source=PAPER | {"charge": 6, "fit": fit}, detector={})
    p, d, *_ = nimrod_ml.reconstruct(planted, config).reduction.fits
    assert (p.sources["quasi_target"].barrier, p.errors["quasi_target"].barrier) == (2, 0)
    assert [own.sources["quasi_projectile"].temperature for own in (p, d)] == pytest.approx(
        [5, 6], abs=0.15
    )
    assert p.errors["mid_velocity"].velocity > 0
    with pytest.raises(ConfigError, match=r"Did you mean 'quasi_target\.barrier'"):
        nimrod_ml.reconstruct(planted, config_of(source=PAPER | {"fit": {"target.barrier": 1}}))


@pytest.mark.parametrize("recipe", ["paper", "learnt"])
def test_a_second_reaction_does_not_move_the_first(sample, recipe):
    config = config_of(source={"recipe": recipe})
    hotter = ak.zip(
        {name: sample[name] * (1.2 if name == "px" else 1) for name in BRANCHES}, depth_limit=1
    )
    alone = nimrod_ml.reconstruct(sample, config)
    both = nimrod_ml.reconstruct([sample, hotter], config | {"reactions": [BEAM, BEAM]})
    np.testing.assert_array_equal(both["ex_per_a"][both["reaction"] == 0], alone["ex_per_a"])


def test_measured_neutrons_must_be_there(tmp_path):
    with pytest.raises(ConfigError, match="holds no neutrons"):
        nimrod_ml.reduce(config_of(SAMPLE, source={"neutrons": "measured"}), tmp_path)
    with pytest.raises(ConfigError, match="the filter sees no neutrons"):
        nimrod_ml.load_config(
            config_of(
                reaction=BEAM | {"filter": True}, source={"neutrons": "measured"}, detector={}
            )
        )


def test_sparse_species_borrow_and_classes_are_fitted_apart(tmp_path):
    config = config_of(SAMPLE, source=PAPER | {"multiplicity_classes": [6]}, detector={})
    fits = {(f.multiplicity_class, f.species): f for f in nimrod_ml.reduce(config, tmp_path).fits}
    assert (fits[0, "3He"].borrowed_from, fits[1, "3He"].borrowed_from) == ("t", None)
    assert (
        fits[0, "d"].sources["quasi_projectile"].multiplicity
        < fits[1, "d"].sources["quasi_projectile"].multiplicity
    )
    with pytest.raises(FitError, match="too few events"):
        nimrod_ml.reduce(config | {"source": PAPER | {"multiplicity_classes": [40]}}, tmp_path)


def test_the_veto_keeps_true_quasi_projectiles(tmp_path):
    simulated = tmp_path / "fast.root"
    nimrod_ml.simulate(simulated, 60_000, FLAT | {"slowing": 0, "quasi_target": {}})
    vetoed, everything = (
        reduced(config_of(simulated, source=PAPER | {"veto": veto}), tmp_path)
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
        config_of(path, reaction=BEAM | {"target": target}, source=PAPER), tmp_path
    )
    assert all(0.75 < fit.sources["quasi_projectile"].velocity < 1 for fit in reduction.fits)
    assert all(fit.valid or fit.borrowed_from for fit in reduction.fits), reduction.warnings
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
        lone_source(
            write_tree(tmp_path / "in.root", {k: ak.Array(v) for k, v in columns.items()}),
            recipe="paper",
        ),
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


@pytest.mark.parametrize(
    ("path", "events", "tolerance"),
    [(GEANT4_SMM, 3500, 0.04), pytest.param(MG27, 80_000, 0.005, marks=needs_shared)],
)
@pytest.mark.parametrize(
    ("options", "mean", "width"),
    [
        ({"neutrons": "measured", "extra_energy": "e_gamma"}, -0.001, 0.005),
        ({"neutrons": "measured"}, -0.104, 0.145),
        ({"recipe": "paper"}, 0.0, 0.65),
    ],
)
def test_calorimetry_of_geant4(tmp_path, path, events, tolerance, options, mean, width):
    found = reduced(lone_source(path, true_excitation="ex_true", **options), tmp_path)
    difference = (found.ex_per_a - found.ex_true).to_numpy()
    assert (len(found), difference.mean(), difference.std()) == pytest.approx(
        (events, mean, width), abs=max(0.005, tolerance * width / 0.65)
    )


def test_neutrons_take_their_own_events_temperature():
    # 23Na and a proton fly apart; in the second event, twice as fast.
    kicks = np.array([150.0, 300.0])
    columns = {"Z": [[11, 1]] * 2, "A": [[23, 1]] * 2, "pz": np.outer(kicks, [-1, 1]).tolist()}
    events = ak.Array(columns | dict.fromkeys(["px", "py"], [[0.0, 0.0]] * 2))
    found = nimrod_ml.reconstruct(events, lone_source("unused"))["ex_per_a"]
    charged = np.hypot(kicks, masses()[11, 23]) + np.hypot(kicks, masses()[1, 1])
    neutrons = 3 * (NEUTRON_MASS + 1.5 * np.sqrt(COOLING_FERMI_GAS * found))
    np.testing.assert_allclose(27 * found, charged + neutrons - masses()[12, 27], atol=1e-3)


@needs_shared
@pytest.mark.parametrize(
    ("name", "nuclide", "charge"), [("mg27", "27Mg", 12), ("au197", "197Au", 79)]
)
def test_on_lone_sources_the_default_has_the_truer_scale(name, nuclide, charge):
    path, errors = DATA / "geant4" / f"{name}_smm.root", {}
    for recipe in ("paper", "learnt"):
        table = nimrod_ml.reconstruct(
            None,
            lone_source(path, nuclide, charge=charge, recipe=recipe, true_excitation="ex_true"),
        )
        slope, offset = np.polyfit(table["ex_true"], table["ex_per_a"], 1)
        errors[recipe] = np.abs(offset + (slope - 1) * np.array([2, 11])).max()
    assert errors["learnt"] < min(0.3, errors["paper"]), errors


def test_the_filter_on_simulated_and_on_model_events(tmp_path):
    events = read_tree(SAMPLE)
    theta = (
        ak.flatten(np.arctan2(np.hypot(events.px, events.py), events.pz)).to_numpy() * 180 / np.pi
    )
    assert 3.599 < theta.min() < theta.max() < 167.001
    assert not ((theta > 7.601) & (theta < 7.999)).any()
    assert ak.all(events.mass_measured == (events.Z <= 3))

    nimrod_ml.simulate(tmp_path / "model.root", 5000, FLAT | {"filter": False})
    filtered = reduced(
        config_of(tmp_path / "model.root", reaction=BEAM | {"filter": True}, detector={}), tmp_path
    )
    nimrod_ml.simulate(tmp_path / "seen.root", 5000, FLAT)
    direct = reduced(config_of(tmp_path / "seen.root"), tmp_path)
    assert_same_events(filtered, direct, tolerance=1.0)
    assert ak.all(filtered.mass_measured == (filtered.Z <= 3))
