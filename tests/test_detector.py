"""The detector's description and its filter, on particles placed by hand."""

import awkward as ak
import numpy as np
import pytest
from support import BEAM, BRANCHES, FLAT, SAMPLE, config_of, read_tree

import nimrod_ml
from nimrod_ml.config.detector import Detector
from nimrod_ml.core.nuclides import masses
from nimrod_ml.detector.layout import bands_of
from nimrod_ml.errors import ConfigError

TWO_RINGS = {"rings": [[10, 20, 1], [20, 40, 1]], "segments": [4, 2], "thresholds": [0]}


def events_of(*events):
    """Each event is a list of (Z, A, MeV per nucleon, θ, φ), with the angles in degrees."""
    z, a, energy, theta, phi = np.concatenate(events).T
    z, a, theta, phi = z.astype(int), a.astype(int), np.radians(theta), np.radians(phi)
    size = np.sqrt(energy * a * (energy * a + 2 * masses()[z, a]))
    columns = (
        z,
        a,
        size * np.sin(theta) * np.cos(phi),
        size * np.sin(theta) * np.sin(phi),
        size * np.cos(theta),
    )
    counts = [len(event) for event in events]
    return ak.Array(
        {name: ak.unflatten(c, counts) for name, c in zip(BRANCHES, columns, strict=True)}
    )


def measured(seen):
    """Rows of Z, A, kinetic energy, θ and φ."""
    z, a, px, py, pz = (ak.flatten(seen[name]).to_numpy() for name in BRANCHES)
    across, mass = np.hypot(px, py).astype(float), masses()[z, a]
    angles = np.degrees([np.arctan2(across, pz), np.arctan2(py, px) % (2 * np.pi)])
    return np.column_stack([z, a, np.sqrt(across**2 + pz**2 + mass**2) - mass, *angles])


def test_dead_modules_thresholds_punch_through_and_isotopes_go_by_ring():
    detector = TWO_RINGS | {
        "dead": [[1, 2]],
        "thresholds": [[5, 8], [1]],
        "punch_through": [[100], [30]],
        "mass_resolved_up_to": [8, 2],
    }
    cases = {
        (1, 1, 10, 15, 45): True, (1, 1, 10, 15, 135): False, (1, 1, 10, 45, 45): False,
        (2, 4, 6, 15, 45): False, (2, 4, 6, 25, 45): True,
        (1, 1, 50, 15, 45): True, (1, 1, 50, 25, 45): False,
        (6, 14, 10, 15, 200): True, (6, 14, 10, 25, 200): True,
    }  # fmt: skip
    seen = nimrod_ml.detect(events_of(*([case] for case in cases)), detector)
    assert (ak.num(seen.Z) == 1).tolist() == list(cases.values())
    assert seen.mass_measured[-2:].tolist() == [[1], [0]]
    np.testing.assert_allclose(
        measured(seen[-2:]), [(6, 14, 140, 15, 200), (6, 12, 140, 25, 200)], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("separate", [(1, 10), (2, 40), (1, 20), (1, 30)]),
        ("lost", [(1, 20), (1, 30)]),
        ("merged", [(2, 50), (1, 20), (1, 30)]),
    ],
)
def test_double_hits(rule, expected):
    events = events_of(
        [(1, 1, 10, 12, 10), (2, 4, 10, 18, 80), (1, 1, 20, 18, 100)], [(1, 1, 30, 12, 10)]
    )
    seen = nimrod_ml.detect(events, TWO_RINGS | {"double_hits": rule})
    np.testing.assert_allclose(measured(seen)[:, [0, 2]], expected, rtol=1e-4)


def test_resolution_and_granularity():
    events = events_of(*[[(2, 4, 10, 12, 100)]] * 5000)
    centred = measured(
        nimrod_ml.detect(events, TWO_RINGS | {"angles": "centre", "energy_resolution": [0.05, 0]})
    )
    np.testing.assert_allclose(centred[:, 3:], [(15, 135)] * 5000, rtol=1e-5)
    assert (centred[:, 2].mean(), centred[:, 2].std()) == pytest.approx((40, 2), abs=0.08)
    spread = measured(nimrod_ml.detect(events, TWO_RINGS | {"angles": "random"}))[:, 3:]
    np.testing.assert_allclose(
        [spread.min(axis=0), spread.max(axis=0)], [(10, 90), (20, 180)], atol=0.2
    )


LIMITS = "Ring;Module;Theta min;ThetaMax;Phi_min;phi_max\n"
LIMITS += "7;0;10;20;-45;45\n7;1;10;20;45;135\n3;0;20;30;350;170\n"
CENTRES = "ring module theta phi\n7 0 15 0\n7 1 15 90\n3 0 25 80\n"


@pytest.mark.parametrize(("table", "outer"), [(LIMITS, 0.5), (CENTRES, 1.0)])
def test_modules_from_a_geometry_table(tmp_path, table, outer):
    (tmp_path / "modules.csv").write_text(table)
    detector = {
        "geometry": str(tmp_path / "modules.csv"),
        "thresholds": [[0], [20]],
        "dead": [[7, 1]],
    }
    hits = [
        (1, 1, 10, 15, 330),
        (1, 1, 10, 15, 100),
        (1, 1, 10, 15, 200),
        (1, 1, 10, 25, 0),
        (1, 1, 30, 25, 0),
    ]
    seen = nimrod_ml.detect(events_of(*([hit] for hit in hits)), detector)
    assert ak.num(seen.Z).tolist() == [1, 0, 0, 0, 1]
    stored = nimrod_ml.reduce(config_of(SAMPLE, detector=detector), tmp_path).config.detector
    assert [band[:3] for band in bands_of(stored)] == [
        pytest.approx((10, 20, 0.25)),
        pytest.approx((20, 30, outer)),
    ]


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        ({"dead": [[13, 1]]}, "no ring 13"),
        ({"energy_resolution": [0.1, 0.2]}, "2 entries, for 12 rings"),
        ({"double_hits": "lost"}, "need modules"),
        ({"modules": [[1, 1, 5, 9, 0, 90], [1, 2, 5, 9, 60, 120]]}, "overlaps"),
    ],
)
def test_impossible_detectors_are_refused(tmp_path, detector, message):
    with pytest.raises(ConfigError, match=message):
        nimrod_ml.reduce(config_of(SAMPLE, detector=detector), tmp_path)


def test_a_table_of_rings_keeps_its_meaning():
    assert [band[:3] for band in bands_of(Detector())] == [
        pytest.approx(ring) for ring in Detector().rings
    ]


def test_a_neutron_ball_feeds_the_calorimetry(tmp_path):
    ball = {"rings": [[0, 180, 1]], "thresholds": [0], "mass_resolved_up_to": 99}
    ball |= {"neutron_efficiency": 0.7, "neutron_background": 0.5}
    nimrod_ml.simulate(tmp_path / "sim.root", 4000, FLAT | {"filter": False})
    events = read_tree(tmp_path / "sim.root")
    own = ak.zip({name: events[name][events.origin == 0] for name in BRANCHES}, depth_limit=1)
    source = {"method": "all", "neutrons": "counted", "charge": [11, 15]}
    table = nimrod_ml.reconstruct(
        own, config_of(reaction=BEAM | {"filter": True}, source=source, detector=ball)
    )
    free = ak.sum(own.Z == 0, axis=1).to_numpy()
    assert table.given["neutron_count"].mean() == pytest.approx(0.7 * free.mean() + 0.5, abs=0.06)
    assert table["neutrons"].mean() == pytest.approx(free.mean(), abs=0.2)
    assert np.mean(table["ex_per_a"] - events.ex_true.to_numpy()[table.selected]) == pytest.approx(
        0, abs=0.25
    )
