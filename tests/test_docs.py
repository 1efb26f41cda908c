"""The docs are run, not only read."""

import inspect
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import DATA, PROJECT, needs_shared

import nimrod_ml
from nimrod_ml.config.analysis import FIGURES
from nimrod_ml.core import limits
from nimrod_ml.results.estimates import markers

DOCS = PROJECT / "docs"


def run_commands_of(page, folder):
    script = "".join(re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, check=True)


@pytest.mark.slow
def test_the_worked_examples(tmp_path):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    run_commands_of("examples.md", tmp_path)
    texts = (DOCS / "examples.md").read_text().split("\n## ")[1:]
    for name, text in zip(("projectile", "central"), texts, strict=True):
        named = set(re.findall(r"`(\w+)`", text)) & set(FIGURES)
        assert len(named) >= 4
        assert named <= {path.stem for path in (tmp_path / name / "plots").iterdir()}
    assert nimrod_ml.load_results(tmp_path / "projectile").isoscaling.alpha.value > 0


@needs_shared
@pytest.mark.parametrize(
    ("name", "files"),
    [("projectile", ["qmd_smm_ar_al", "qmd_smm_ar_ti"]), ("central", ["smm_xesn_source"])],
)
@pytest.mark.slow
def test_the_worked_examples_on_outside_collisions(name, files):
    paths = (json.dumps([str(DATA / "collisions" / f"{file}.root")]) for file in files)
    overrides = [f"reactions.{index}.files={path}" for index, path in enumerate(paths)]
    config = nimrod_ml.load_config(DOCS / "examples" / f"{name}.toml", overrides)
    results = nimrod_ml.analyse_events(nimrod_ml.reconstruct(None, config))
    assert results.transition.verdict == "gradual"
    assert results.signals.delta_scaling
    assert results.signals.fisher_scaling
    for key in ("imf_multiplicity", "zipf"):
        assert markers(results)[key].is_found
        assert markers(results)[key].also_without_transition


@pytest.mark.release
def test_the_tutorial(tmp_path):
    run_commands_of("tutorial.md", tmp_path)
    assert "My experiment" in (tmp_path / "z12" / "report.html").read_text()
    assert nimrod_ml.load_results(tmp_path / "z12").uncertainties.trees_reread
    assert (tmp_path / "charges" / "confusion.pdf").exists()


@pytest.mark.slow
def test_the_example_notebook(tmp_path, capsys, monkeypatch):
    cells = json.loads((DOCS / "example.ipynb").read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    (tmp_path / "cells.py").write_text("\n".join(code))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    left = runpy.run_path(str(tmp_path / "cells.py"))
    assert "failed the cut 'complete'" in capsys.readouterr().out
    assert left["figure"]._repr_png_().startswith(b"\x89PNG")
    assert len(left["results"].parts) >= 5


@pytest.mark.slow
def test_the_spin_model():
    example = runpy.run_path(str(DOCS / "spin_model.py"))
    assert example["found"].peaks[0].value == pytest.approx(2.269, abs=0.15)
    assert example["scan"].minimum.position > 2.7


def test_a_notebook_can_show_every_signature():
    for name in nimrod_ml.__all__:
        if inspect.isfunction(function := getattr(nimrod_ml, name)):
            assert all(map(str.isidentifier, inspect.signature(function).parameters))


def test_the_config_reference_is_current():
    generator = runpy.run_path(str(DOCS / "make_config_reference.py"))
    assert (DOCS / "config.md").read_text() == generator["reference"]()


def test_the_stated_limits_are_the_real_ones():
    table = (DOCS / "inputs.md").read_text().partition("## Limits")[2]
    stated = set(re.findall(r"\d[\d,]*", table.replace(" million", ",000,000")))
    assert {f"{value:,}" for name, value in vars(limits).items() if name.isupper()} <= stated


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in (PROJECT / "README.md", *DOCS.glob("*.md"))
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []
