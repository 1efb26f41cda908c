"""The comparison with models, on QMD collisions: docs/validation.md, "Data against models".

    python benchmarks/validate_models.py

It takes about two minutes, and needs ../shared/data.
"""

from dataclasses import replace

import numpy as np
import samples

import nimrod_ml
from nimrod_ml.response.comparing import bin_edges, mixing_fraction, two_sample_test
from nimrod_ml.response.matched import Sources

DECAYS, TRIALS = ("smm", "gem"), 200


def config_for(decay, **branches):
    return samples.config_of(samples.DATA / "collisions" / f"qmd_{decay}_ar_al.root", **branches)


def preference(decay):
    """The even events as data, and the odd events of both decay models as [[models]]."""
    models = [samples.qmd_model(samples.DATA, name, 1) for name in DECAYS]
    config = config_for(decay, event_cut="event % 2 == 0") | {"models": models}
    results = nimrod_ml.analyse_events(nimrod_ml.reconstruct(None, config), sections=["response"])
    tests = ", ".join(f"{test.name} p = {test.p_value:.2g}" for test in results.models)
    print(f"QMD+{decay.upper()} as data prefers {results.preferred_model}: {tests}")


def joined(first, second):
    return Sources(
        *map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True))
    )


def calibration(rng):
    """Random halves of the collisions against each other, and planted mixtures."""
    # One recipe for both decays, which needs no training that could tell them apart.
    tables = [
        nimrod_ml.reconstruct(None, config_for(decay, source={"method": "rapidity"}))
        for decay in DECAYS
    ]
    sources = [Sources.of([table], 1) for table in tables]
    collisions = [table["entry"] for table in tables]
    p_values, pulls = [], []
    for _ in range(TRIALS):
        is_data, is_test, draw = rng.random((3, max(map(max, collisions)) + 1)) - 0.5
        smm, gem = (
            replace(own, is_test=is_test[rows] > 0)
            for own, rows in zip(sources, collisions, strict=True)
        )
        in_smm, in_gem = (is_data[rows] > 0 for rows in collisions)
        p_values.append(two_sample_test("itself", smm.where(in_smm), smm.where(~in_smm)).p_value)

        def share(ex_per_a):
            return np.clip(ex_per_a / 8, 0, 1)

        from_smm = smm.where(in_smm & (draw[collisions[0]] + 0.5 < share(smm.ex_per_a)))
        from_gem = gem.where(in_gem & (draw[collisions[1]] + 0.5 > share(gem.ex_per_a)))
        mixture = joined(from_smm, from_gem)
        found = mixing_fraction(mixture, gem.where(~in_gem), smm.where(~in_smm))
        reach = np.ptp(bin_edges(mixture)) / 16
        counts = [
            np.sum(np.abs(own.ex_per_a[:, None] - found.x) < reach, axis=0)
            for own in (from_smm, mixture)
        ]
        pulls += list((found.y - counts[0] / counts[1]) / found.error)
    rejected = [np.mean(np.array(p_values) < level) for level in (0.01, 0.05)]
    print(
        f"Against itself, p < 0.01 in {rejected[0]:.1%} and p < 0.05 in {rejected[1]:.1%} of "
        f"{TRIALS} trials"
    )
    print(
        f"A planted share: pulls {np.mean(pulls):+.2f} ± {np.std(pulls):.2f}, "
        f"{np.mean(np.abs(pulls) < 1):.0%} within 1σ"
    )


if __name__ == "__main__":
    for own in DECAYS:
        preference(own)
    calibration(np.random.default_rng(0))
