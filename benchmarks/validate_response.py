"""The response against planted truth: the tables of docs/validation.md, "The response".

    python benchmarks/validate_response.py [PART ...]

A part is `lone`, `outside`, `heavy`, `coverage`, or decays and collisions such as `evap/plain`.
Each takes one core for 1 to 7 minutes. It needs ../shared/data.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import samples
from closure import Closure, coverage_pulls, means_at
from threadpoolctl import threadpool_limits

import nimrod_ml

PLANTED_TRIALS, NULL_TRIALS, SENSITIVITY_TRIALS = 13, 10, 4
OWN_REFERENCE = 4  # one planted trial in so many has a reference of its own, as a real run does
WITH_STEPS = ("evap/plain", "smm/plain", "evap/simulated", "smm/simulated")
WITH_LUMPS = ("simulator/simulated", "gemini/plain")
OTHERS = ("gemini/simulated", "smm/crowded", "evap/qmd", "lone", "outside", "heavy", "coverage")
AT = np.arange(3.0, 9.1, 1.5)
POPULATIONS = {
    "at 2, 4, ... 12 MeV": lambda ex: np.abs(ex - 2 * np.rint(ex / 2).clip(1)) < 0.1,
    "with a gap at 5-7 MeV": lambda ex: np.abs(ex - 6) > 1,
}


def show(name, values):
    print(f"  {name}: {np.array2string(np.asarray(values), precision=2, suppress_small=True)}")


def verdicts(found):
    words = [own.response.verdict for own in found]
    return ", ".join(f"{words.count(word)} {word}" for word in sorted(set(words)))


def nothing_planted(closure, trials):
    found = [closure.trial() for _ in range(trials)]
    print(f"  nothing planted: {verdicts(found)}")
    show("χ² per degree", [own.response.chi2 / own.response.degrees_of_freedom for own in found])
    corrected = [own.corrected for own in found if own.corrected]
    if corrected:
        show(
            f"scale bias in MeV at {AT}", np.mean([closure.scale_bias(c, AT) for c in corrected], 0)
        )
        show(
            "its quoted error",
            np.interp(AT, corrected[0].correction.y, corrected[0].correction.error),
        )
        temperatures = [np.interp(AT, c.caloric.ex_per_a, c.caloric.temperature) for c in corrected]
        show("T over the true T", np.mean(temperatures, 0) / closure.true_temperature(AT))
        caloric = corrected[0].caloric
        show(
            "its quoted error", np.interp(AT, caloric.ex_per_a, caloric.error / caloric.temperature)
        )
    return found


def planted(closure, sensitivity):
    places = np.linspace(4, 8, PLANTED_TRIALS)
    changes = [
        closure.trial(1.5, place, own_reference=number % OWN_REFERENCE == 2).response.change
        for number, place in enumerate(places)
    ]
    off = np.array([c.place.value if c else np.nan for c in changes]) - places
    errors = np.array([c.place.error if c else np.nan for c in changes])
    print(
        f"  of {len(places)} steps of 1.5 spreads: {np.isfinite(off).sum()} found, "
        f"{(np.abs(off) < 0.4).sum()} within 0.4 MeV, {(np.abs(off) < errors).sum()} within 1σ"
    )
    show("their offsets, from 4 to 8 MeV", off)
    show("their errors", errors)
    show("their sizes", [c.size.value for c in changes if c])
    places = np.linspace(4, 8, SENSITIVITY_TRIALS)
    sizes = np.interp(places, sensitivity.ex_per_a, sensitivity.size)
    show("stated sensitivity", sizes)
    for share in (1, 0.5):
        trials = map(closure.trial, share * sizes, places, strict=True)
        print(f"  steps of {share} times that: {verdicts(trials)}")
    print(f"  slow rises of 1.5 spreads: {verdicts(closure.trial(1.5, at, 3.0) for at in (5, 7))}")


def in_collisions(part):
    closure = Closure.of(*part.split("/"), *([] if part in WITH_STEPS else [160_000]))
    found = nothing_planted(closure, 3 if part in OTHERS or "gemini" in part else NULL_TRIALS)
    if part in WITH_STEPS:
        planted(closure, next(own.sensitivity for own in found if own.sensitivity))
    if part in WITH_LUMPS:
        for words, population in POPULATIONS.items():
            own = closure.populated(population)
            print(f"  {words}: {verdicts([own.trial() for _ in range(3)])}")


def responded(config):
    config = nimrod_ml.load_config(config)
    table = nimrod_ml.reconstruct(None, config, threads=1)
    return table, nimrod_ml.analyse_events(table, sections=["response"], threads=1)


def lone():
    """GEMINI++ with no collision and no detector, and `method = "all"`."""
    cuts = {
        "as it is": "ex_per_a > 0",
        "at 2, 4, ... 12 MeV": "(ex_per_a > 1) & ((ex_per_a + 0.25) % 2 < 0.5)",
        "with a gap at 5-7 MeV": "(ex_per_a < 5) | (ex_per_a > 7)",
    }
    decays = samples.gemini_decays()
    for words, cut in cuts.items():
        config = {
            "reactions": [{"projectile": "27Mg", "files": decays["files"]}],
            "branches": decays["branches"] | {"event_cut": cut},
            "units": decays["units"],
            "source": {"method": "all", "charge": 12},
        }
        response = responded(config)[1].response
        print(f"  {words}: {response.verdict} {response.reason}")


def outside():
    """Whole collisions of other codes, behind the filter."""
    for name, target in (
        ("qmd_smm_ar_al", "27Al"),
        ("qmd_gem_ar_al", "27Al"),
        ("qmd_smm_ar_ti", "48Ti"),
        ("dcm_ar_al", "27Al"),
    ):
        table, results = responded(
            samples.config_of(samples.DATA / "collisions" / f"{name}.root", target)
        )
        response, corrected = results.response, results.corrected
        per_degree = response.chi2 / response.degrees_of_freedom
        print(f"  {name}: {response.verdict}, χ² per degree {per_degree:.2f} {response.reason}")
        if corrected:
            true = table["ex_true"]
            near = np.abs(true - np.nanmedian(true)) < 0.5
            bias = np.mean((corrected.true_scale(table["ex_per_a"]) - true)[near])
            print(
                f"    scale bias at the median {bias:+.2f} MeV, quoted {corrected.scale_error:.2f}"
            )


def heavy():
    """SMM's break-up of Xe + Sn behind the filter, and of gold with no detector."""
    central = nimrod_ml.load_config(
        Path(__file__).parents[1] / "docs" / "examples" / "central.toml",
        [f"reactions.0.files=['{samples.DATA / 'collisions' / 'smm_xesn_source.root'}']"],
    )
    gold = {
        "reactions": [
            {"projectile": "197Au", "files": [str(samples.DATA / "geant4" / "au197_smm.root")]}
        ],
        "branches": samples.BRANCHES | {"true_excitation": "ex_true"},
        "units": samples.UNITS,
        "source": {"method": "all", "charge": 79},
    }
    for name, config in (("Xe + Sn", central), ("gold", gold)):
        table, results = responded(config)
        response, true = results.response, table["ex_true"]
        per_degree = response.chi2 / response.degrees_of_freedom
        print(f"  {name}: {response.verdict}, χ² per degree {per_degree:.2f} {response.reason}")
        if own := results.corrected:
            show("scale bias", means_at(AT, true, own.true_scale(table["ex_per_a"]) - true, 1))
            show("its quoted error", np.interp(AT, own.correction.y, own.correction.error))


def coverage():
    for name, pulls in coverage_pulls().items():
        found = np.abs(pulls[np.isfinite(pulls)])
        shares = f"{np.mean(found < 1):.0%} within 1σ, {np.mean(found > 2):.0%} beyond 2σ"
        print(f"  {name}: {len(found)} of {len(pulls)} pulls, {shares}")


if __name__ == "__main__":
    named = {own.__name__: own for own in (lone, outside, heavy, coverage)}
    for part in sys.argv[1:] or (*WITH_STEPS, *WITH_LUMPS, *OTHERS):
        print(part)
        with threadpool_limits(1):
            named.get(part, partial(in_collisions, part))()
