"""Against real ROOT, which always runs in a process of its own."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import (
    BEAM,
    BRANCHES,
    PAPER,
    PROJECT,
    SAMPLE,
    assert_same_events,
    cli,
    columns_of,
    config_of,
    needs,
    read_tree,
    reduced,
    root_macro,
    write_tree,
)

import nimrod_ml
from nimrod_ml.analysis.measurement import Measurement
from nimrod_ml.engine.event_file import open_events
from nimrod_ml.errors import InputError
from nimrod_ml.io.inputs import Location
from nimrod_ml.io.opening import open_input
from nimrod_ml.observables.quantities import QUANTITIES
from nimrod_ml.publish.root_objects import write_root_results

EVENTS = 600
COLUMNS = {f"p{axis}": f"p[][{i}]" for i, axis in enumerate("xyz")}
MEMBERS = {"Z": "nuc.fZ", "A": "nuc.fA"} | {f"p{axis}": f"nuc.fP.f{axis.upper()}" for axis in "xyz"}
IN_CLASS = {key: f"det.{name}" for key, name in (BRANCHES | COLUMNS | {"count": "n"}).items()}
LAYOUTS = {
    "counted_2d": BRANCHES | COLUMNS,
    "fixed_2d": BRANCHES | COLUMNS | {"count": "n"},
    "fixed_by_axis": BRANCHES
    | {f"p{axis}": f"p[{i}][]" for i, axis in enumerate("xyz")}
    | {"count": "n"},
    "packed_counted": BRANCHES,
    "packed_fixed": BRANCHES | {"count": "n"},
    "packed_members": {key: f"det.{key}" for key in BRANCHES},
    "pdg": COLUMNS | {"pdg": "pdg"},
    "nested_vectors": BRANCHES | COLUMNS,
    "lorentz_vectors": BRANCHES | {f"p{axis}": f"p.fP.f{axis.upper()}" for axis in "xyz"},
    "vector_of_structs": {key: f"hit.{key}" for key in BRANCHES},
    "split_class": IN_CLASS,
    "leaf_list": IN_CLASS,
    "clones": MEMBERS | {"pz": "nuc.fPackedPz", "count": "nuc_"},
}


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixtures")
    done = root_macro("make_fixtures.C", SAMPLE, folder, EVENTS, folder=folder, compiled=True)
    assert done.returncode == 0, done.stderr
    plain = write_tree(folder / "plain.root", columns_of(read_tree(SAMPLE)[:EVENTS]))
    return folder / "layouts.root", reduced(config_of(plain), folder)


@needs("root")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_that_root_writes(fixtures, tmp_path, layout):
    path, expected = fixtures
    assert_same_events(
        reduced(config_of(f"{path}:{layout}", branches=LAYOUTS[layout]), tmp_path), expected
    )
    suggested = tomllib.loads(nimrod_ml.suggest_config(f"{path}:{layout}"))
    suggested["reactions"][0] |= BEAM
    assert_same_events(reduced(suggested | {"source": {"method": "rapidity"}}, tmp_path), expected)


@needs("root")
def test_a_packed_range_in_units_of_pi(fixtures):
    with open_input(Location(str(fixtures[0]), "packed_fixed")) as reader:
        azimuth, px, py = (
            reader.column(name, 0, 20).values[:, 0] for name in ("azimuth", "px", "py")
        )
    np.testing.assert_allclose(azimuth, np.arctan2(py, px), atol=1e-4)


@needs("root")
@pytest.mark.slow
def test_flattening_an_unsplit_tree(fixtures, tmp_path):
    path, expected = fixtures
    with pytest.raises(InputError, match=r"not split.*flatten\.C"):
        nimrod_ml.reduce(config_of(f"{path}:unsplit_clones", branches=MEMBERS), tmp_path)
    config = config_of(f"{path}:unsplit_structs", branches=LAYOUTS["vector_of_structs"])
    with pytest.raises(InputError, match=r"not split.*flatten\.C"):
        nimrod_ml.reduce(config, tmp_path)
    formulas = "; ".join(f"{key}={name}" for key, name in MEMBERS.items())
    arguments = (path, "unsplit_clones", "flat.root")
    assert root_macro("flatten.C", *arguments, "Z=nuc.fCharge", folder=tmp_path).returncode == 2
    done = root_macro("flatten.C", *arguments, "Z=nuc.fZ; pz=nuc.fZ", folder=tmp_path)
    assert (done.returncode, "'pz' equals 'Z'" in done.stderr) == (2, True)
    done = root_macro("flatten.C", *arguments, formulas, "number=Entry$", folder=tmp_path)
    found = reduced(
        config_of(tmp_path / "flat.root", branches=BRANCHES | {"extra": "number"}), tmp_path
    )
    assert_same_events(found, expected)
    assert found.number.tolist() == found.entry.tolist(), done.stderr
    assert root_macro("flatten.C", *arguments, formulas, folder=tmp_path).returncode == 2


CHECK = """
#include "%s"
void check() {
  TFile events("events.root"), results("results.root");
  auto *tree = events.Get<TTree>("events");
  tree->AddFriend("derived", &results);
  for (TString name : {"qxy", "qxy2"}) {
    auto *ours = results.Get<TProfile>("profiles/" + name + "_d");
    TProfile own(name, "", ours->GetNbinsX(), ours->GetXaxis()->GetXbins()->GetArray());
    tree->Draw(TString(name == "qxy" ? "px*px-py*py" : "(px*px-py*py)^2") + ":ex_per_a>>" + name,
               "weight*(Z==1&&A==2)", "prof goff");
    for (int bin = 1; bin <= own.GetNbinsX(); ++bin)
      printf("BIN [%%.17g, %%.17g, %%.17g, %%.17g]\\n", ours->GetBinContent(bin),
             ours->GetBinError(bin), own.GetBinContent(bin), own.GetBinError(bin));
  }
  printf("FRIEND %%lld\\n", tree->GetEntries("t_ap == 2 * ex_per_a"));
  auto *graph = curve_graph(results, "caloric");
  for (int i = 0; i < graph->GetN(); ++i)
    printf("POINT [%%.17g, %%.17g, %%.17g]\\n", graph->GetPointX(i), graph->GetPointY(i),
           graph->GetErrorY(i));
}
"""


@needs("root")
def test_root_agrees_with_our_weighted_profiles(analysed, simulated, tmp_path):
    results = analysed[2]
    reduction = nimrod_ml.reduce(
        config_of(simulated, branches=BRANCHES | {"weight": "ex_true"}), tmp_path
    )
    with open_events(tmp_path) as events:
        measurement = Measurement(events, reduction.config)
        friend = {"t_ap": 2 * measurement.partitions.control}
        write_root_results(tmp_path / "results.root", results, measurement, [friend])
    (tmp_path / "check.C").write_text(CHECK % (PROJECT / "macros" / "draw_results.C"))
    done = subprocess.run(
        ["root", "-l", "-b", "-q", "check.C"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )

    def printed(tag):
        return np.array(
            [
                json.loads(line[len(tag) :])
                for line in done.stdout.splitlines()
                if line.startswith(tag)
            ]
        )

    bins = printed("BIN")
    assert np.count_nonzero(bins[:, 3]) > 16
    np.testing.assert_allclose(bins[:, :2], bins[:, 2:], rtol=1e-9)
    assert printed("FRIEND").tolist() == [reduction.events.selected]
    np.testing.assert_allclose(
        printed("POINT").T, [*vars(results.caloric.points).values()], rtol=1e-12
    )


@needs("root")
def test_drawing_the_results(analysed, tmp_path):
    done = root_macro(
        "draw_results.C", analysed[1] / "results.root", "figures.pdf", folder=tmp_path
    )
    assert not any(word in done.stderr for word in ("Error", "error", "Warning in <T")), done.stderr
    assert (tmp_path / "figures.pdf").stat().st_size > 20_000


@needs("root")
@pytest.mark.slow
def test_rdataframe_selects_the_same_events(simulated, tmp_path):
    events = read_tree(simulated)[:20_000]
    path = write_tree(tmp_path / "in.root", columns_of(events) | {"entry": np.arange(len(events))})
    ours = reduced(config_of(path, source=PAPER), tmp_path)
    subprocess.run(
        [
            sys.executable,
            PROJECT / "benchmarks" / "peers.py",
            "rdataframe_tables",
            tmp_path,
            tmp_path / "tables",
        ],
        check=True,
    )
    done = root_macro("rdataframe_reduce.C", path, "tables", "peer.root", 1, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    theirs, rest = (read_tree(tmp_path / f"peer.root{end}") for end in ("", ".compressed.root"))
    for name in rest.fields:
        theirs[name] = rest[name]
    assert_same_events(theirs, ours, tolerance=1e-4)
    for name in (quantity.name for quantity in QUANTITIES):
        np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-3, atol=1e-2, err_msg=name)


def test_the_macros_are_installed():
    installed = Path(cli("macros").stdout.strip())
    assert {path.name for path in installed.glob("*.C")} == {
        path.name for path in (PROJECT / "macros").glob("*.C")
    }
