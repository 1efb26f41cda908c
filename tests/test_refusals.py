"""Bad input is named, and nothing is lost."""

import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from support import (
    BRANCHES,
    DATA,
    SAMPLE,
    assert_identical,
    columns_of,
    config_of,
    needs_shared,
    read_tree,
    reduced,
    write_tree,
)

import nimrod_ml
from nimrod_ml.core.limits import MAX_FILES, MAX_MULTIPLICITY
from nimrod_ml.errors import NimrodError
from nimrod_ml.io.ttree import TTreeReader


def refused(config, out, message, **options):
    with pytest.raises(NimrodError, match=message):
        nimrod_ml.reduce(config, out, **options)
    assert not list(out.glob("*events.root*"))


def spoiled(values, entries, junk):
    hit = np.isin(np.arange(len(values)), entries)
    return ak.where(hit & (ak.local_index(values) == 0), junk, values)


@pytest.mark.parametrize(
    ("branch", "junk"), [("Z", -1), ("Z", 119), ("Z", 1.5), ("A", 0), ("px", np.nan), ("pz", 1e6)]
)
def test_unphysical_events_are_dropped_up_to_one_in_a_thousand(tmp_path, branch, junk):
    events = read_tree(SAMPLE)

    def with_junk_in(entries):
        columns = columns_of(events) | {branch: spoiled(events[branch], entries, junk)}
        return config_of(write_tree(tmp_path / "in.root", columns))

    assert nimrod_ml.reduce(with_junk_in(range(11, 16)), tmp_path / "few").events.unphysical == 5
    refused(
        with_junk_in(range(11, 17)),
        tmp_path / "many",
        rf"6 of 5,000 .*in\.root.*entry 11 has .*{branch} = ",
    )


def test_junk_that_is_cut_is_not_checked(tmp_path, sample):
    columns = columns_of(sample) | {"px": spoiled(sample.px, range(300), np.inf)}
    config = config_of(
        write_tree(tmp_path / "in.root", columns), branches=BRANCHES | {"good": "px < 1e9"}
    )
    assert nimrod_ml.reduce(config, tmp_path).events.unphysical == 0


@pytest.mark.parametrize(
    ("scale", "unit", "message"),
    [
        (1e-3, "MeV/c", "too slow"),
        (1, "GeV/c", "far more energy"),
        (1, "MeV/c/u", "far more energy"),
        (None, "MeV/c", "too slow"),
    ],
)
def test_impossible_units(tmp_path, sample, scale, unit, message):
    momenta = {p: sample[p] * (scale or 1 / sample.A) for p in ("px", "py", "pz")}
    path = write_tree(tmp_path / "in.root", columns_of(sample) | momenta)
    refused(config_of(path, units={"momentum": unit}), tmp_path, message)


def test_radians_declared_as_degrees(tmp_path, sample):
    columns = columns_of(sample, "Z", "A") | {"energy": sample.energy - sample.mass}
    columns |= {
        "theta": np.arctan2(np.hypot(sample.px, sample.py), sample.pz),
        "phi": np.arctan2(sample.py, sample.px),
    }
    config = config_of(
        write_tree(tmp_path / "in.root", columns),
        branches={n: n for n in columns},
        units={"energy": "MeV", "angle": "deg"},
    )
    refused(config, tmp_path, "look like radians")


def test_faults_of_structure(tmp_path, sample):
    counts = ak.num(sample.Z).to_numpy()
    fixed = {
        n: ak.fill_none(ak.pad_none(v, 30, clip=True), 0).to_numpy()
        for n, v in columns_of(sample).items()
    }
    path = write_tree(
        tmp_path / "fixed.root", fixed | {"n": np.where(np.arange(len(counts)) == 9, -1, counts)}
    )
    refused(config_of(path), tmp_path, r"Set branches\.count")
    refused(
        config_of(path, branches=BRANCHES | {"count": "n"}),
        tmp_path,
        "entry 9: the counter 'n' is -1",
    )
    path = write_tree(tmp_path / "short.root", columns_of(sample) | {"py": sample.py[:, :5]})
    refused(config_of(path), tmp_path, "unequal lengths. 'py' has 5")
    refused(
        config_of(SAMPLE, branches=BRANCHES | {"weight": "px"}), tmp_path, "'px' is used per event"
    )
    refused(config_of(f"{SAMPLE}:evnts"), tmp_path, "no tree 'evnts'. Did you mean 'events'")


def test_limits(tmp_path):
    crowd = {name: ak.Array([[1] * (MAX_MULTIPLICITY + 1)]) for name in BRANCHES}
    refused(config_of(write_tree(tmp_path / "in.root", crowd)), tmp_path, "limit of 10,000")
    (tmp_path / "list.txt").write_text("a.root\n" * (MAX_FILES + 1))
    refused(config_of(f"@{tmp_path}/list.txt"), tmp_path, "limit of 200,000 files")


def test_lists_of_files(tmp_path):
    refused(config_of(SAMPLE, tmp_path / "run*.root"), tmp_path, "No file matches")
    refused(config_of(SAMPLE, tmp_path / "gone.root"), tmp_path, r"gone\.root: no such file")
    refused(
        config_of(f"{SAMPLE}:events", shutil.copy(SAMPLE, tmp_path / "copy.root")),
        tmp_path,
        "counted twice",
    )


def test_nothing_selected_shows_the_cut_flow(tmp_path):
    refused(
        config_of(SAMPLE, source={"charge": 31}),
        tmp_path,
        r"5,000  read\n +5,000  dropped: source of another",
    )


def test_an_input_is_never_overwritten(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path / "events.root")
    with pytest.raises(NimrodError, match="would be overwritten"):
        nimrod_ml.reduce(config_of(path), tmp_path)
    assert path.read_bytes() == SAMPLE.read_bytes()
    with pytest.raises(NimrodError, match="left alone"):
        nimrod_ml.simulate(write_tree(tmp_path / "data.root", {"x": np.arange(3)}), 10)


def test_skipping_bad_files_and_mending_them(tmp_path, sample):
    paths = [
        write_tree(tmp_path / f"run{i}.root", columns_of(sample[i::4]), compression=uproot.ZLIB(1))
        for i in range(4)
    ]
    config, whole = config_of(*paths), [path.read_bytes() for path in paths]
    expected = reduced(config, tmp_path / "expected")
    with uproot.open(paths[2]) as file:
        basket = int(file["events/pz"].member("fBasketSeek")[0]) + 200
    paths[1].write_bytes(whole[1][:-500])
    paths[2].write_bytes(whole[2][:basket] + bytes(100) + whole[2][basket + 100 :])
    paths[3].write_bytes(b"")
    out = tmp_path / "out"
    refused(config_of(paths[2]), out, r"run2\.root:events: branch 'pz' is corrupt in entries 0 to")
    reduction = nimrod_ml.reduce(config, out, skip_bad_files=True)
    assert [bool(record.skipped) for record in reduction.inputs] == [False, True, True, True]
    assert set(read_tree(out / "events.root").file.tolist()) == {0}
    with pytest.raises(NimrodError):
        nimrod_ml.reduce(config, out)

    for path, content in zip(paths, whole, strict=True):
        path.write_bytes(content)
    assert len(nimrod_ml.reduce(config_of(f"@{out}/bad_files.txt"), tmp_path / "rest").inputs) == 3
    assert_identical(reduced(config, out), expected)
    assert not (out / "bad_files.txt").exists()


@pytest.mark.parametrize("failures", [2, 100])
def test_passing_io_errors_are_retried(tmp_path, simulated, monkeypatch, failures):
    expected, read, calls = (
        reduced(config_of(simulated), tmp_path / "expected"),
        TTreeReader.column,
        [],
    )

    def flaky(self, name, start, stop):
        if start > 0 and len(calls) < failures:  # after the first chunk has been written
            calls.append(name)
            raise OSError(5, "Input/output error")
        return read(self, name, start, stop)

    monkeypatch.setattr(TTreeReader, "column", flaky)
    monkeypatch.setattr("nimrod_ml.engine.access.FIRST_WAIT", 0)
    if failures == 2:
        assert_identical(reduced(config_of(simulated), tmp_path / "out"), expected)
    else:
        refused(config_of(simulated), tmp_path / "out", "could not be read in 4 attempts")
    assert len(calls) == min(failures, 4)


@needs_shared
@pytest.mark.parametrize("name", ["clean", "rntuple"])
def test_damage_anywhere_never_changes_the_result(tmp_path, name):
    config, path = (
        shutil.copyfile(DATA / "layouts" / f"{name}.toml", tmp_path / "c.toml"),
        tmp_path / f"{name}.root",
    )
    whole, refusals = (DATA / "layouts" / path.name).read_bytes(), 0
    expected = reduced(DATA / "layouts" / f"{name}.toml", tmp_path)
    for at in np.random.default_rng(0).integers(len(whole), size=25):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            assert_identical(reduced(config, tmp_path), expected)
        except NimrodError:
            refusals += 1
    assert refusals > 5
