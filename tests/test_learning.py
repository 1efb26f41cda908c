"""The learnt assignment: on its own simulator, and on collisions that it has never seen."""

import multiprocessing

import awkward as ak
import numba
import numpy as np
import pytest
from support import (
    BEAM,
    BRANCHES,
    DATA,
    FLAT,
    GEANT4_EVAPORATION,
    PAPER,
    at_rest,
    config_of,
    needs_shared,
    read_tree,
)

import nimrod_ml
from nimrod_ml.core.events import Events
from nimrod_ml.core.particles import Particles, offsets_of
from nimrod_ml.core.products import WIDTH, product
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.learning.trainer import trainers
from nimrod_ml.source.assignment import Layers, learnt_chances, likeliest_members
from nimrod_ml.source.reconstruction import Method, reconstruct
from nimrod_ml.source.seen_detector import detector_seen_in

TRUTH = {"true_excitation": "ex_true"}


def particles_of(events):
    flat = [ak.flatten(events[name]).to_numpy() for name in BRANCHES]
    kinds = (np.uint8, np.uint16, np.float32, np.float32, np.float32)
    columns = [column.astype(kind) for column, kind in zip(flat, kinds, strict=True)]
    return Particles(offsets_of(events.mult.to_numpy()), *columns, np.ones(len(flat[0]), np.uint8))


@pytest.fixture(scope="module")
def reduction(analysed):
    return read_reduction(analysed[1])


@pytest.fixture(scope="module")
def particles(simulated):
    return particles_of(read_tree(simulated)[:8000])


def test_the_order_of_particles_and_the_azimuth_do_not_matter(reduction, particles):
    method = Method.of(reduction.config, 0, reduction.calibrations[0])
    order = np.lexsort((np.random.default_rng(0).random(len(particles.z)), particles.event))
    z, a, px, py, pz, flags = (column[order] for column in particles.columns)
    first, second = (
        reconstruct(Events.of(own), method)
        for own in (particles, Particles(particles.offsets, z, a, -py, px, pz, flags))
    )
    assert len(first) > 500
    assert first["zm"].tolist() == second["zm"].tolist()
    np.testing.assert_allclose(first["ex_per_a"], second["ex_per_a"], atol=1e-3)


def test_the_chances_are_calibrated(reduction, simulated, particles):
    layers = Layers(
        **{k: v.astype(np.float32) for k, v in reduction.calibrations[0].assignment.layers.items()}
    )
    chances = learnt_chances(particles, layers, reduction.config.reactions[0].beam, 0)[0]
    is_member = np.concatenate(read_tree(simulated).origin[:8000].tolist()) == 0
    for low in np.arange(0, 1, 0.2):
        own = (chances >= low) & (chances <= low + 0.2)
        assert is_member[own].mean() == pytest.approx(chances[own].mean(), abs=0.12)


def test_the_members_add_up_to_the_expected_charge():
    chances = np.float32([1, 0.45, 0.4, 0.3, 0.1, 1, 0.6, 0.55, 0.9])
    members = likeliest_members(chances, np.array([0, 5, 9]), np.uint8([8, 1, 1, 1, 2, 8, 1, 1, 2]))
    assert members.astype(int).tolist() == [1, 1, 0, 0, 0, 1, 1, 0, 1]


def test_the_detector_is_read_off_the_hits(particles):
    seen = detector_seen_in(particles)
    assert (seen.rings[0][0], seen.mass_resolved_up_to) == pytest.approx((3.6, 3), abs=0.11)
    assert seen.thresholds == pytest.approx((2, 2, 3, 4), rel=0.1)


def resolution(events):
    true, seen = (np.asarray(events[name]) for name in ("ex_true", "ex_per_a"))
    line = np.polynomial.Polynomial.fit(true, seen, 1)
    return np.std(seen - line(true)) / line.deriv()(0)


def test_it_beats_the_paper_and_raises_no_warning(analysed, simulated):
    paper = config_of(simulated, branches=BRANCHES | TRUTH, source=PAPER, detector={})
    ours, theirs = nimrod_ml.load_events(analysed[1]), nimrod_ml.reconstruct(None, paper)
    assert resolution(ours) < 0.8 * resolution(theirs)
    assert analysed[2].warnings == []


def test_it_beats_the_paper_on_geant4s_decays_too(reduction, tmp_path):
    path = tmp_path / "events.root"
    nimrod_ml.simulate(path, 40_000, FLAT | {"decays": at_rest(GEANT4_EVAPORATION), "seed": 5})
    events = read_tree(path)
    ours = reconstruct(
        Events.of(particles_of(events), true_excitation=events.ex_true.to_numpy()),
        Method.of(reduction.config, 0, reduction.calibrations[0]),
    )
    paper = config_of(path, branches=BRANCHES | TRUTH, source=PAPER, detector={})
    assert resolution(ours) < 0.8 * resolution(nimrod_ml.reconstruct(None, paper))


def test_the_product_is_right_and_the_same_for_a_row_wherever_it_stands():
    rng, multiply = np.random.default_rng(0), numba.njit(product)
    inputs, matrix = (rng.standard_normal(size, np.float32) for size in ((50, 16), (17, WIDTH)))
    out, shifted = np.zeros((2, 50, WIDTH), np.float32)
    multiply(inputs, matrix, 50, out)
    multiply(inputs[7:], matrix, 41, shifted)
    np.testing.assert_allclose(out, inputs @ matrix[:16], atol=1e-5)
    assert (shifted[:41] == out[7:48]).all()
    with pytest.raises(ValueError, match="not that many rows"):
        multiply(inputs[7:], matrix, 43, shifted)


@pytest.mark.release
def test_data_outside_the_training_are_reported(simulated):
    config = config_of(
        simulated, reaction=BEAM | {"beam_energy": 25.0}, source={"method": "three-source"}
    )
    warnings = nimrod_ml.reconstruct(None, config).reduction.warnings
    assert "lie outside what the assignment was trained on (the simulator)" in warnings[0]
    assert "velocity is on its bound" in warnings[1]


def on_collisions(name, models=()):
    names = BRANCHES | TRUTH | {"extra": ["z_true", "fused"], "event_cut": "event % 2 == 1"}
    if name == "dcm_ar_al":
        names = BRANCHES | TRUTH | {"extra": ["z_true"]}
    config = config_of(
        DATA / "collisions" / f"{name}.root",
        branches=names,
        reaction=BEAM | {"filter": True},
        source={"method": "three-source", "charge": [12, 18]},
        detector={},
        models=list(models),
    )
    table = nimrod_ml.reconstruct(None, config)
    is_real = table.given.get("fused", 0 * table.status) == 0
    real, ex = is_real[table.selected], table["ex_per_a"]
    error = (ex - table["ex_true"])[real]
    wanted = (
        is_real
        & (table.given["z_true"] >= 12)
        & (table.status != nimrod_ml.Status.FAILED_EVENT_CUT)
    )
    fused = 1 - real[ex > np.quantile(ex, 0.9)].mean()
    return abs(error.mean()), np.sqrt(np.mean(error**2)), fused, table.selected[wanted].mean()


GEM = {
    "files": [str(DATA / "collisions" / "qmd_gem_ar_al.root")],
    "branches": BRANCHES
    | {"source_tag": "origin == 0", "true_source": "!fused", "event_cut": "event % 2 == 0"},
    "units": {"momentum": "MeV/c"},
}


@needs_shared
@pytest.mark.parametrize(
    ("name", "models", "limits"),
    [
        ("qmd_smm_ar_al", [], (0.4, 1.2, 0.1, 0.5)),
        ("qmd_smm_ar_al", [GEM], (0.3, 1.05, 0.1, 0.65)),
        ("dcm_ar_al", [], (0.5, 1.3, 0.1, 0)),
    ],
)
@pytest.mark.slow
def test_on_outside_collisions(name, models, limits):
    bias, rms, fused, kept = on_collisions(name, models)
    assert (bias < limits[0], rms < limits[1], fused < limits[2], kept > limits[3]) == (
        True,
    ) * 4, (bias, rms, fused, kept)


@pytest.mark.slow
def test_a_trainer_that_dies_is_reported_for_every_reaction():
    with trainers(2, 2) as started:
        for _ in range(2):
            with pytest.raises(nimrod_ml.NimrodError, match=r"stopped with the code 1 \(KeyError"):
                started.train(started.set_down({"features": np.zeros((1, 1))}))


@pytest.mark.slow
def test_training_is_the_same_where_the_processor_switches_onednn_on(monkeypatch):
    rng, events, particles = np.random.default_rng(0), 20, 100
    examples = {
        "features": rng.normal(size=(particles, 12)).astype("f4"),
        "charge": np.ones(particles, "f4"),
        "is_member": rng.random(particles) < 0.5,
        "member_weight": np.ones(particles),
        "has_source": rng.random(events) < 0.5,
        "weight": np.ones(events),
        "offsets": np.linspace(0, particles, events + 1, dtype=int),
        "width": WIDTH,
        "seed": 0,
    }
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    with trainers(1, 1) as older:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
        with trainers(1, 1) as newer:
            layers = [own.train(own.set_down(examples)) for own in (older, newer)]
    np.testing.assert_equal(*layers)


@pytest.mark.slow
def test_check_works_inside_a_worker_of_the_users_own_pool(simulated, tmp_path):
    config = config_of(simulated, source={"method": "three-source"}, detector={})
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(nimrod_ml.check, (config, tmp_path), {"threads": 2})
    assert read_reduction(tmp_path).calibrations[0].assignment
    assert (tmp_path / "check.html").exists()
