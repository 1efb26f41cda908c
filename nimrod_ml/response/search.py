"""The search for a sudden change at the true level, and what it could have found."""

from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.records import Array, Curve
from nimrod_ml.core.resampling import quantiles
from nimrod_ml.observables.partitions import onset_end
from nimrod_ml.response.folding import Fit, Fold, Step
from nimrod_ml.response.record import Sensitivity

AMPLITUDE_PER_SPREAD = 0.58  # of a step that moves the mean multiplicity by one spread
# Smooth decay models that the reference has not seen fit a step that is significant, or one that
# is large, but not one that is both (docs/validation.md).
LEAST_SIGNIFICANCE, LEAST_SIZE = 4.0, 0.9
_SIZE_SCATTER = 0.2  # of a fitted size, from one decay model to the next
_NINE_IN_TEN = 1.28  # standard deviations
_ONSET_SHARE = 0.85  # the true ⟨Zmax⟩/Z, above which decay channels are still opening
_EDGE = 0.04  # a place needs this share of the events on either side
_SPACING = 0.25  # MeV per nucleon, between the places


@dataclass(frozen=True)
class Search:
    """`fit` has a step if one was found, and is the smooth fit otherwise."""

    fit: Fit
    significance: float
    """Of the best step: the root of what it gains in χ²."""
    onset: float
    steps: Curve
    """The best size at each place."""


def sensitivity(steps: Curve) -> Sensitivity:
    """From the errors of the sizes, and the two thresholds that a step must pass."""
    # Where events thin out, the fitted size falls short of the true one as fast as its error grows.
    shortfall = steps.error / steps.error.min(initial=np.inf)
    needed = np.maximum(LEAST_SIGNIFICANCE * steps.error, LEAST_SIZE * shortfall)
    return Sensitivity(
        steps.x, needed + _NINE_IN_TEN * np.hypot(steps.error, _SIZE_SCATTER * needed)
    )


def sizes_at(fold: Fold, fit: Fit, score: Array, places: Array) -> Curve:
    """The size of the step that fits best at each place."""
    amplitude, error = fold.scan(fit, score, places) if len(places) else (places, places)
    return Curve(places, amplitude / AMPLITUDE_PER_SPREAD, error / AMPLITUDE_PER_SPREAD)


def size_of(fit: Fit, step: Step) -> tuple[float, float]:
    """Of a fit's step, with its error."""
    error = np.sqrt(fit.covariance[-2, -2])
    return step.amplitude / AMPLITUDE_PER_SPREAD, float(error / AMPLITUDE_PER_SPREAD)


def search(fold: Fold) -> Search:
    """Fit the smooth reference, and then try a step where one would help most."""
    smooth = fold.fit()
    weight, truth = smooth.weight * fold.tilts.is_source[fold.rows], fold.tilts.truth
    low, high, *span = quantiles(fold.ex_true, weight, [_EDGE, 1 - _EDGE, 0.001, 0.999])
    onset = onset_end(
        fold.ex_true, weight, truth["largest"][fold.rows], (span[0], span[1]), _ONSET_SHARE
    )
    places = _SPACING * np.arange(np.ceil(np.fmax(low, onset) / _SPACING), high / _SPACING)
    score = fold.step_score(smooth)
    steps = sizes_at(fold, smooth, score, places)
    tried = [
        fold.fit(smooth, Step(score, steps.y[top] * AMPLITUDE_PER_SPREAD, places[top]))
        for top in _worth_fitting(steps)
    ]
    tried = [fit for fit in tried if fit.step and places[0] <= fit.step.place <= places[-1]]
    best = min(tried, key=lambda fit: fold.cost(smooth, fit.parameters, fit.step), default=smooth)
    gain = fold.cost(smooth, smooth.parameters, None) - fold.cost(
        smooth, best.parameters, best.step
    )
    significance = float(np.sqrt(max(gain, 0)))
    is_large = best.step and abs(size_of(best, best.step)[0]) >= LEAST_SIZE
    is_found = is_large and significance >= LEAST_SIGNIFICANCE
    return Search(best if is_found else smooth, significance, onset, steps)


def _worth_fitting(steps: Curve) -> list[int]:
    """The best rise and the best fall: beside a real step, the scan shows one of the other sign."""
    if not len(steps.x):
        return []
    significance = steps.y / steps.error
    tops = {int(significance.argmax()), int(significance.argmin())}
    # The linearised scan understates a large step, so it is fitted well before it would pass.
    return sorted(top for top in tops if abs(significance[top]) > 0.75 * LEAST_SIGNIFICANCE)
