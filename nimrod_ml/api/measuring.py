"""Measurements on events in memory. None of them writes a file.

Each takes the events as `reconstruct` or `load_events` returns them, or as an output folder.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nimrod_ml.analysis.fragment_signals import isoscaling_between
from nimrod_ml.analysis.measurement import Measurement, ring_weights
from nimrod_ml.analysis.sections import analyse_table
from nimrod_ml.api.arrays import EventsLike, as_table, to_awkward
from nimrod_ml.api.consistency import matched_config
from nimrod_ml.config.loading import ConfigLike, load_config
from nimrod_ml.config.model import Config
from nimrod_ml.core.expressions import Expression
from nimrod_ml.core.records import Array, LabelledCurve
from nimrod_ml.core.resampling import GROUPS, replicate_weights, spread
from nimrod_ml.engine.models import models_to_compare
from nimrod_ml.errors import ConfigError, InputError, TooFewEventsError, suggestion
from nimrod_ml.observables.caloric import CaloricCurve
from nimrod_ml.observables.profile import Profile
from nimrod_ml.observables.quantities import label_of
from nimrod_ml.observables.scaling_laws import Isoscaling
from nimrod_ml.observables.signals import SIGNALS, Signal
from nimrod_ml.observables.thermometers import Thermometers, round_edges
from nimrod_ml.results.record import Results
from nimrod_ml.source.record import Reduction
from nimrod_ml.source.table import EventTable
from nimrod_ml.transition.finder import Transition
from nimrod_ml.transition.sample import groups_of

# A column's name; an expression, as in [selection]; a function of the awkward array; or the values.
type Variable = str | Callable[[Any], ArrayLike] | ArrayLike


def _opened(events: EventsLike) -> tuple[EventTable, Reduction]:
    table = as_table(events)
    if table.reduction is None:
        raise InputError(
            "This table is only part of a sample. Use the one that `reconstruct` returns."
        )
    if not len(table):
        raise TooFewEventsError("Too few events: none is selected.")
    if not table["weight"].any():
        raise TooFewEventsError("Too few events: all their weights are zero.")
    return table, table.reduction


def _values(table: EventTable, variable: Variable) -> tuple[Array, str]:
    """One number for each event, and a label for them."""
    if isinstance(variable, str):
        return Expression(variable).per_event(table).astype(float), label_of(variable)
    values = np.asarray(variable(to_awkward(table)) if callable(variable) else variable, float)
    if values.shape != (len(table),):
        raise InputError(
            f"Expected one number for each of {len(table):,} events; got {values.shape}."
        )
    return values, ""


def _edges(x: Array, bins: int | ArrayLike | None) -> Array:
    low, high = np.nanquantile(x, [0.0002, 0.9998])
    if bins is None:
        return round_edges(low, high, None)
    return np.histogram_bin_edges([], bins, (low, np.nextafter(high, np.inf)))


def profile(
    events: EventsLike, y: Variable, x: Variable = "ex_per_a", bins: int | ArrayLike | None = None
) -> LabelledCurve:
    """The weighted mean of `y` in bins of `x`, with its standard error.

    Parameters
    ----------
    y, x
        Each a column's name, an expression such as ``"sum(Z >= 3)"``, a function of the awkward
        array, or one value for each event. Events where either is NaN are left out.
    bins
        Their number or their edges; by default round ones.

    Returns
    -------
    A point at each filled bin's mean of `x`. Errors are those of a ROOT TProfile, or the
    bootstrap's if events share parents.
    """
    table, reduction = _opened(events)
    (y_values, y_label), (x_values, x_label) = _values(table, y), _values(table, x)
    known = np.isfinite(x_values) & np.isfinite(y_values)
    if not known.any():
        raise TooFewEventsError("Too few events: none has a value of both x and y.")
    config, filled = reduction.config, Profile(2, _edges(x_values[known], bins))
    group, weight = groups_of(table["parent"][known], config.seed), table["weight"][known]
    for kind, values in enumerate((x_values, y_values)):
        filled.fill(np.full(len(group), kind), group, x_values[known], values[known], weight)
    position, sums = (filled.sums(kind, np.ones(GROUPS)) for kind in (0, 1))
    used = np.flatnonzero(sums.entries[1:-1] > 1) + 1
    error = sums.error[used]
    if any(reaction.branches.parent for reaction in config.reactions):
        error = spread(filled.sums(1, replicate_weights(config.replicates, config.seed)).mean)[used]
    simulated = config.simulated
    return LabelledCurve(position.mean[used], sums.mean[used], error, x_label, y_label, simulated)


def temperature(
    events: EventsLike,
    thermometer: str = "quadrupole d",
    x: Variable = "ex_per_a",
    bins: int | ArrayLike | None = None,
) -> LabelledCurve:
    """A temperature in MeV, in the bins of `x` that hold enough of its probes.

    Parameters
    ----------
    thermometer
        'quadrupole' (Eq. 2 of Wang et al. 2020) or 'slope', and one of p, d, t, 3He and 4He; or
        'Albergo' and H-He or He-Li.
    x, bins
        As for `profile`.
    """
    table, reduction = _opened(events)
    config, (values, label) = reduction.config, _values(table, x)
    thermometers, group = (
        Thermometers(_edges(values, bins), ring_weights(config)),
        groups_of(table["parent"], config.seed),
    )
    thermometers.fill(table.fragments, table["beta"].T, values, table["weight"], group)
    related = any(reaction.branches.parent for reaction in config.reactions)
    curves = thermometers.curves(replicate_weights(config.replicates, config.seed), related)
    by_lower_case = {name.lower(): curve for name, curve in curves.items()}
    if (curve := by_lower_case.get(thermometer.lower())) is None:
        raise ConfigError(
            f"There is no thermometer '{thermometer}'. {suggestion(thermometer, curves)}"
        )
    return LabelledCurve(curve.x, curve.y, curve.error, label, "$T$ (MeV)", config.simulated)


def _sorted_by(config: Config, column: str) -> Config:
    return config.model_copy(
        update={"analysis": config.analysis.model_copy(update={"sort_by": column})}
    )


def caloric_curve(events: EventsLike) -> CaloricCurve:
    """The temperature against Ex/A, with its polynomial (Figure 2 of Wang et al. 2020)."""
    table, reduction = _opened(events)
    config = _sorted_by(reduction.config, "ex_per_a")
    return Measurement(table, config).caloric(config.caloric)


def find_transition(events: EventsLike, along: str = "ex_per_a") -> Transition:
    """Search the charge partitions for a rapid change along any column, with the nuclear guards.

    Unlike `locate_transition`, it sets aside the onset of decay and the calorimetry's own steps,
    which every model shows, and scales each partition by its source's charge.
    """
    table, reduction = _opened(events)
    return Measurement(table, _sorted_by(reduction.config, along)).transition


def isoscaling(first: EventsLike, second: EventsLike) -> Isoscaling:
    """Fit Y₂/Y₁ = C exp(αN + βZ) to the yields per event of the isotopes of measured mass.

    The two samples, such as two reactions or two classes of N/Z, are both weighted to the Ex/A
    spectrum that they share.
    """
    tables = (_opened(events) for events in (first, second))
    found = isoscaling_between(*(Measurement(table, own.config) for table, own in tables))
    if found is None:
        raise TooFewEventsError(
            "Too few events: the samples share under four well-measured isotopes."
        )
    return found


def analyse_events(
    events: EventsLike,
    config: ConfigLike | None = None,
    *,
    sections: Sequence[str] | None = None,
    overrides: Iterable[str] = (),
    signals: Sequence[Signal] = (),
    threads: int | None = None,
) -> Results:
    """The analysis of `analyse`, with no folder.

    Parameters
    ----------
    config
        By default the one that the events were made with.
    sections
        In place of ``analysis.sections``. Only 'confusion' and 'latent' import TensorFlow.
    overrides
        Texts such as ``"analysis.split_by=z_source"``.
    signals
        Your own, measured beside the classical ones.
    threads
        For the networks.
    """
    table, reduction = _opened(events)
    changes = [*overrides, *([] if sections is None else [f"analysis.sections={list(sections)}"])]
    settings = load_config(reduction.config if config is None else config, changes)
    settings = matched_config(settings, reduction, "This table")
    own = (*SIGNALS, *signals)
    return analyse_table(
        table, reduction, settings, threads=threads, signals=own, models=models_to_compare(settings)
    ).results
