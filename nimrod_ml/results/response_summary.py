"""The response's results in plain words."""

import math

import numpy as np

from nimrod_ml.core.records import Estimate
from nimrod_ml.response.matched import FEATURES
from nimrod_ml.response.record import REJECTED, Corrected, ModelTest, Response, Sensitivity
from nimrod_ml.response.search import LEAST_SIGNIFICANCE

_SMALLEST_P = 1e-6  # beyond, the normal tail is no more than a guide
_NEARLY_AS_GOOD = 1.5  # times the best sensitivity


def reach(sensitivity: Sensitivity) -> str:
    """The size that holds all through the stretch where the search is at its best."""
    if not len(sensitivity.size):
        return "none: the sources are too cold"
    good = sensitivity.size <= _NEARLY_AS_GOOD * sensitivity.size.min()
    places = sensitivity.ex_per_a[good]
    return (
        f"{sensitivity.size[good].max():.1f} spreads, from {places[0]:.1f} to {places[-1]:.1f} MeV"
    )


def _near_miss(response: Response) -> str:
    steps = response.steps
    if steps is None or (significance := np.abs(steps.y) / steps.error).max() < LEAST_SIGNIFICANCE:
        return ""
    return (
        f" A step near {steps.x[significance.argmax()]:.1f} MeV does improve the fit, but it is no "
        "larger or sharper than those that smooth decay models give."
    )


def _verdict(
    response: Response, corrected: Corrected | None, sensitivity: Sensitivity | None
) -> str:
    if (change := response.change) and corrected:
        temperature = corrected.caloric.at(change.place)
        heat = f", where T = {temperature} MeV" if math.isfinite(temperature.value) else ""
        return (
            "Localised: the source's multiplicity "
            f"{'rises' if change.size.value > 0 else 'falls'} suddenly, by "
            f"{abs(change.size.value):.1f} spreads ({change.significance:.1f}σ), at true Ex/A = "
            f"{change.place} MeV{heat}. That is a rapid change in the partitions; by itself it is "
            "no proof of a phase transition."
        )
    if response.verdict == "gradual" and sensitivity:
        return (
            "Gradual: a source whose decay changes smoothly with its true Ex/A describes the data. "
            "A step in its multiplicity would have been found 9 times in 10 if it were of "
            f"{reach(sensitivity)}. A smaller or slower change is not ruled "
            f"out.{_near_miss(response)}"
        )
    return f"Inconclusive: {response.reason}."


def response_conclusions(
    response: Response, corrected: Corrected | None, sensitivity: Sensitivity | None
) -> list[str]:
    """The verdict, and what is and is not corrected."""
    lines = [_verdict(response, corrected, sensitivity)]
    if response.steps and math.isfinite(response.onset):
        lines.append(
            f"Below true Ex/A = {response.onset:.1f} MeV the largest fragment still holds most of "
            "the charge. Decay channels open there in every model, so nothing is searched."
        )
    if corrected is None:
        return [*lines, "Nothing is corrected for the detector: every number is reconstructed."]
    return [
        *lines,
        (
            "The spectrum, caloric curve and means against true Ex/A come from "
            f"{response.reference}, folded through the detector and fitted to the data. The true "
            f"scale is uncertain by {corrected.scale_error:.2f} MeV at the sample's median. All "
            "else is reconstructed."
        ),
    ]


def response_rows(
    response: Response, corrected: Corrected | None, sensitivity: Sensitivity | None
) -> dict[str, str]:
    """For the table of headline numbers."""
    place = f" at {response.change.place} MeV" if response.change else ""
    rows = {"Verdict, against true Ex/A": response.verdict + place}
    if math.isfinite(response.chi2):
        rows["Fit of the response"] = (
            f"χ² = {response.chi2:.0f} for {response.degrees_of_freedom:.0f} degrees of freedom"
        )
    if sensitivity:
        rows["Step that would be found"] = reach(sensitivity)
    if corrected and len(corrected.caloric.ex_per_a):
        middle = float(np.round(np.median(corrected.caloric.ex_per_a)))
        rows[f"T at true Ex/A = {middle:.0f} MeV"] = f"{corrected.caloric.at(Estimate(middle))} MeV"
    return rows


def _model(test: ModelTest) -> str:
    if not test.ratios:
        return f"{test.name} has too few selected events like the data's to be tested."
    p_value = f"p = {test.p_value:.2g}" if test.p_value > _SMALLEST_P else f"p < {_SMALLEST_P:g}"
    if test.p_value >= REJECTED:
        return f"{test.name} fits ({p_value})."
    return (
        f"{test.name} is rejected ({p_value}, {test.separation:.2f} spreads away), most of all "
        "for the " + ", the ".join(FEATURES[name] for name in test.differs_in) + "."
    )


def model_conclusions(tests: list[ModelTest], preferred: str | None) -> list[str]:
    """Which model the data prefer."""
    if not tests:
        return []
    tested, choice = [test for test in tests if test.ratios], []
    if len(tested) > 1 and preferred:
        choice = [f"The sample prefers {preferred}."]
    elif len(tested) > 1 and any(test.p_value >= REJECTED for test in tested):
        choice = ["More than one model fits."]
    elif len(tested) > 1:
        closest = min(tested, key=lambda test: test.separation).name
        choice = [
            (
                f"Of the models, {'neither' if len(tested) == 2 else 'none'} fits; {closest} comes "
                "closest."
            )
        ]
    return [" ".join([*choice, *map(_model, tests)])]
