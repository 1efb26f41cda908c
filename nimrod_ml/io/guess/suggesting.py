"""``nimrod-ml init``: the best reading of a file, as a commented config."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from nimrod_ml.config.formats import PRESETS
from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.nuclides import Nuclide, parse_nuclide
from nimrod_ml.core.records import Array
from nimrod_ml.io.columns import FLATTEN_ADVICE
from nimrod_ml.io.guess.motion import Motion, judged
from nimrod_ml.io.guess.preview import Preview, first_entries
from nimrod_ml.io.guess.recognising import Line, Recognition
from nimrod_ml.io.inputs import Location, parse_location
from nimrod_ml.io.opening import open_input, open_text, with_trailing_trees
from nimrod_ml.io.text.readers import declared_format, fitting_format

type Table = dict[str, Line]
_EXAMPLE_BEAM = {
    "projectile": Line("40Ar", "FILL IN", False),
    "target": Line("27Al", "FILL IN", False),
    "beam_energy": Line(47, "FILL IN, in MeV per nucleon", False),
}
_PAPER_CHARGE = 12
_EXAMPLE_CHARGE = 31  # events with more show that the example cannot be their reaction


def suggest_config(location: str) -> str:
    """A config for ``FILE[:TREE]``, with the evidence for each line and what must be filled in."""
    [place] = with_trailing_trees([parse_location(location, Path.cwd())])
    preset = _preset_of(place)
    stated = (
        Reaction.model_validate({"projectile": "p", "format": preset.value}) if preset else None
    )
    with open_input(place, stated) as reader:
        preview, label = first_entries(reader), reader.label
    with np.errstate(all="ignore"):  # an unknown branch can hold anything
        found = Recognition(preview)
        reaction, units, source = _physics(found, preview)
    hint = "; add the URL's query or password again" * (place.name != place.path)
    reaction["files"] = Line([label], f"add more files, or a glob{hint}")
    reaction["simulated"] = Line(True, "for a model's events: it labels every figure", False)
    tables = {"[reactions]": reaction, "branches": found.lines, "units": units, "source": source}
    if preset:
        reaction["format"], known = preset, PRESETS[str(preset.value)].units
        frame = units.get("frame") or judged("lab", "the format allows any", False, "lab or cm")
        tables["units"] = {} if "frame" in known else {"frame": frame}
        del tables["branches"]
    lines = [
        f"# A best reading of the first {len(preview.counts)} events. Complete and uncomment each",
        "# line marked FILL IN, and check the evidence for the others.",
    ]
    if preview.has_unsplit and not found.has_motion:
        lines += [
            "# Some branches hold unsplit objects, which cannot be read.",
            f"# {FLATTEN_ADVICE}",
        ]
    lines += ["seed = 1"]
    for title, table in tables.items():
        lines += ["", f"[{title}]", *(_rendered(key, line) for key, line in table.items())]
    return "\n".join(lines) + "\n"


def _preset_of(place: Location) -> Line | None:
    """The format of a model's text, which stands in for ``[branches]`` and ``[units]``."""
    with open_text(place) as file:
        if file and (name := declared_format(file)):
            return Line(name, "by its first line") if name in PRESETS else None
        if file and (name := fitting_format(file)):
            return judged(name, "its first events fit this format, which fixes the units", False)
    return None


def _physics(found: Recognition, preview: Preview) -> tuple[Table, Table, Table]:
    """The lines of the reaction, the units and the source."""
    reaction = dict(_EXAMPLE_BEAM)
    source = {
        "method": Line("three-source", "your choice; this is the paper's"),
        "charge": Line(_PAPER_CHARGE, "your choice; this is the paper's"),
    }
    if not found.has_motion:
        return reaction, {}, source
    z, a = found.nuclides()
    keep = found.good & (a > 0) & np.isfinite(a)
    values = {role: found.values(role) for role in found.names}
    keep &= np.all([np.abs(own) < 1e12 for own in values.values()], axis=0)
    if not keep.any():
        return reaction, {}, source
    z, a, event = z[keep], a[keep], np.repeat(np.arange(len(preview.counts)), preview.counts)[keep]
    has_masses = bool({"A", "N", "pdg"} & found.names.keys())
    motion = Motion({role: own[keep] for role, own in values.items()}, a, event, has_masses)
    charges, nucleons = (np.bincount(event, own).astype(int) for own in (z, a))
    usual = int(np.bincount(charges[charges > 0], minlength=1).argmax())
    share = float(np.mean(charges[charges > 0] == usual)) if usual else 0.0
    if np.quantile(charges, 0.9) > 1.1 * _EXAMPLE_CHARGE:
        note = f"FILL IN: the events hold up to Z = {charges.max()}"
        reaction = {key: Line("?", note, False) for key in ("projectile", "target")}
        reaction["beam_energy"] = Line("?", "FILL IN, in MeV per nucleon", False)
    if charges.max() < _PAPER_CHARGE:
        source["charge"] = judged(usual, f"the events hold up to Z = {charges.max()}", False)
    if motion.one_source and (share > 0.8 or motion.at_rest):
        evidence = f"{share:.0%} of the events have this total charge"
        source = {
            "method": Line("all", "the fragments all move together, as from a single source"),
            "charge": judged(usual, evidence, share > 0.8),
        }
        if motion.at_rest:
            reaction = {"projectile": _lone_source(usual, nucleons[charges == usual], z.min() == 0)}
            motion.units["frame"] = Line("lab", "as stored: the source is at rest")
    if (z == 0).any():
        source["neutrons"] = Line("balance", 'there are Z = 0 entries; "measured" would use them')
    return reaction, motion.units, source


def _lone_source(charge: int, nucleons: Array, has_neutrons: bool) -> Line:
    """Neutrons that were not stored are missing from most events, but not from the coldest."""
    a = int(np.median(nucleons) if has_neutrons else nucleons.max()) if len(nucleons) else 0
    name = "?"
    with suppress(ValueError, KeyError):
        name = parse_nuclide(Nuclide(charge, a).name).name
    at_least = "=" if has_neutrons else "≥"
    return Line(name, f"FILL IN: the source; as stored, Z = {charge} and A {at_least} {a}", False)


def _rendered(key: str, line: Line) -> str:
    setting = f"{'' if line.sure else '# '}{key} = {json.dumps(line.value, ensure_ascii=False)}"
    return f"{setting:<28}  # {' '.join(line.evidence.split())}"
