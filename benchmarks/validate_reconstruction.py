"""Measure how well Ex/A is reconstructed: the first tables of docs/validation.md.

python benchmarks/validate_reconstruction.py [--data FOLDER] [--seed N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import samples
from run import row, table

import nimrod_ml
from nimrod_ml import Status

EDGES = (0, 2, 4, 6, 8, 10, 12)


def rebuilt(data, sample, target, recipe, seed):
    truth = ["z_true"] if sample == "dcm_ar_al" else ["z_true", "fused"]
    config = samples.config_of(data / "collisions" / f"{sample}.root", target, extra=truth)
    config["seed"], config["source"]["recipe"] = seed, "paper" if recipe == "paper" else "learnt"
    if recipe == "trained on QMD+GEM":
        config["models"] = [samples.qmd_model(data, "gem", 0)]
    if sample == "qmd_smm_ar_al":  # its even events are the collisions that the model trains on
        config["branches"]["event_cut"] = "event % 2 == 1"
    return nimrod_ml.reconstruct(None, config)


def by_true_excitation(events, is_real):
    """For each bin of true Ex/A: the efficiency, the bias and the scatter."""
    truth, error = events.given["ex_true"], events["ex_per_a"] - events["ex_true"]
    wanted = is_real & (events.given["z_true"] >= 12) & (events.status != Status.FAILED_EVENT_CUT)
    for low in EDGES[:4]:
        inside = (truth >= low) & (truth < low + 2)
        own = error[(inside & is_real)[events.selected]]
        kept = events.selected[wanted & inside].mean()
        yield f"{kept:.0%}; {own.mean():+.1f} ± {own.std():.1f}" if len(own) > 10 else ""


def collisions(data, seed):
    overall, binned = [], []
    for title, sample, target in (
        ("QMD+SMM, Al", "qmd_smm_ar_al", "27Al"),
        ("QMD+SMM, Ti", "qmd_smm_ar_ti", "48Ti"),
        ("DCM, Al", "dcm_ar_al", "27Al"),
    ):
        for recipe in ("paper", "default", "trained on QMD+GEM"):
            events = rebuilt(data, sample, target, recipe, seed)
            is_real = events.given.get("fused", 0 * events.status) == 0
            ex, real = events["ex_per_a"], is_real[events.selected]
            error = (ex - events["ex_true"])[real]
            wanted = (
                is_real
                & (events.given["z_true"] >= 12)
                & (events.status != Status.FAILED_EVENT_CUT)
            )
            overall.append((
                title, recipe, f"{error.mean():+.2f}", f"{np.sqrt(np.mean(error**2)):.2f}",
                f"{np.polyfit(events['ex_true'][real], ex[real], 1)[0]:.2f}",
                f"{1 - real[ex > np.quantile(ex, 0.9)].mean():.0%}",
                f"{events.selected[wanted].mean():.0%}",
            ))  # fmt: skip
            binned.append((title, recipe, *by_true_excitation(events, is_real)))
    table(
        "Collisions",
        "Recipe",
        "Bias",
        "Rms error",
        "Slope",
        "Fused, of the hottest tenth",
        "Sources kept",
    )
    for cells in overall:
        row(*cells)
    table("Kept; bias ± scatter", "Recipe", *(f"True {low}–{low + 2}" for low in EDGES[:4]))
    for cells in binned:
        row(*cells)


def resolutions(events):
    """In each bin of true Ex/A, the scatter about a straight line, divided by its slope."""
    truth, ex = events["ex_true"], events["ex_per_a"]
    for low in EDGES[:-1]:
        inside = (truth >= low) & (truth < low + 2)
        line = np.polynomial.Polynomial.fit(truth[inside], ex[inside], 1)
        yield f"{np.std(ex[inside] - line(truth[inside])) / line.deriv()(low):.2f}"


def outside_decays(data, scratch, seed):
    table("Resolution", "Background", "Recipe", *(f"{low}–{low + 2}" for low in EDGES[:-1]))
    for model in ("z11_15_evap", "z11_15_smm"):
        decays = samples.lone_decays(data / "geant4" / f"{model}.root")
        for background, settings in samples.BACKGROUNDS.items():
            path = samples.in_collisions(scratch / "in.root", decays, 250_000, **settings)
            for recipe in ("paper", "learnt"):
                config = samples.config_of(path, source={"recipe": recipe}) | {"seed": seed}
                title = "default" if recipe == "learnt" else recipe
                row(
                    f"`{model}`",
                    background,
                    title,
                    *resolutions(nimrod_ml.reconstruct(None, config)),
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=samples.DATA)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outside_decays(arguments.data, Path(folder), arguments.seed)
    collisions(arguments.data, arguments.seed)
