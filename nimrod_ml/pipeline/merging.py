"""From the pieces of the second pass to ``events.root``."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from pydantic import TypeAdapter

from nimrod_ml.core.files import sweep, without_secrets, write_file
from nimrod_ml.core.nuclides import parse_nuclide
from nimrod_ml.core.records import Array
from nimrod_ml.errors import TooFewEventsError
from nimrod_ml.pipeline.ledger import Ledger
from nimrod_ml.pipeline.pieces import Part, read_blocks, read_summary
from nimrod_ml.pipeline.plan import Plan, Task, Workspace
from nimrod_ml.pipeline.rows import SampleTerms, finished, for_writing
from nimrod_ml.pipeline.source_fits import load_fits
from nimrod_ml.results.reduction import CutFlow, InputRecord, Reduction
from nimrod_ml.source.calorimetry import source_nuclide, unseen_particles
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.trees.writing import TreeWriter, new_root_file

log = logging.getLogger(__name__)
_BASKET_FRAGMENTS = 400_000


def merge_events(plan: Plan, workspace: Workspace, finished_tasks: Iterable[Task]) -> Reduction:
    """Write ``events.root``. `finished_tasks` gives the plan's tasks in order, each once done."""
    stored, ledger = load_fits(plan, workspace), Ledger(plan)

    def recorded() -> Iterator[tuple[Task, Part]]:
        for task in finished_tasks:
            parts = read_summary(workspace, task, stored.digest).parts
            ledger.add(parts)
            yield from ((task, part) for part in parts)
        ledger.check()

    parts: Iterable[tuple[Task, Part]] = recorded()
    # Writing overlaps the tasks, unless a later one can change what is written for an earlier.
    if plan.skip_bad_files or not stored.fits:
        parts = list(parts)
    sample = _sample_terms(plan, stored.fits, ledger)

    def blocks() -> Iterator[dict[str, Array]]:
        for task, part in parts:
            if part.file not in ledger.lost:
                reaction = plan.inputs[part.file].reaction
                for rows in read_blocks(workspace, task, part):
                    yield finished(rows, part.file, reaction, plan.config, sample)

    with new_root_file(workspace.out / "events.root") as file:
        tree = TreeWriter(file, "events")
        for basket in _baskets(blocks()):
            tree.extend(*for_writing(basket))
        reduction = _record(plan, ledger, stored.fits, sample)
        if reduction.events.selected == 0:
            raise TooFewEventsError(
                f"No event has a source of charge {plan.config.source.charge}. Check source.charge,"
                f" source.method and the units. The cut flow:\n{reduction.events}"
            )
        file["reduction"] = TypeAdapter(Reduction).dump_json(reduction).decode()
        for marker in workspace.folder.glob("merged-*"):
            marker.unlink(missing_ok=True)
    _list_lost(plan, workspace, ledger)
    _tidy(plan, workspace)
    return reduction


def _baskets(blocks: Iterable[dict[str, Array]]) -> Iterator[list[dict[str, Array]]]:
    basket, fragments = [], 0
    for block in blocks:
        basket.append(block)
        fragments += len(block["Z"])
        if fragments >= _BASKET_FRAGMENTS:
            yield basket
            basket, fragments = [], 0
    if basket:
        yield basket


def _sample_terms(plan: Plan, fits: list[SourceFit], ledger: Ledger) -> SampleTerms:
    config, source = plan.config, plan.config.source
    temperature, energy, mass = np.zeros(
        (3, len(config.reactions), len(source.multiplicity_classes) + 1)
    )
    if not fits:
        sums = ledger.total().sums
        kind = "proton" if sums.get("protons") else "fragment"
        mean = float(sums[f"{kind}_energy"] / sums[f"{kind}s"]) if sums.get(f"{kind}s") else 0.0
        temperature[:] = max(0.0, 2 / 3 * (mean - source.proton_barrier))
    for cell in {(fit.reaction, fit.multiplicity_class) for fit in fits}:
        own = [fit for fit in fits if (fit.reaction, fit.multiplicity_class) == cell]
        temperature[cell] = own[0].sources["quasi_projectile"].temperature
        if source.unseen:
            projectile = parse_nuclide(config.reactions[cell[0]].projectile)
            energy[cell], mass[cell] = unseen_particles(
                own, source_nuclide(projectile, source.charge)
            )
    return SampleTerms(temperature, energy, mass)


def _record(plan: Plan, ledger: Ledger, fits: list[SourceFit], sample: SampleTerms) -> Reduction:
    inputs = [
        InputRecord(
            file=without_secrets(str(item.location)),
            reaction=item.reaction,
            digest=item.digest,
            read=0 if index in ledger.lost else ledger.tallies[index]["read"],
            selected=0 if index in ledger.lost else ledger.tallies[index]["selected"],
            skipped=without_secrets(ledger.lost.get(index, "")) or None,
        )
        for index, item in enumerate(plan.inputs)
    ]
    total = ledger.total()
    if total["unphysical"]:
        log.warning(
            "Dropped %d unphysical events; the first: %s.", total["unphysical"], total.example
        )
    return Reduction(
        key=plan.key,
        config=plan.config.shareable(),
        inputs=inputs,
        events=CutFlow(**total.counts),
        fits=fits,
        neutron_temperature=sample.temperature,
    )


def _list_lost(plan: Plan, workspace: Workspace, ledger: Ledger) -> None:
    listing = workspace.out / "bad_files.txt"
    if not ledger.lost:
        with suppress(FileNotFoundError):
            if listing.read_text().startswith("# Skipped"):
                listing.unlink()
        return
    lines = [
        '# Skipped inputs. Once they are mended, run again, or use files = ["@bad_files.txt"].'
    ]
    for file, reason in sorted(ledger.lost.items()):
        log.warning("Skipped: %s", reason)
        lines += [f"# {' '.join(reason.split())}", str(plan.inputs[file].location)]
    write_file(listing, "\n".join(lines) + "\n")


def _tidy(plan: Plan, workspace: Workspace) -> None:
    """Mark the merge, and remove what earlier plans and killed tasks left behind."""
    write_file(workspace.merged_path(plan), "")
    keys = {task.key for tasks in plan.tasks.values() for task in tasks} | {f"fits-{plan.fit_key}"}
    for path in (*workspace.pieces.glob("*"), *workspace.folder.glob("fits-*.json")):
        if path.name.lstrip(".").partition(".")[0] not in keys:
            path.unlink(missing_ok=True)
    for folder in (workspace.out, workspace.folder, workspace.pieces):
        sweep(folder)
