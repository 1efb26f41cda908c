"""The same events, stored another way, give the same result."""

import csv
import re
from itertools import pairwise
from unittest import mock

import awkward as ak
import numpy as np
import pytest
import uproot
from support import (
    BEAM,
    BRANCHES,
    DATA,
    assert_same_events,
    columns_of,
    config_of,
    needs_shared,
    pdg_codes,
    reduced,
    write_tree,
)

import nimrod_ml
from nimrod_ml.batch import stages
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.errors import NimrodError
from nimrod_ml.io.inputs import Location
from nimrod_ml.io.opening import open_input

IDENTITY = {"Z": "Z", "A": "A"}


def check(tmp_path, clean, columns, branches=BRANCHES, units=None, **reaction):
    config = config_of(
        write_tree(tmp_path / "in.root", columns),
        branches=branches,
        units=units,
        reaction=BEAM | reaction,
    )
    found = reduced(config, tmp_path / "out")
    assert_same_events(found, clean)
    return found


def angles(events):
    return np.arctan2(np.hypot(events.px, events.py), events.pz), np.arctan2(events.py, events.px)


@pytest.mark.parametrize(("unit", "scale"), [("GeV/c", 1e-3), ("MeV/c/u", 1), ("GeV/c/u", 1e-3)])
def test_momentum_units(tmp_path, sample, clean, unit, scale):
    factor = scale / sample.A if unit.endswith("/u") else scale
    momenta = {p: sample[p] * factor for p in ("px", "py", "pz")}
    check(tmp_path, clean, columns_of(sample) | momenta, units={"momentum": unit})


@pytest.mark.parametrize(
    ("unit", "light"), [("c", 1), ("cm/ns", 29.9792458), ("mm/ns", 299.792458)]
)
def test_velocities(tmp_path, sample, clean, unit, light):
    velocities = {f"v{axis}": sample[f"p{axis}"] / sample.energy * light for axis in "xyz"}
    names = IDENTITY | {name: name for name in velocities}
    check(tmp_path, clean, columns_of(sample, "Z", "A") | velocities, names, {"velocity": unit})


@pytest.mark.parametrize(("energy", "angle"), [("MeV", "deg"), ("GeV", "rad"), ("MeV/u", "deg")])
def test_energy_and_angles(tmp_path, sample, clean, energy, angle):
    kinetic = (sample.energy - sample.mass) / {"MeV": 1, "GeV": 1000, "MeV/u": sample.A}[energy]
    theta, phi = (value * (180 / np.pi if angle == "deg" else 1) for value in angles(sample))
    columns = columns_of(sample, "Z", "A") | {"energy": kinetic, "theta": theta, "phi": phi}
    check(
        tmp_path,
        clean,
        columns,
        {name: name for name in columns},
        {"energy": energy, "angle": angle},
    )


@pytest.mark.parametrize("frame", ["lab", "cm"])
@pytest.mark.parametrize("axis", ["x", "y", "z", "-x", "-z"])
def test_frames_and_beam_axes(tmp_path, sample, clean, frame, axis):
    # 40Ar and 27Al weigh 37215.526 and 25126.501 MeV.
    beta = np.sqrt(1880 * (1880 + 2 * 37215.526)) / (37215.526 + 1880 + 25126.501) * (frame == "cm")
    along, sign = (
        (sample.pz - beta * sample.energy) / np.sqrt(1 - beta**2),
        -1 if "-" in axis else 1,
    )
    order = {"x": ("py", "pz", "px"), "y": ("pz", "px", "py"), "z": ("px", "py", "pz")}[axis[-1]]
    momenta = dict(zip(order, (sample.px, sign * sample.py, sign * along), strict=True))
    units = {"momentum": "MeV/c", "frame": frame, "beam_axis": axis}
    found = check(tmp_path, clean, columns_of(sample) | momenta, units=units)
    np.testing.assert_allclose(found.beta, clean.beta, atol=1e-5)


def test_particles_that_are_not_nuclei_are_dropped_and_counted(tmp_path, sample, clean):
    others = [22, 2112, -211, 0, 1_010_010_030, -1_000_020_040]  # the last two: hyper and anti
    junk = np.full((len(sample), len(others)), np.nan, np.float32)
    columns = {p: ak.concatenate([junk, sample[p]], axis=1) for p in ("px", "py", "pz")}
    columns["pdg"] = ak.concatenate([np.tile(others, (len(sample), 1)), pdg_codes(sample)], axis=1)
    check(tmp_path, clean, columns, {name: name for name in columns})
    (warning,) = read_reduction(tmp_path / "out").warnings
    assert f"ordinary nucleus: {4 * len(sample):,}." in warning


def test_fixed_arrays_with_stale_slots_and_neutron_numbers(tmp_path, sample, clean):
    stored = columns_of(sample, "Z", "px", "py", "pz") | {"N": sample.A - sample.Z}
    columns = {
        n: ak.fill_none(ak.pad_none(v, 30, clip=True), 7).to_numpy() for n, v in stored.items()
    }
    columns |= {
        "Z": columns["Z"].astype(np.int8),
        "count": ak.num(sample.Z).to_numpy().astype(np.uint8),
    }
    check(tmp_path, clean, columns, {name: name for name in columns})


def test_gold_in_a_signed_byte(tmp_path):
    one = {"Z": np.int8([79]), "A": np.int16([197]).astype(np.int8)} | dict.fromkeys(
        ["px", "py", "pz"], np.zeros(1)
    )
    path = write_tree(tmp_path / "in.root", {name: ak.unflatten(v, [1]) for name, v in one.items()})
    config = config_of(
        path, reaction={"projectile": "197Au"}, source={"method": "all", "charge": 79}
    )
    assert reduced(config, tmp_path).A.tolist() == [[197]]


def test_cuts_weights_parents_and_extra_branches(tmp_path, sample, clean):
    entry = np.arange(len(sample))
    columns = columns_of(sample) | {
        "trigger": entry % 2,
        "w": entry % 5 * 0.5,
        "mother": entry // 10,
        "file": entry + 2**60,
    }
    names = BRANCHES | {
        "event_cut": "trigger == 1",
        "weight": "w",
        "parent": "mother",
        "extra": ["file"],
    }
    reduction = nimrod_ml.reduce(
        config := config_of(write_tree(tmp_path / "in.root", columns), branches=names), tmp_path
    )
    found = reduced(config, tmp_path)
    assert found.entry.tolist() == [e for e in clean.entry.tolist() if e % 2 and e % 5]
    assert found.weight.tolist() == (found.entry % 5 * 0.5).tolist()
    assert found.parent.tolist() == (found.entry // 10).tolist()
    assert found.extra_file.tolist() == (found.entry + 2**60).tolist()
    flow = dict(reduction.events.rows())
    assert flow["read"] == flow["selected"] + sum(
        n for name, n in flow.items() if name.startswith("dropped")
    )


def test_masses_that_were_not_measured(tmp_path, sample):
    path = write_tree(tmp_path / "in.root", columns_of(sample) | {"A": sample.A * (sample.Z < 4)})
    some = reduced(config_of(path, branches=BRANCHES | {"mass_formula": "2Z"}), tmp_path)
    assert ak.all(some.mass_measured == (some.Z < 4))
    assert ak.all((some.A == 2 * some.Z)[some.Z >= 4])
    none = reduced(
        config_of(path, branches={k: v for k, v in BRANCHES.items() if k != "A"}), tmp_path
    )
    assert not ak.any(none.mass_measured)
    assert ak.all(none.A[none.Z == 5] == 11)


def test_the_users_own_source_tag(tmp_path, sample):
    path = write_tree(tmp_path / "in.root", columns_of(sample, *BRANCHES, "origin"))
    found = reduced(
        config_of(
            path, branches=BRANCHES | {"source_tag": "origin == 0"}, source={"method": "tag"}
        ),
        tmp_path,
    )
    assert (
        found.entry.tolist()
        == np.flatnonzero(ak.sum(sample.Z[sample.origin == 0], axis=1) == 12).tolist()
    )


def test_rings_and_modules(tmp_path, sample):
    theta, phi = (value * 180 / np.pi for value in angles(sample))
    ring, module = (ak.values_astype(value, np.int32) for value in (theta // 2, (phi + 180) // 15))
    rows = [
        f"{r};{m};{2 * r + 1},0;{15 * m - 172},5".replace(",5", ",0")
        for r in range(90)
        for m in range(25)
    ]
    (tmp_path / "indra.csv").write_text(
        "Detector geometry\nRing;Module;Theta (deg);Phi (deg)\n" + "\n".join(rows)
    )
    columns = columns_of(sample, "Z", "A") | {"energy": sample.energy - sample.mass}
    units, direct = (
        {"energy": "MeV", "angle": "deg"},
        columns | {"theta": 2 * ring + 1, "phi": 15 * module - 172},
    )
    expected = reduced(
        config_of(
            write_tree(tmp_path / "a.root", direct), branches={n: n for n in direct}, units=units
        ),
        tmp_path,
    )
    numbered = columns | {"ring": ring, "module": module}
    check(
        tmp_path,
        expected,
        numbered,
        {n: n for n in numbered} | {"geometry": str(tmp_path / "indra.csv")},
        units,
    )


def test_friend_trees(tmp_path, sample, clean):
    write_tree(tmp_path / "friend.root", columns_of(sample, "A", "pz"), "calib")
    columns, names = columns_of(sample, "Z", "px", "py"), BRANCHES | {"pz": "calib.pz"}
    check(tmp_path, clean, columns, names, friends=[str(tmp_path / "friend.root")])
    write_tree(tmp_path / "friend.root", columns_of(sample[1:], "A", "pz"), "calib")
    with pytest.raises(NimrodError, match="lengths must be equal"):
        check(tmp_path, clean, columns, names, friends=[str(tmp_path / "friend.root")])


def test_arrays_from_python_and_rntuples_of_records(tmp_path, sample, clean):
    records = ak.Array({"hit": ak.zip(columns_of(sample))})
    names = {key: f"hit.{key}" for key in BRANCHES}
    assert_same_events(reduced(config_of(branches=names), tmp_path, arrays=records), clean)
    with uproot.recreate(tmp_path / "in.root") as file:
        file.mkrntuple("events", records[:700]).extend(records[700:])
    assert_same_events(reduced(config_of(tmp_path / "in.root", branches=names), tmp_path), clean)


def test_globs_lists_and_an_empty_tree(tmp_path, sample, clean):
    folder = tmp_path / "runs [new]"
    folder.mkdir()
    write_tree(folder / "run2.root", columns_of(sample[700:]))
    write_tree(folder / "run1.root", columns_of(sample[:700]))
    with (folder / "run3.root").open("w+b") as stream:
        uproot.recreate(stream).mktree("events", dict.fromkeys(BRANCHES, "var * float32"))
    (folder / "list.txt").write_text('\ufeff# runs\r\n\r\nrun1.root:events \r\n"run[23].root"\r\n')
    for pattern in ("run*.root:events", "@list.txt"):
        found = reduced(config_of(pattern, folder=str(folder)), tmp_path / "out")
        found["entry"] = found.entry + 700 * found.file
        assert_same_events(found, clean, tolerance=0)


def test_an_extra_branch_that_is_whole_numbers_only_in_the_first_file(tmp_path, sample):
    for index, value in enumerate((2, 2.7)):
        own = sample[index::2]
        write_tree(tmp_path / f"run{index}.root", columns_of(own) | {"b": np.full(len(own), value)})
    config = config_of(tmp_path / "run*.root", branches=BRANCHES | {"extra": "b"})
    stages.plan(config, tmp_path / "out", tasks=2)
    with mock.patch("nimrod_ml.engine.merging._BASKET_FRAGMENTS", 1):
        found = reduced(config, tmp_path / "out")
    assert set(zip(found.file.tolist(), found.b.tolist(), strict=True)) == {(0, 2), (1, 2.7)}
    assert set(nimrod_ml.reconstruct(None, config)["b"]) == {2, 2.7}


def layout_cases(kind):
    listing = DATA / "layouts" / "cases.tsv"
    rows = (
        csv.DictReader(listing.read_text().splitlines(), delimiter="\t") if listing.exists() else []
    )
    return [pytest.param(row, id=row["name"]) for row in rows if row["kind"] == kind]


@needs_shared
@pytest.mark.parametrize("case", layout_cases("good"))
def test_good_layouts(tmp_path, case):
    folder = DATA / "layouts"
    found, expected = (
        reduced(folder / f"{case['name']}.toml", tmp_path),
        np.loadtxt(folder / "expected.csv", delimiter=",", skiprows=1),
    )
    assert np.column_stack([found.entry, found.zm.to_numpy()]).tolist() == expected[:, :13].tolist()
    np.testing.assert_allclose(found.e_kinetic, expected[:, 13], atol=0.005)
    assert_same_events(found, reduced(folder / "clean.toml", tmp_path))


@needs_shared
@pytest.mark.parametrize("case", layout_cases("bad"))
def test_bad_layouts(tmp_path, case):
    with pytest.raises(NimrodError, match=re.compile(case["regex"], re.IGNORECASE)):
        nimrod_ml.reduce(DATA / "layouts" / "bad" / f"{case['name']}.toml", tmp_path)
    assert not (tmp_path / "events.root").exists()


@pytest.mark.parametrize("codec", [None, uproot.ZLIB(1), uproot.ZSTD(1), uproot.LZ4(1)])
def test_any_range_of_any_baskets_is_read_as_it_was_written(tmp_path, codec):
    rng = np.random.default_rng(5)
    counts = rng.poisson(3, 400) * (rng.random(400) < 0.8)
    numbers = rng.integers(100, size=counts.sum())
    written = {f"list_{kind}": ak.unflatten(numbers.astype(kind), counts) for kind in "bhifd"}
    written |= {"flag": counts > 2, "row": rng.integers(9, size=(400, 3)).astype(np.int16)}
    edges = [0, *sorted(rng.choice(np.arange(1, 400), 12, replace=False)), 400]
    with uproot.recreate(tmp_path / "in.root", compression=codec) as file:
        tree = file.mktree("events", {name: own[: edges[1]] for name, own in written.items()})
        for start, stop in pairwise(edges[1:]):
            tree.extend({name: own[start:stop] for name, own in written.items()})
    with open_input(Location(str(tmp_path / "in.root"))) as reader:
        for _ in range(20):
            start, stop = sorted(rng.choice(401, 2, replace=False).tolist())
            for name, own in written.items():
                assert reader.column(name, start, stop).to_awkward().tolist() == (
                    own[start:stop].tolist()
                )
