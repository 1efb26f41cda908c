"""Between the two passes: merge the spectra, and fit them once."""

from dataclasses import dataclass
from functools import cache

from pydantic import TypeAdapter

from nimrod_ml.core.files import write_file
from nimrod_ml.core.progress import stage
from nimrod_ml.errors import ConfigError, TooFewEventsError
from nimrod_ml.pipeline.ledger import Ledger
from nimrod_ml.pipeline.pieces import read_blocks, read_summary
from nimrod_ml.pipeline.plan import Plan, Workspace, key_of
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.source.fitting import fit_sources
from nimrod_ml.source.spectra import added_spectra

# The fit's sample is too small to judge a rate of 0.1%; it catches only what is plainly wrong.
_PLAINLY_UNPHYSICAL = 0.2


@dataclass(frozen=True)
class StoredFits:
    fits: list[SourceFit]
    digest: str
    format_version: int = 1


@cache
def _adapter() -> TypeAdapter[StoredFits]:
    return TypeAdapter(StoredFits)


def load_fits(plan: Plan, workspace: Workspace) -> StoredFits:
    """The plan's fits; none, for a method that has no first pass."""
    if plan.config.source.method != "three-source":
        return StoredFits([], "")
    if not workspace.fits_path(plan).exists():
        raise ConfigError("The sources are not fitted yet. Run: nimrod-ml batch merge DIR --fits")
    return _adapter().validate_json(workspace.fits_path(plan).read_bytes())


def fit_spectra(plan: Plan, workspace: Workspace) -> None:
    """Add the finished first pass in the plan's order, and store its fits."""
    config, ledger = plan.config, Ledger(plan)
    if config.source.method != "three-source" or workspace.fits_path(plan).exists():
        return
    parts = [(t, p) for t in plan.tasks["spectra"] for p in read_summary(workspace, t, "").parts]
    ledger.add(part for _, part in parts)
    ledger.check(_PLAINLY_UNPHYSICAL)
    advance = stage("Fitting the three sources", len(config.reactions))
    fits = []
    for index, reaction in enumerate(config.reactions):
        blocks = (
            block
            for task, part in parts
            if plan.inputs[part.file].reaction == index and part.file not in ledger.lost
            for block in read_blocks(workspace, task, part)
        )
        counts, events = added_spectra(blocks, config.source)
        if not events.any() or reaction.beam is None:
            raise TooFewEventsError(f"Reaction {index} ({reaction.name}) has no events to fit.")
        with_neutrons = config.source.neutrons == "measured"
        fits += fit_sources(counts, events, index, reaction.beam, config.detector, with_neutrons)
        advance()
    digest = key_of([[vars(source) for source in fit.sources.values()] for fit in fits])
    write_file(workspace.fits_path(plan), _adapter().dump_json(StoredFits(fits, digest)))
