"""The benchmarks' inputs. Each is made once, and kept in the scratch folder."""

import json
import subprocess
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import nimrod_ml

HERE = Path(__file__).parent
PAPER_EVENTS = 520_000  # simulated events that give about 40,000 sources of Z = 12
BRANCHES = ["Z", "A", "px", "py", "pz"]


class Inputs:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    def _made(self, name, make):
        path = self.scratch / name
        if not path.exists():
            make(partial := path.with_name("partial-" + name))
            partial.rename(path)
        return path

    def simulated(self, events, *overrides):
        name = "-".join(["simulated", str(events), *overrides]) + ".root"
        name = "".join(c for c in name if c.isalnum() or c in "-.")
        return self._made(name, lambda path: nimrod_ml.simulate(path, events, overrides=overrides))

    def lone_source(self, events):
        """Every event is selected by the method 'tag'."""
        return self.simulated(events, "charges=[12,12]", "fusion=0", "filter=false")

    def sources_alone(self, events):
        """The charged fragments of 2 million lone sources, over and over."""

        def make(path):
            tree = uproot.open(self.lone_source(4_000_000))["events"]
            own = tree.arrays([*BRANCHES, "origin"], entry_stop=2_000_000)
            own = own[BRANCHES][(own.origin == 0) & (own.Z > 0)]
            starts = np.arange(0, events, 100_000) % len(own)
            write_tree(path, *(own[start : start + 100_000] for start in starts))

        return self._made(f"sources-{events}.root", make)

    def written_by_root(self, events, compression, basket_events):
        source = self.simulated(2_000_000)

        def make(path):
            call = (
                f'{HERE}/rewrite.C("{source}", "{path}", {events}, {compression}, {basket_events})'
            )
            subprocess.run(["root", "-l", "-b", "-q", call], check=True, capture_output=True)

        return self._made(f"root-{events}-{compression}-{basket_events}.root", make)

    def paper_arrays(self):
        return uproot.open(self.simulated(PAPER_EVENTS))["events"].arrays(BRANCHES)

    def many_files(self, number):
        def make(folder):
            folder.mkdir(exist_ok=True)
            events = self.paper_arrays()
            for index, rows in enumerate(np.array_split(np.arange(len(events)), number)):
                write_tree(folder / f"run{index:05}.root", events[rows[0] : rows[-1] + 1])

        return self._made(f"files-{number}", make) / "*.root"

    def layout(self, kind):
        def make(path):
            events = self.paper_arrays()
            if kind == "fixed.root":
                slots = {
                    n: ak.fill_none(ak.pad_none(events[n], 32, clip=True), 0) for n in BRANCHES
                }
                columns = {
                    n: slots[n].to_numpy().astype(ak.flatten(events[n]).to_numpy().dtype)
                    for n in slots
                }
                with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
                    file.mktree("events", columns | {"mult": ak.num(events.Z).to_numpy()})
            elif kind == "rntuple.root":
                with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
                    file["events"] = {name: events[name] for name in BRANCHES}
            else:
                rows = ak.to_dataframe(events).reset_index(level=0, names=["event", "particle"])
                (rows.to_csv if kind == "table.csv" else rows.to_parquet)(path, index=False)

        return self._made(kind, make)

    def config(self, name, files, extra="", branches="", reaction=None):
        reaction = reaction or 'projectile = "40Ar"\ntarget = "27Al"\nbeam_energy = 47.0'
        names = "".join(f'{branch} = "{branch}"\n' for branch in BRANCHES)
        path = self.scratch / f"{name}.toml"
        path.write_text(
            f"[[reactions]]\n{reaction}\nfiles = [{json.dumps(str(files))}]\nsimulated = true\n"
            f'[branches]\n{names}{branches}\n[units]\nmomentum = "MeV/c"\n{extra}\n'
        )
        return path


def write_tree(path, *baskets):
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        for index, events in enumerate(baskets):
            particles = ak.zip({name: events[name] for name in BRANCHES})
            if index == 0:
                kinds = {"_": particles.type.content}
                tree = file.mktree("events", kinds, field_name=lambda _, name: name)
            tree.extend({"_": particles})
