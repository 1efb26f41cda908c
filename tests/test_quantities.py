"""The computed quantities and the cuts on them, in cases small enough to work out by hand."""

import awkward as ak
import numpy as np
import pytest
from support import BEAM, BRANCHES, PAPER, SAMPLE, config_of, read_tree, reduced, write_tree

import nimrod_ml
from nimrod_ml import Status
from nimrod_ml.core.kinematics import Beam, boost
from nimrod_ml.core.nuclides import Nuclide, masses
from nimrod_ml.errors import ConfigError
from nimrod_ml.observables import quantities

ALPHA, PROTON = Nuclide(2, 4).mass, Nuclide(1, 1).mass


def events_of(*events):
    """Each event is a list of (Z, A, px, py, pz)."""
    return ak.Array({name: [[p[i] for p in e] for e in events] for i, name in enumerate(BRANCHES)})


def lone(*events, projectile="40Ar", selection=None, **source):
    source = {"method": "all", "charge": [3, 18]} | source
    config = config_of(
        reaction={"projectile": projectile}, source=source, selection=selection or {}
    )
    return nimrod_ml.reconstruct(events_of(*events), config)


def test_sums_run_over_every_charged_particle_and_the_rest_over_the_source():
    event = [
        (8, 17, 0, 0, 5000), (3, 7, 140, 0, 2100), (1, 2, 0, 0, 600),  # the source
        (2, 4, 300, 400, 0), (1, 1, 30, 0, 40), (0, 1, 0, 50, 20),
    ]  # fmt: skip
    config = config_of(source={"neutrons": "measured"})
    table = nimrod_ml.reconstruct(events_of(event), config)
    expected = {
        "z_total": 15, "z_bound": 13, "mult_total": 5, "pz_total": 7740,
        "e_t12": np.hypot(500, ALPHA) - ALPHA + (np.hypot(50, PROTON) - PROTON) * 0.6**2,
        "z_source": 12, "z_max": 8, "z_2": 3, "n_over_z": 14 / 12,
    }  # fmt: skip
    assert {name: table[name][0] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_what_lies_outside_the_source_is_sorted_by_its_velocity():
    source = [(12, 27, 0, 0, 27 * 280)]
    outside = [
        (1, 1, 100, 0, 320),
        (2, 4, 0, 0, 4 * 230),
        (3, 7, 70, 0, 7 * 150),
        (1, 1, 90, 0, 50),
    ]
    events = events_of(source + outside)
    events["own"] = events.Z == 12
    branches = BRANCHES | {"source_tag": "own"}
    table = nimrod_ml.reconstruct(events, config_of(branches=branches, source={"method": "tag"}))
    assert [table[name][0] for name in ("z_ahead", "z_near", "z_between")] == [1, 2, 3]
    kinetic = np.sqrt(100**2 + 320**2 + PROTON**2) - PROTON
    assert table["e_outside"][0] == pytest.approx(kinetic * 100**2 / (100**2 + 320**2), rel=1e-5)


def pair(px, py, pz, nuclide=(2, 4)):
    return [(*nuclide, px, py, pz), (*nuclide, -px, -py, -pz)]


def test_shapes():
    table = lone(
        pair(300, 0, 400),  # a rod
        pair(200, 0, 0) + pair(0, 200, 0) + pair(0, 0, 200),  # a sphere
        pair(0, 200, 0) + pair(0, 0, 100),  # eigenvalues of 4 : 1 : 0
        pair(150, 0, 0) + pair(0, 0, 100, (1, 1)),  # the lighter pair has more energy
        [(12, 27, 10, 20, 7000)],
    )
    along = 100**2 / PROTON / (100**2 / PROTON + 150**2 / ALPHA)
    np.testing.assert_allclose(table["sphericity"][:4], [0, 1, 0.3, 1.5 * (1 - along)], atol=1e-5)
    np.testing.assert_allclose(table["theta_flow"][[0, 2, 3]], [36.8699, 90, 0], atol=0.01)
    np.testing.assert_allclose(table["q_shape"], [32 / 9, 1, 0.5, 8 / 9, 1], rtol=1e-4)
    assert table["z_2"].tolist() == [2, 2, 2, 2, 0]


def test_the_flow_tensor_is_taken_in_the_centre_of_mass():
    events = read_tree(SAMPLE)[:300]
    table = nimrod_ml.reconstruct(events, config_of(source={"charge": [3, 18]}))
    centre = np.tanh(Beam(Nuclide(18, 40), Nuclide(13, 27), 47.0).centre_of_mass_rapidity)
    assert len(table) > 100
    for row, event in enumerate(events[table["entry"]]):
        mass = masses()[event.Z.to_numpy(), event.A.to_numpy()]
        lab = np.array([event.px, event.py, event.pz], float)
        momenta = boost(lab, mass, np.array([[0], [0], [centre]]))[0]
        values, vectors = np.linalg.eigh(momenta / mass @ momenta.T)
        assert table["sphericity"][row] == pytest.approx(
            1.5 * values[:2].sum() / values.sum(), abs=1e-5
        )
        assert np.cos(np.radians(table["theta_flow"][row])) == pytest.approx(
            abs(vectors[2, 2]), abs=1e-4
        )


def test_each_cut_is_a_row_of_the_cut_flow_and_rejected_events_keep_their_truth(tmp_path):
    selection = {"complete": "z_total >= 14 && e_t12 < 300", "hot": "ex_per_a > 5", "idle": "1"}
    config = config_of(
        SAMPLE, branches=BRANCHES | {"true_excitation": "ex_true"}, source={"charge": [11, 14]}
    )
    everything = reduced(config, tmp_path)
    complete = (everything.z_total >= 14) & (everything.e_t12 < 300)
    expected = everything[complete & (everything.ex_per_a > 5)]
    flow = nimrod_ml.reduce(config | {"selection": selection}, tmp_path).events
    assert flow.failed_selection == {
        "complete": ak.sum(~complete), "hot": ak.sum(complete) - len(expected), "idle": 0,
    }  # fmt: skip
    assert min(flow.failed_selection["complete"], flow.failed_selection["hot"], flow.selected) > 20
    assert (
        sum(count for name, count in flow.rows() if name.startswith("dropped"))
        == 5000 - flow.selected
    )
    assert read_tree(tmp_path / "events.root").entry.tolist() == expected.entry.tolist()

    table = nimrod_ml.reconstruct(None, config | {"selection": selection})
    assert table.reduction.events == flow
    assert np.sum(table.status == Status.FAILED_SELECTION + 1) == flow.failed_selection["hot"]
    np.testing.assert_array_equal(table.given["ex_true"], read_tree(SAMPLE).ex_true)
    np.testing.assert_array_equal(table.given["ex_true"][table.selected], expected.ex_true)


@pytest.mark.parametrize(
    ("cut", "kept"),
    [
        ("sum(Z >= 20) < 2", [1, 2]),
        ("z_max * z_2 < 900", [1, 2]),
        ("max(A) > 190 || min(Z) > 30", [0, 2]),
        ("Z[0] == 2", [1]),
        ("Z[1] > 0", [0, 1]),
        ("sum(Z * (Z < max(Z))) == 2 && zm[1] == 2", [1]),
    ],
)
def test_cuts_on_fragments_such_as_one_against_fission(cut, kept):
    fission = [(40, 100, 3000, 0, 0), (39, 97, -3000, 0, 0)]
    evaporation = [(2, 4, 400, 0, 0), (77, 190, -400, 0, 0)]
    whole = [(79, 197, 0, 0, 0)]
    table = lone(fission, evaporation, whole, projectile="197Au", charge=79, selection={"cut": cut})
    assert table["entry"].tolist() == kept


@pytest.mark.parametrize("fixed_size", [False, True])
def test_sums_and_elements_in_the_event_cut(tmp_path, fixed_size):
    events = read_tree(SAMPLE)
    first = ak.fill_none(ak.firsts(events.Z), 0)
    passes = (first > 2) & (ak.sum(events.Z, axis=1) > 13) & (ak.max(events.A, axis=1) < 20)
    columns, names = {name: events[name] for name in BRANCHES}, dict(BRANCHES)
    if fixed_size:  # the unused slots hold junk that would pass
        padded = {n: ak.fill_none(ak.pad_none(v, 40, clip=True), 9) for n, v in columns.items()}
        columns = {n: v.to_numpy() for n, v in padded.items()} | {"n": ak.num(events.Z)}
        names["count"] = "n"
    names["event_cut"] = "Z[0] > 2 && sum(Z) > 13 && max(A) < 20"
    path = write_tree(tmp_path / "in.root", columns)
    table = nimrod_ml.reconstruct(None, config_of(path, branches=names))
    assert 100 < ak.sum(passes) < 4000
    assert (table.status != Status.FAILED_EVENT_CUT).tolist() == ak.fill_none(
        passes, False
    ).tolist()


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("z_totl > 3", "Did you mean 'z_total'"),
        ("Z > 3", r"Use sum\(\)"),
        ("z_max = 3", "selection.cut"),
    ],
)
def test_mistaken_cuts_are_named(tmp_path, cut, message):
    with pytest.raises(ConfigError, match=message):
        nimrod_ml.reduce(config_of(SAMPLE, selection={"cut": cut}), tmp_path)


def test_a_new_quantity_needs_only_its_entry(tmp_path, monkeypatch):
    helium = quantities.Quantity(
        "helium", "", lambda seen: seen.fragments.total(seen.fragments.z == 2)
    )
    monkeypatch.setattr("nimrod_ml.source.reconstruction.QUANTITIES", (helium,))
    events = reduced(config_of(SAMPLE, selection={"two": "helium == 2"}), tmp_path)
    assert set(events.zm[:, 1].tolist()) == {4}


def test_a_range_is_the_union_of_its_charges():
    def rebuilt(charge):
        config = config_of(SAMPLE, source=PAPER | {"charge": charge}, detector={})
        return nimrod_ml.reconstruct(None, config)

    whole = rebuilt([11, 13])
    assert whole["zm"].sum(axis=1).tolist() == whole["z_source"].tolist()
    for charge in (11, 12, 13):
        alone, part = rebuilt(charge), whole.where(whole["z_source"] == charge)
        assert alone["entry"].tolist() == part["entry"].tolist()
        np.testing.assert_array_equal(alone["ex_per_a"], part["ex_per_a"])


@pytest.mark.parametrize(
    ("reaction", "charge"),
    [({"projectile": "27Mg"}, 79), ({"projectile": "27Mg"}, [12, 13]), (BEAM, 32)],
)
def test_a_source_heavier_than_its_reaction_is_refused(tmp_path, reaction, charge):
    config = config_of(SAMPLE, reaction=reaction, source={"method": "all", "charge": charge})
    with pytest.raises(ConfigError, match="has only"):
        nimrod_ml.reduce(config, tmp_path)


def test_a_central_source_has_the_whole_systems_neutrons_and_lies_at_the_centre_of_mass():
    beam = Beam(Nuclide(18, 40), Nuclide(13, 27), 47.0)

    def moving_at(rapidity):
        return [(z, a, 0, 0, masses()[z, a] * np.sinh(rapidity)) for z, a in ((20, 42), (6, 12))]

    events = events_of(moving_at(beam.centre_of_mass_rapidity), moving_at(0.9 * beam.rapidity))
    table = nimrod_ml.reconstruct(
        events, config_of(source={"method": "central", "charge": [20, 31]})
    )
    assert table.status.tolist() == [Status.SELECTED, Status.NOT_CENTRAL]
    assert table["a_source"][0] == pytest.approx(26 * 67 / 31, abs=0.5)
