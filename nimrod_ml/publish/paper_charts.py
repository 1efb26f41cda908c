"""The figures of Wang et al. (2020), and those of the reconstruction behind them."""

import numpy as np

from nimrod_ml.observables.caloric import MIN_BINS, CaloricCurve
from nimrod_ml.observables.quantities import label_of
from nimrod_ml.publish.charts import (
    EX_LABEL,
    SPECIES_LABELS,
    T_AP_LABEL,
    Chart,
    Mark,
    Panel,
    Series,
    from_curve,
    median_mark,
    smooth_line,
)
from nimrod_ml.results.latent import Latent
from nimrod_ml.results.record import Results
from nimrod_ml.source.moving import SOURCES, SourceFit
from nimrod_ml.transition.confusion import ESTIMATOR_NAME, Scan

MINIMUM = ESTIMATOR_NAME.capitalize()


def _scanned(results: Results) -> list[str]:
    """The axes of the confusion scans, temperature first as in the paper."""
    return [name for name in ("t_ap", results.axis) if name in results.confusion]


def caloric_panel(caloric: CaloricCurve) -> Panel:
    series = [
        from_curve("Deuterons, laboratory frame", caloric.points),
        from_curve("Deuterons, source frame", caloric.source_frame),
    ]
    if fit := caloric.fit:
        series.append(smooth_line(f"Polynomial of order {fit.order}", *caloric.fitted_range, fit))
    return Panel(EX_LABEL, T_AP_LABEL, series)


def caloric_curve(results: Results) -> Chart | None:
    """The paper's Figure 2."""
    caloric, events = results.caloric, results.event_temperatures
    if caloric is None or events is None or len(caloric.ex_per_a) < MIN_BINS:
        return None
    panel = caloric_panel(caloric)
    if caloric.fit:
        drawn = Series(
            r"$T_\mathrm{ap}$ of a sample of events", events.ex_per_a, events.t_ap, style="dots"
        )
        panel.series.append(drawn)
        for name in _scanned(results):
            if (minimum := results.confusion[name].minimum).valid:
                panel.marks.append(Mark(MINIMUM, minimum.value, "y" if name == "t_ap" else "x"))
    caption = (
        "The caloric curve from the deuterons' quadrupole fluctuations (the paper's Figure 2). The "
        "source's own transverse motion adds to the laboratory value."
    )
    return Chart(caption, [panel])


def reconstruction(results: Results) -> Chart | None:
    """The paper's Figure 3."""
    if results.latent is None:
        return None
    panels = []
    for own in results.latent.reconstructions:
        z = np.arange(1, len(own.measured) + 1)
        series = [
            Series("Test events", z, own.measured / z, own.error / z, "steps"),
            Series("Autoencoder", z, own.rebuilt / z),
        ]
        title = f"{label_of(results.axis)}: {own.low:.1f}–{own.high:.1f}"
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


def trend_panels(
    latent: Latent, quantity: str, y_label: str, scans: dict[str, Scan]
) -> list[Panel]:
    """The 'latent' value or the 'loss' against each axis, with the minimum of any of `scans`."""
    panels = []
    for name, trend in reversed(latent.trends.items()):
        y, error = getattr(trend, quantity), getattr(trend, f"{quantity}_spread")
        series = Series("Mean and standard deviation", trend.x, y, error, x_error=trend.x_spread)
        minima = [scans[name].minimum] if name in scans else []
        marks = [Mark(MINIMUM, minimum.value) for minimum in minima if minimum.valid]
        panels.append(Panel(label_of(name), y_label, [series], marks))
    return panels


def latent_variable(results: Results) -> Chart | None:
    """The paper's Figure 5."""
    if results.latent is None:
        return None
    caption = (
        "The latent variable in bins with equal numbers of test events (the paper's Figure 5)."
    )
    return Chart(
        caption, trend_panels(results.latent, "latent", "Latent variable", results.confusion)
    )


def reconstruction_loss(results: Results) -> Chart | None:
    """The paper's Figure 8."""
    if results.latent is None:
        return None
    caption = "The loss Σ|Z·M − Z·M′| of single test events (the paper's Figure 8)."
    y_label = "Reconstruction loss (units of charge)"
    return Chart(caption, trend_panels(results.latent, "loss", y_label, {}))


def ideal_series(scan: Scan) -> Series:
    label = "Ideal classifier" if scan.optimal_is_exact else "Ideal classifier (approximate)"
    return Series(label, scan.thresholds, scan.optimal, style="line")


def baseline_series(scan: Scan) -> Series:
    return Series("Baseline, max($p$, 1 − $p$)", scan.thresholds, scan.baseline, style="line")


def scan_panel(scan: Scan, x_label: str, with_minimum: bool = True, unit: str = " MeV") -> Panel:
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
    marks = [median_mark(scan.median)]
    if vertex.valid and with_minimum:
        low, high = vertex.points[[0, -1]]
        parabola = np.polynomial.Polynomial([0, 0, vertex.curvature])
        series.append(
            smooth_line("Parabola", low, high, lambda t: vertex.height + parabola(t - vertex.value))
        )
        marks.append(Mark(MINIMUM, vertex.value))
    title = f"Minimum: {vertex}{unit}" if vertex.valid else "No valid minimum"
    limits = (0.48, 1.02)
    return Panel(
        x_label, "Test accuracy", series, marks, title if with_minimum else "", y_limits=limits
    )


def confusion(results: Results) -> Chart | None:
    """The paper's Figure 7."""
    if not results.confusion:
        return None
    panels = [
        scan_panel(
            results.confusion[name],
            f"Proposed threshold in {label_of(name)}",
            unit=" MeV" if label_of(name).endswith("(MeV)") else "",
        )
        for name in _scanned(results)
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
        name, where = f"source_fits_{reaction}", results.config.reactions[reaction].name
        if classes:
            name, where = f"{name}_class_{index}", f"{where}, multiplicity class {index}"
        caption = f"Three-source fits for {where}, summed over the detector's angles."
        charts[name] = Chart(caption, [fit_panel(fit) for fit in fits], columns=3)
    return charts


def fit_panel(fit: SourceFit) -> Panel:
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
