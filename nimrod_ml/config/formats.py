"""The file formats that a config can name, and what each says about its own contents."""

from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import Field, model_validator

from nimrod_ml.config.base import Section

type FormatName = Literal[
    "auto", "root", "parquet", "table", "geant4", "hepmc", "oscar1997", "oscar2013",
    "kebi", "spirit", "r3b", "smm", "hipse", "amd",
]  # fmt: skip
ANY_MORE = "..."


class Blocks(Section):
    """Text in which each event is a few lines of its own, and then its particles. A line is
    described by the names of its numbers; `-` is one to pass over, and a final `...` any more."""

    lines_above: int = Field(0, ge=0, le=10_000)
    """Lines before the first event, not counting empty ones and comments."""
    starts_with: str = ""
    """Text that the first of those must begin with."""
    event_lines: tuple[str, ...] = Field(min_length=1, max_length=100)
    """The lines that open each event."""
    particle_lines: tuple[str, ...] = Field(min_length=1, max_length=100)
    """The lines of each particle."""
    count: str = "count"
    """The number of particles: a name in `event_lines`, or a difference of two."""
    computed: dict[str, str] = Field({})
    """Further columns, as expressions of those that are read."""

    @staticmethod
    def names_in(lines: tuple[str, ...]) -> list[str]:
        return [name for line in lines for name in line.split() if name not in ("-", ANY_MORE)]

    @property
    def count_terms(self) -> list[str]:
        """The name that counts the particles, and any that are subtracted from it."""
        return [term.strip() for term in self.count.split("-")]

    @model_validator(mode="after")
    def _names_are_sound(self) -> Self:
        lines = self.event_lines + self.particle_lines
        names = self.names_in(lines)
        if len(set(names)) < len(names):
            raise ValueError("each number of event_lines and particle_lines needs its own name")
        if any(
            line.split()[:1] in ([], [ANY_MORE]) or ANY_MORE in line.split()[:-1] for line in lines
        ):
            raise ValueError(f"each line needs a name or '-', and '{ANY_MORE}' can only end it")
        if not set(self.count_terms) <= set(self.names_in(self.event_lines)):
            raise ValueError(f"count = '{self.count}' must name a number of event_lines")
        return self


@dataclass(frozen=True)
class Preset:
    """Defaults for ``[branches]`` and ``[units]``. Without a frame, the user must state one."""

    branches: dict[str, str]
    units: dict[str, str]
    layout: dict[str, object] = field(default_factory=dict)
    """The keys of its `Blocks`, if they are the same in every file."""


def _own_names(*keys: str) -> dict[str, str]:
    return {key: key for key in (*keys, "px", "py", "pz")}


PRESETS = {
    "hepmc": Preset(_own_names("pdg"), {"momentum": "MeV/c"}),
    "oscar2013": Preset(_own_names("pdg"), {"momentum": "GeV/c"}),
    "oscar1997": Preset(
        _own_names("pdg"),
        {"momentum": "GeV/c"},
        {
            "lines_above": 3,
            "starts_with": "OSC1997A",
            "event_lines": ["event count b phi ..."],
            "particle_lines": ["index pdg px py pz E m x y z t ..."],
        },
    ),
    "kebi": Preset(
        _own_names("pdg"),
        {"momentum": "MeV/c", "frame": "lab"},
        {
            "lines_above": 2,
            "starts_with": "p",  # a file that starts with "e" holds energies
            "event_lines": ["event count - - -"],
            "particle_lines": ["pdg px py pz"],
        },
    ),
    "spirit": Preset(
        _own_names("pdg"),
        {"momentum": "GeV/c", "frame": "lab"},
        {"lines_above": 1, "event_lines": ["event count b"], "particle_lines": ["pdg px py pz"]},
    ),
    "r3b": Preset(
        _own_names("pdg"),
        {"momentum": "GeV/c", "frame": "lab"},
        {
            "event_lines": ["event count - -"],
            "particle_lines": ["pid Z A px py pz - - - ..."],
            # pid is -1 for an ion. In older files it is 1 for the others, whose code is then in A.
            "computed": {
                "pdg": "(pid == -1) * (1000000000 + 10000 * Z + 10 * A)"
                " + (pid == 1) * A + (abs(pid) != 1) * pid"
            },
        },
    ),
    "smm": Preset(
        _own_names("Z", "A") | {"true_excitation": "ex_per_a"},
        {"momentum": "GeV/c", "frame": "lab"},
        {
            "event_lines": ["Z0 A0 ex_gev fragments neutrons imfs"],
            "particle_lines": ["A Z px py pz"],
            "count": "fragments - neutrons",
            "computed": {"ex_per_a": "1000 * ex_gev"},
        },
    ),
    "hipse": Preset(
        _own_names("Z", "A"),
        {"momentum": "MeV/c", "beam_axis": "x"},
        {
            "lines_above": 3,
            "event_lines": ["count mtotal", "ex_per_a vcm b", "- - -"],
            "particle_lines": ["A Z origin", "px py pz"],
        },
    ),
    "amd": Preset(
        _own_names("Z", "N") | {"parent": "event"}, {"momentum": "MeV/c/u", "frame": "cm"}
    ),
}
