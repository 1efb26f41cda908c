"""Write docs/config.md from the config's types: python docs/make_config_reference.py"""

import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from nimrod_ml.config.analysis import (
    Analysis,
    Autoencoder,
    Caloric,
    Confusion,
    FigureChoices,
    Figures,
)
from nimrod_ml.config.base import choices_of
from nimrod_ml.config.detector import Detector
from nimrod_ml.config.formats import Blocks
from nimrod_ml.config.model import Config
from nimrod_ml.config.reading import Branches, Model, Reaction, Units
from nimrod_ml.config.reduction import Source
from nimrod_ml.config.simulation import Emitter, Simulation

INTRODUCTION = """# Config reference

<!-- Written by make_config_reference.py from the types in nimrod_ml/config. -->

A config is a TOML file; [ntuples/sample.toml](../ntuples/sample.toml) is a commented one. Keys and
listed words are read in any letter case, and an unknown key is an error. `--set key.path=value`
overrides any key: `--set source.charge=13`, `--set reactions.0.beam_energy=35`.
"""
TABLES = {
    "Top level": Config,
    "`[[reactions]]`": Reaction,
    "`[reactions.format]`": Blocks,
    "`[branches]`": Branches,
    "`[units]`": Units,
    "`[source]`": Source,
    "`[detector]`": Detector,
    "`[[models]]`": Model,
    "`[analysis]`": Analysis,
    "`[caloric]`": Caloric,
    "`[autoencoder]`": Autoencoder,
    "`[confusion]`": Confusion,
    "`[figures]`": Figures,
    "`[figures.charts.NAME]`": FigureChoices,
    "The simulator": Simulation,
    "The simulator's emitters": Emitter,
}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def line(name, field):
    allowed = [f"`{word}`" for word in choices_of(field.annotation)]
    for rule in field.metadata:
        allowed += [f"{sign} {getattr(rule, k)}" for k, sign in BOUNDS.items() if hasattr(rule, k)]
    default = "required"
    if not field.is_required():
        value = to_jsonable_python(field.default)
        is_empty = value in (None, [], {}, "") or isinstance(field.default, Emitter)
        default = "" if is_empty else f"`{json.dumps(value)}`"
    meaning = " ".join(field.description.split())
    return f"| `{name}` | {default} | {', '.join(allowed)} | {meaning} |"


def reference():
    parts = [INTRODUCTION]
    for title, model in TABLES.items():
        about = "" if model is Config else " ".join(model.__doc__.split()) + "\n\n"
        rows = [line(name, f) for name, f in model.model_fields.items() if f.description]
        header = "| Key | Default | Allowed | Meaning |\n| --- | --- | --- | --- |\n"
        parts.append(f"## {title}\n\n{about}{header}" + "\n".join(rows) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference(), encoding="utf-8")
