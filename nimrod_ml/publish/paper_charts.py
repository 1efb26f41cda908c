"""The figures of Wang et al. (2020), and those of the reconstruction behind them."""

import numpy as np

from nimrod_ml.publish.charts import (
    EX,
    EX_LABEL,
    T_AP,
    T_AP_LABEL,
    Chart,
    Mark,
    Panel,
    Series,
    from_curve,
    smooth_line,
)
from nimrod_ml.results.analysis import Results
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.source.moving import SOURCES
from nimrod_ml.transition.confusion import ESTIMATOR_NAME, Scan

MINIMUM = ESTIMATOR_NAME.capitalize()
_AXES = {"t_ap": T_AP, "ex_per_a": EX}
SPECIES_LABELS = {"3He": r"$\mathrm{^3He}$", "4He": r"$\mathrm{^4He}$"}


def caloric_curve(results: Results) -> Chart | None:
    """The paper's Figure 2."""
    caloric, events = results.caloric, results.event_temperatures
    if caloric.fit is None:
        return None
    series = [
        from_curve("Deuterons, laboratory frame", caloric.points),
        from_curve("Deuterons, source frame", caloric.source_frame),
        smooth_line(f"Polynomial of order {caloric.fit.order}", *caloric.fitted_range, caloric.fit),
        Series(f"{T_AP} of a sample of events", events.ex_per_a, events.t_ap, style="dots"),
    ]
    marks = [
        Mark(MINIMUM, results.confusion[name].minimum.value, "y" if name == "t_ap" else "x")
        for name in _AXES
        if results.confusion[name].minimum.valid
    ]
    caption = (
        "The caloric curve from the deuterons' quadrupole fluctuations (the paper's Figure 2). The "
        "source's own transverse motion adds to the laboratory value."
    )
    return Chart(caption, [Panel(EX_LABEL, T_AP_LABEL, series, marks)])


def reconstruction(results: Results) -> Chart:
    """The paper's Figure 3."""
    panels = []
    for own in results.latent.reconstructions:
        z = np.arange(1, len(own.measured) + 1)
        series = [
            Series("Test events", z, own.measured / z, own.error / z, "steps"),
            Series("Autoencoder", z, own.rebuilt / z),
        ]
        title = f"{EX} = {own.low:.1f}–{own.high:.1f} MeV"
        floor = 0.1 / len(z) ** 1.5
        panels.append(
            Panel(
                "$Z$",
                r"$\langle M_\mathrm{c}\rangle(Z)$",
                series,
                title=title,
                log_y=True,
                y_limits=(floor, 2 * len(z)),
            )
        )
    deviations = ", ".join(f"{own.deviation:.1f}" for own in results.latent.reconstructions)
    caption = (
        "Mean charge multiplicities, and the autoencoder's reconstruction of them from one number "
        f"(the paper's Figure 3). Σ|Δ⟨Z·M⟩| is {deviations}."
    )
    return Chart(caption, panels, columns=3)


def _trend_chart(results: Results, quantity: str, y_label: str, caption: str) -> Chart:
    panels = []
    for name, symbol in _AXES.items():
        if trend := results.latent.trends.get(name):
            y, error = getattr(trend, quantity), getattr(trend, f"{quantity}_spread")
            series = Series(
                "Mean and standard deviation", trend.x, y, error, x_error=trend.x_spread
            )
            minimum = results.confusion[name].minimum
            marks = [Mark(MINIMUM, minimum.value)] * (minimum.valid and quantity == "latent")
            panels.append(Panel(f"{symbol} (MeV)", y_label, [series], marks))
    return Chart(caption, panels)


def latent_variable(results: Results) -> Chart:
    """The paper's Figure 5."""
    caption = (
        "The latent variable in bins with equal numbers of test events (the paper's Figure 5)."
    )
    return _trend_chart(results, "latent", "Latent variable", caption)


def reconstruction_loss(results: Results) -> Chart:
    """The paper's Figure 8."""
    caption = "The loss Σ|Z·M − Z·M′| of single test events (the paper's Figure 8)."
    return _trend_chart(results, "loss", "Reconstruction loss (units of charge)", caption)


def ideal_series(scan: Scan) -> Series:
    label = "Ideal classifier" + " (approximate)" * (not scan.optimal_is_exact)
    return Series(label, scan.thresholds, scan.optimal, style="line")


def baseline_series(scan: Scan) -> Series:
    return Series("Baseline, max($p$, 1 − $p$)", scan.thresholds, scan.baseline, style="line")


def scan_panel(scan: Scan, x_label: str, with_minimum: bool = True) -> Panel:
    """A confusion curve, with all that it must be judged against."""
    x, vertex = scan.thresholds, scan.minimum
    series = [
        Series(
            "Test runs" if scan.network == "ideal" else "Bayesian networks",
            x,
            scan.accuracy,
            scan.error,
        ),
        ideal_series(scan),
        baseline_series(scan),
    ]
    marks = [Mark("Sample median", scan.median)]
    if vertex.valid and with_minimum:
        low, high = vertex.points[[0, -1]]
        parabola = np.polynomial.Polynomial([0, 0, vertex.curvature])
        series.append(
            smooth_line("Parabola", low, high, lambda t: vertex.height + parabola(t - vertex.value))
        )
        marks.append(Mark(MINIMUM, vertex.value))
    title = (f"Minimum: {vertex} MeV" if vertex.valid else "No valid minimum") * with_minimum
    return Panel(x_label, "Test accuracy", series, marks, title, y_limits=(0.48, 1.02))


def confusion(results: Results) -> Chart:
    """The paper's Figure 7."""
    panels = [
        scan_panel(results.confusion[name], f"Proposed threshold in {symbol} (MeV)")
        for name, symbol in _AXES.items()
        if name in results.confusion
    ]
    caption = (
        "The confusion scan (the paper's Figure 7). Accuracy is 1 at both ends of any scan, so "
        "there is always a minimum; the controls show whether it means anything."
    )
    return Chart(caption, panels)


def calorimetry(results: Results) -> Chart | None:
    """Reconstructed against true excitation energy."""
    if (check := results.calorimetry_check) is None:
        return None
    series = [
        from_curve("Mean and standard deviation", check),
        Series("Equality", check.x, check.x, style="line"),
    ]
    panel = Panel(f"True {EX_LABEL}", f"Reconstructed {EX_LABEL}", series)
    return Chart("Calorimetry against the model's true excitation energy.", [panel])


def source_fits(results: Results) -> dict[str, Chart]:
    """One figure for each reaction and multiplicity class."""
    groups: dict[tuple[int, int], list[SourceFit]] = {}
    for fit in results.fits:
        groups.setdefault((fit.reaction, fit.multiplicity_class), []).append(fit)
    classes, charts = results.config.source.multiplicity_classes, {}
    for (reaction, index), fits in groups.items():
        name = f"source_fits_{reaction}" + f"_class_{index}" * bool(classes)
        where = results.config.reactions[reaction].name + f", multiplicity class {index}" * bool(
            classes
        )
        caption = f"Three-source fits for {where}, summed over the detector's angles."
        charts[name] = Chart(caption, [_fit_panel(fit) for fit in fits], columns=3)
    return charts


def _fit_panel(fit: SourceFit) -> Panel:
    series = [
        Series("Measured", fit.speed, fit.observed, np.sqrt(fit.observed)),
        Series("Fit", fit.speed, fit.fitted.sum(axis=0), style="steps"),
        *(
            Series(name.replace("_", "-").capitalize(), fit.speed, counts, style="line")
            for name, counts in zip(SOURCES, fit.fitted, strict=True)
        ),
    ]
    species = SPECIES_LABELS.get(fit.species, fit.species)
    title = f"{species}: deviance {fit.deviance:.0f}/{fit.degrees_of_freedom}"
    top = max(10.0, fit.observed.max(initial=0))
    limits = (max(0.5, top / 3000), 2 * top)
    return Panel(
        "$p/mc$ in the laboratory",
        "Particles per bin",
        series,
        title=title,
        log_y=True,
        y_limits=limits,
    )
