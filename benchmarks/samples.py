"""For the validation scripts: configs for the outside samples, and collisions made of them."""

from pathlib import Path

import nimrod_ml

DATA = Path(__file__).parents[2] / "shared" / "data"
BRANCHES = {name: name for name in ("Z", "A", "px", "py", "pz")}
UNITS = {"momentum": "MeV/c"}
BEAM = {"projectile": "40Ar", "target": "27Al", "beam_energy": 47.0}
# Mean numbers of p, d, t, 3He, 4He and 7Li in the usual collision.
BACKGROUNDS = {
    "weak": {
        "mid_velocity": {"multiplicities": [0.7, 0.35, 0.17, 0.08, 0.3, 0.02], "velocity": 0.45},
        "pre_equilibrium": {"multiplicities": [0.2, 0.05, 0.02, 0.01, 0.03, 0.0]},
        "velocity": 0.9,
    },
    "strong": {
        "mid_velocity": {
            "multiplicities": [3.0, 1.5, 0.75, 0.36, 1.2, 0.09],
            "velocity": 0.6,
            "temperature": 11,
        },
        "pre_equilibrium": {"multiplicities": [1.0, 0.3, 0.1, 0.06, 0.15, 0.01]},
        "velocity": 0.82,
    },
}


def config_of(path, target="27Al", filtered=True, source=None, **branches):
    """Sources of Z = 12 to 18 behind the NIMROD-like detector."""
    reaction = BEAM | {
        "target": target,
        "files": [str(path)],
        "filter": filtered,
        "simulated": True,
    }
    return {
        "reactions": [reaction],
        "branches": BRANCHES | {"true_excitation": "ex_true"} | branches,
        "units": UNITS,
        "detector": {},
        "source": {"charge": [12, 18]} | (source or {}),
    }


def qmd_model(data, decay, half):
    """The even or odd events of QMD on aluminium, with their truth, as one of [[models]]."""
    truth = {"source_tag": "origin == 0", "true_source": "fused == 0", "true_excitation": "ex_true"}
    return {
        "name": f"QMD+{decay.upper()}",
        "files": [str(data / "collisions" / f"qmd_{decay}_ar_al.root")],
        "branches": BRANCHES | truth | {"event_cut": f"event % 2 == {half}"},
        "units": UNITS,
    }


def lone_decays(path):
    """A file of Geant4's decays at rest, as the simulator's `decays` or one of [[models]]."""
    branches = BRANCHES | {"true_excitation": "ex_true", "extra_energy": "e_gamma"}
    return {
        "name": path.stem,
        "files": [str(path)],
        "at_rest": True,
        "branches": branches,
        "units": UNITS,
    }


def in_collisions(path, decays, events, **settings):
    """Write collisions, before any detector, whose sources are `decays`."""
    nimrod_ml.simulate(path, events, {"decays": decays, "filter": False} | settings)
    return path


def gemini_decays():
    """GEMINI++ decays of 27Mg at rest, in the form of `lone_decays`."""
    velocities = {"vx": "Vx", "vy": "Vy", "vz": "Vz"}
    return {
        "name": "GEMINI++",
        "files": [str(DATA / "gemini" / "gemini_27Mg_40k.root")],
        "at_rest": True,
        "branches": {"Z": "Z", "A": "A", "true_excitation": "ex_per_a"} | velocities,
        "units": {"velocity": "cm/ns"},
    }
