"""`init` gives a config that needs only what it marks."""

import re
import tomllib

import awkward as ak
import pytest
from support import DATA, SAMPLE, assert_same_events, columns_of, needs_shared, reduced
from test_reading import layout_cases

from nimrod_ml import load_config, suggest_config


def completed(location, truth):
    """Fill in only the lines marked FILL IN, and only for the reaction and the units."""
    text = suggest_config(str(location))
    config = tomllib.loads(text)
    for key in re.findall(r"^# (\w+) = .*FILL IN", text, re.MULTILINE):
        if key in truth["units"]:
            config["units"][key] = truth["units"][key]
        else:
            config["reactions"][0][key] = truth["reactions"][0][key]
    return config


@needs_shared
@pytest.mark.parametrize("case", layout_cases("good"))
def test_every_layout(tmp_path, case):
    path = DATA / "layouts" / f"{case['name']}.toml"
    config = completed(path.with_suffix(".root"), tomllib.loads(path.read_text()))
    assert_same_events(reduced(config, tmp_path), reduced(path, tmp_path))


@needs_shared
@pytest.mark.parametrize(
    ("file", "projectile", "method", "charge", "unit"),
    [
        ("geant4/mg27_smm.root", "27Mg", "all", 12, "MeV/c"),
        ("geant4/au197_smm.root", "197Au", "all", 79, "MeV/c"),
        ("geant4/ar_al_qmd.root", "40Ar", "three-source", 12, "MeV/c"),
        ("geant4/ar_ti_qmd.root", "40Ar", "three-source", 12, "MeV/c"),
        ("gemini/gemini_27Mg_40k.root", "27Mg", "all", 12, "cm/ns"),
    ],
)
def test_model_files(file, projectile, method, charge, unit):
    truth = {
        "reactions": [{"projectile": projectile, "target": "27Al", "beam_energy": 47}],
        "units": {},
    }
    config = load_config(completed(DATA / file, truth))
    units = config.units
    assert (config.source.method, config.source.charge) == (method, charge)
    assert (units.momentum or units.velocity, units.frame, units.beam_axis) == (unit, "lab", "z")


def test_the_sample_and_a_table(tmp_path, sample, clean):
    truth = {
        "reactions": [{"projectile": "40Ar", "target": "27Al", "beam_energy": 47}],
        "units": {},
    }
    assert completed(SAMPLE, truth)["branches"]["mass_measured"] == "mass_measured == 1"
    table = ak.to_dataframe(ak.zip(columns_of(sample))).reset_index(
        level=0, names=["Evt", "particle"]
    )
    table.to_csv(tmp_path / "in.csv", index=False)
    config = completed(tmp_path / "in.csv", truth)
    assert config["source"]["method"] == "three-source"
    assert_same_events(reduced(config | {"source": {"method": "rapidity"}}, tmp_path), clean)
