"""Time nimrod-ml and its peers, and print the tables of docs/speed.md.

    python benchmarks/run.py [reduce] [scan] [analyse] [limit] [commands] [variations]

Every time is a whole process's, start-up included. Those that are compared take turns, and the
quickest run of each counts.
It needs psutil and 25 GB of scratch space, and the group `reduce` also ROOT on the PATH.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from inputs import PAPER_EVENTS, Inputs

HERE = Path(__file__).parent
CLI, PEER = [sys.executable, "-m", "nimrod_ml"], [sys.executable, HERE / "peers.py"]
PAPER = '[source]\nrecipe = "paper"'  # what the RDataFrame peer does
GEANT4 = HERE.parents[1] / "shared" / "data" / "geant4"
TAGGED = {"extra": '[source]\nmethod = "tag"', "branches": 'source_tag = "origin == 0"'}


@dataclass
class Timing:
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def memory_of(process):
    """In megabytes, with all its children."""
    total = 0
    with suppress(psutil.Error):
        for own in (process, *process.children(recursive=True)):
            total += own.memory_info().rss
    return total / 2**20


def timed(*command, fresh=None, cores=None):
    """One run; the file or folder `fresh` is removed before it."""
    if fresh:
        subprocess.run(["rm", "-rf", fresh], check=True)
    os.sync()  # so that no run pays for what an earlier one wrote
    pinned = ["taskset", "-c", f"0-{cores - 1}"] if cores else []
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.perf_counter(), 0.0
        with psutil.Popen([*pinned, *map(str, command)], stdout=output, stderr=errors) as own:
            while own.poll() is None:
                peak = max(peak, memory_of(own))
                with suppress(psutil.TimeoutExpired):
                    own.wait(0.1)
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if own.returncode:
            sys.exit(f"{shlex.join(map(str, command))} failed:\n{errors.read()}")
        return Timing(seconds, peak, output.read())


def in_turn(works, rounds=3):
    """The quickest run of each work. They take turns, since a shared machine's speed drifts."""
    runs = [{name: work() for name, work in works.items()} for _ in range(rounds)]
    return {name: min((own[name] for own in runs), key=lambda run: run.seconds) for name in works}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def versus(title, ours, peers):
    timings = in_turn({title: ours, **peers})
    for index, name in enumerate(peers):
        ratio = f"{timings[name].seconds / timings[title].seconds:.2f}"
        row(*(("the same", "") if index else (title, timings[title])), name, timings[name], ratio)


def our(verb, config, out, *options, **how):
    return timed(
        *CLI, verb, config, "--out", out, *options, fresh=None if verb == "analyse" else out, **how
    )


def compile_rdataframe(scratch):
    def root_config(*options):
        return subprocess.check_output(["root-config", *options], text=True).split()

    program, source = scratch / "rdataframe_reduce", HERE.parent / "macros" / "rdataframe_reduce.C"
    flags = [
        "-O3",
        "-march=native",
        "-DSTANDALONE",
        "-x",
        "c++",
        source,
        "-x",
        "none",
        "-o",
        program,
    ]
    subprocess.run([*root_config("--cxx"), *flags, *root_config("--cflags", "--libs")], check=True)
    return program


def require_same_events(ours, theirs):
    import numpy as np
    import uproot

    first, second = (
        uproot.open(path)["events"].arrays(["entry", "ex_per_a"], library="np")
        for path in (ours, theirs)
    )
    common, i, j = np.intersect1d(first["entry"], second["entry"], return_indices=True)
    differing = len(first["entry"]) + len(second["entry"]) - 2 * len(common)
    differing += (np.abs(first["ex_per_a"][i] - second["ex_per_a"][j]) > 1e-4).sum()
    if differing > 1e-5 * len(common):  # a last bit can tip a draw
        sys.exit(f"RDataFrame and nimrod-ml differ in {differing} of {len(common)} events.")


def reduce(inputs, out):
    table("Work", "nimrod-ml", "Peer", "Peer's time", "Peer / ours")
    program, other = compile_rdataframe(inputs.scratch), out.with_name("other")
    tables, theirs = inputs.scratch / "tables", inputs.scratch / "peer.root"

    def yardsticks(config, path):
        return {
            "uproot, only reading": partial(timed, *PEER, "uproot_read", path, 2),
            "itself on one core": partial(our, "reduce", config, other, cores=1),
        }

    for title, *packing in (("ZSTD, 100,000", 505, 100_000), ("ZLIB, 2,000", 101, 2000)):
        path = inputs.written_by_root(20_000_000, *packing)
        config = inputs.config("large", path, PAPER)
        ours = partial(our, "reduce", config, out, "--threads", 2)
        ours()
        timed(*PEER, "rdataframe_tables", out, tables)
        peers = {"compiled RDataFrame": partial(timed, program, path, tables, theirs, 2)}
        if "ZSTD" in title:
            small = inputs.config("small", inputs.written_by_root(2_000_000, *packing), PAPER)
            peers |= yardsticks(config, path) | {
                "itself on 2 million": partial(our, "reduce", small, other, "--threads", 2),
                "itself with the default recipe, once trained": once_trained(inputs, path),
            }
        versus(f"`reduce`, 20 million events, {title}-event baskets", ours, peers)
        require_same_events(out / "events.root", theirs)
    path = inputs.lone_source(4_000_000)
    config = inputs.config("lone", path, **TAGGED)
    ours = partial(our, "reduce", config, out)
    versus("`reduce` that keeps all of 4 million events", ours, yardsticks(config, path))


def once_trained(inputs, path):
    """The default recipe's reduction, in a folder that holds its trained assignment."""
    config, out = inputs.config("learnt", path), inputs.scratch / "trained"
    our("reduce", config, out)
    return partial(timed, *CLI, "reduce", config, "--out", out, fresh=out / "events.root")


def paper_config(inputs):
    return inputs.config("paper", inputs.simulated(PAPER_EVENTS), "[detector]")


def samples_config(inputs, name, nuclide, charge):
    """Of one of Geant4's lone sources."""
    source = f'[source]\nmethod = "all"\ncharge = {charge}'
    return inputs.config(
        name, GEANT4 / f"{name}.root", source, reaction=f'projectile = "{nuclide}"'
    )


def scan(inputs, out):
    table("Scan, to a settled posterior", "Processor time", "Steps", "Largest gap to the ideal")
    our("reduce", paper_config(inputs), out)
    for title, who, network in (
        ("nimrod-ml, as it is: a shared trunk", "our_scan", "shared"),
        ('nimrod-ml, `network = "separate"`', "our_scan", "separate"),
        ("Keras: one `DenseFlipout` model with 40 heads", "keras_scan", "shared"),
        ("Keras: 40 `DenseFlipout` models, timed on 5", "keras_scan", "separate"),
    ):
        own = json.loads(timed(*PEER, who, out, network).output)
        row(title, f"{own['seconds']:.1f} s", f"{own['steps']:,}", f"{100 * own['gap']:.1f} points")


def analyse(inputs, out):
    table("Work", "nimrod-ml", "Against", "Its time", "Ours / that")

    def against(name, yardstick, works):
        timings = in_turn({name: yardstick, **works})
        for title in works:
            ratio = f"{timings[title].seconds / timings[name].seconds:.1f}"
            row(title, timings[title], name, timings[name], ratio)

    imports = "import tensorflow, tensorflow_probability as p; p.distributions.Normal"
    paper, lone = paper_config(inputs), samples_config(inputs, "mg27_smm", "27Mg", 12)
    runs = {
        "`run`, paper size": partial(our, "run", paper, out),
        "the same on one thread": partial(our, "run", paper, out, "--threads", 1),
        '`run`, `method = "all"`, 80,000 events': partial(our, "run", lone, out),
    }
    against("importing TensorFlow and TFP", partial(timed, sys.executable, "-c", imports), runs)
    for recipe in ("learnt", "paper"):
        check, alone = (
            partial(our, verb, paper, out, "--set", f"source.recipe={recipe}")
            for verb in ("check", "reduce")
        )
        against("`reduce`", alone, {f"`check`, paper size, recipe `{recipe}`": check})


def limit(inputs, out):
    table("Work", "Time and peak memory")
    source = '[source]\nmethod = "all"'
    config = inputs.config("limit", inputs.sources_alone(50_000_000), source)
    row("`reduce` that keeps all of 50 million events", our("reduce", config, out))
    row("`analyse` of them", our("analyse", config, out))


def commands(inputs, out):
    table("Command or function, paper size", "Time and peak memory")
    config, other = paper_config(inputs), out.with_name("other")
    row("`--help`", timed(*CLI, "--help"))
    row("`init`", timed(*CLI, "init", inputs.simulated(2_000_000)))
    row(
        "`simulate`, 350,000 events",
        timed(*CLI, "simulate", "--events", 350_000, "--out", other / "s.root", fresh=other),
    )
    row("`demo`", timed(*CLI, "demo", "--out", other, fresh=other))
    row("`reduce`", our("reduce", config, out))
    row("`analyse`", our("analyse", config, out))
    curve = f"import nimrod_ml; nimrod_ml.caloric_curve('{out}')"
    row("`caloric_curve`", timed(sys.executable, "-c", curve))
    for verb, *arguments in (
        ("systematics", config, "--out", out),
        ("plot", out),
        ("apply", other, out),
        ("hepdata", out),
        ("compare", out, other, "--out", other / "compared"),
    ):
        row(f"`{verb}`", timed(*CLI, verb, *arguments))
    load = f"import nimrod_ml, uproot; tree = uproot.open('{out}/events.root:events')"
    load += "; e = tree.arrays(['zm', 'ex_per_a'], library='np')"
    for function in ("locate_transition", "confusion_scan"):
        row(
            f"`{function}`",
            timed(sys.executable, "-c", f"{load}; nimrod_ml.{function}(e['zm'], e['ex_per_a'])"),
        )
    many = inputs.config("many", inputs.many_files(1000))
    row(
        "`batch plan`, 1,000 files",
        timed(*CLI, "batch", "plan", many, "--out", out, "--tasks", 100, fresh=out),
    )
    row("`batch status`, 1,000 files", timed(*CLI, "batch", "status", out))


def as_batch_jobs(config, out):
    nimrod = shlex.join(CLI) + " batch"
    script = f"""set -e; {nimrod} plan {config} --out {out} --tasks 2
        tasks() {{
            grep -oP "^JOB $1-\\K[0-9]+" {out}/batch/campaign.dag |
                xargs -P2 -n1 {nimrod} task {out} $1
        }}
        tasks spectra; {nimrod} merge {out} --fits; tasks reduce; {nimrod} merge {out}
        {nimrod} analyse {out}"""
    return timed("sh", "-c", script, fresh=out)


def variations(inputs, out):
    table("Work", "Time and peak memory")
    paper, gold = paper_config(inputs), samples_config(inputs, "au197_smm", "197Au", 79)
    call = f"import nimrod_ml; nimrod_ml.run('{paper}', '{out}')"
    row("`run`, paper size, from Python", timed(sys.executable, "-c", call, fresh=out))
    row("the same as batch jobs, two at a time", as_batch_jobs(paper, out))
    row("`run`, gold, 10,000 events", our("run", gold, out))
    for title, files, branches in (
        ("one tree", inputs.simulated(PAPER_EVENTS), ""),
        ("1,000 small files", inputs.many_files(1000), ""),
        ("fixed-size arrays", inputs.layout("fixed.root"), 'count = "mult"'),
        ("RNTuple", inputs.layout("rntuple.root"), ""),
        ("Parquet", inputs.layout("table.parquet"), 'event = "event"'),
        ("CSV", inputs.layout("table.csv"), 'event = "event"'),
    ):
        config = inputs.config("layout", files, PAPER, branches)
        row(f"`reduce`, paper size and recipe, {title}", our("reduce", config, out))


def main():
    groups = {
        group.__name__: group for group in (reduce, scan, analyse, limit, commands, variations)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", default=list(groups))
    parser.add_argument("--scratch", type=Path, default=HERE / "scratch")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(arguments.scratch.resolve())
    for name in arguments.groups:
        groups[name](inputs, inputs.scratch / "out")


if __name__ == "__main__":
    main()
