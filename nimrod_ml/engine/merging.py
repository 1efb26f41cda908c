"""From the pieces of the second pass to ``events.root``."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydantic import TypeAdapter

from nimrod_ml.core.events import joined_columns
from nimrod_ml.core.files import sweep, without_secrets, write_file
from nimrod_ml.core.particles import offsets_of
from nimrod_ml.core.records import Array
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.engine.first_pass import load_calibrations
from nimrod_ml.engine.ledger import Ledger
from nimrod_ml.engine.pieces import Part, read_blocks, read_summary
from nimrod_ml.engine.plan import Plan, Task, Workspace
from nimrod_ml.errors import InputError, TooFewEventsError
from nimrod_ml.io.output_folder import FROM_THE_EVENTS, OutputFolder
from nimrod_ml.io.seal import seal
from nimrod_ml.io.writing import TreeWriter, new_root_file
from nimrod_ml.source.record import Calibration, CutFlow, InputRecord, Reduction
from nimrod_ml.source.table import FRAGMENT_BRANCHES

log = logging.getLogger(__name__)
_BASKET_FRAGMENTS = 400_000


class NothingSelectedError(TooFewEventsError):
    """No event passed. `reduction` holds the cut flow and fits that show why."""

    def __init__(self, reduction: Reduction) -> None:
        message = (
            f"No event has a source of charge {reduction.config.source.charge_label} and passes "
            "the cuts. Check source.charge, source.method and the units; `nimrod-ml check` draws "
            f"the events. The cut flow:\n{reduction.events}"
        )
        if reduction.events.read == 0:
            message = (
                f"No event was read: the inputs, such as {reduction.inputs[0].file}, are empty."
            )
        super().__init__(message)
        self.reduction = reduction


def merge_events(
    plan: Plan, folder: OutputFolder, workspace: Workspace, finished_tasks: Iterable[Task]
) -> Reduction:
    """Write ``events.root``. `finished_tasks` gives the plan's tasks in order, each once done."""
    stored, ledger = load_calibrations(plan, workspace), Ledger(plan)
    first_rows: dict[str, int] = {}

    def recorded() -> Iterator[tuple[Task, list[Part]]]:
        for task in finished_tasks:
            parts = read_summary(workspace, task, stored.digest).parts
            ledger.add(parts)
            yield task, parts
        ledger.check()

    def blocks(pieces: Iterable[tuple[Task, list[Part]]]) -> Iterator[dict[str, Array]]:
        rows = 0
        for task, parts in pieces:
            if not any(part.file in ledger.lost for part in parts):
                first_rows[task.key] = rows
            for part, block in read_blocks(workspace, task, parts):
                if part.file not in ledger.lost:
                    rows += len(block["entry"])
                    yield block

    pieces: Iterable[tuple[Task, list[Part]]] = recorded()
    # Writing overlaps the tasks, unless a later one can lose a file that an earlier one has read.
    # Nor can it if a later file may hold fractions in an extra branch that an earlier one did not.
    fractional: set[str] = set()
    if plan.skip_bad_files or plan.config.reactions[0].branches.extra:
        pieces = list(pieces)
        types = (block.types for _, parts in pieces for part in parts for block in part.blocks)
        fractional = {n for own in types for n, kind in own.items() if np.dtype(kind) == float}
    with folder.writing("events.root") as scratch:
        with new_root_file(scratch) as file:
            tree = TreeWriter(file, "events")
            for basket in _baskets(blocks(pieces)):
                _write_basket(tree, basket, fractional)
            reduction = record_of(plan, ledger, stored.calibrations)
            if reduction.events.selected == 0:
                raise NothingSelectedError(reduction)
            file["reduction"] = TypeAdapter(Reduction).dump_json(reduction).decode()
        seal(scratch)
        if not _holds_the_same_events(folder, reduction):
            folder.set_aside(FROM_THE_EVENTS)
        workspace.forget_merge()
    _list_lost(plan, folder, ledger)
    _tidy(plan, workspace, first_rows)
    return reduction


def _holds_the_same_events(folder: OutputFolder, reduction: Reduction) -> bool:
    with suppress(InputError):
        earlier = read_reduction(folder.path)
        return (earlier.key, earlier.inputs) == (reduction.key, reduction.inputs)
    return False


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


def _write_basket(tree: TreeWriter, blocks: list[dict[str, Array]], fractional: set[str]) -> None:
    columns = joined_columns(blocks)
    columns |= {name: columns[name].astype(float) for name in fractional & columns.keys()}
    # Wider integers compress to the same size, and do not wrap in a user's arithmetic.
    columns |= {name: columns[name].astype(np.int16) for name in ("zm", "Z", "A")}
    fragments = {name: columns.pop(name) for name in FRAGMENT_BRANCHES}
    offsets = offsets_of(columns.pop("mult"))
    tree.extend(columns, offsets, fragments)


def record_of(plan: Plan, ledger: Ledger, calibrations: list[Calibration]) -> Reduction:
    """What is stored beside the events."""
    inputs = [
        InputRecord(
            file=str(item.location),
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
    # The record has no list of warnings of its own, and shows those of its calibrations.
    warnings = list(dict.fromkeys([*calibrations[0].warnings, *ledger.warnings]))
    calibrations = [replace(calibrations[0], warnings=warnings), *calibrations[1:]]
    return Reduction(
        key=plan.key,
        config=plan.config.shareable(),
        inputs=inputs,
        events=CutFlow.of(total.counts, plan.config.selection),
        calibrations=calibrations,
    )


def _list_lost(plan: Plan, folder: OutputFolder, ledger: Ledger) -> None:
    if not ledger.lost:
        folder.remove(["bad_files.txt"])
        return
    lines = [
        '# Skipped inputs. Once they are mended, run again, or use files = ["@bad_files.txt"].'
    ]
    for file, reason in sorted(ledger.lost.items()):
        log.warning("Skipped: %s", reason)
        location = plan.inputs[file].location
        lines += [f"# {' '.join(reason.split())}", str(location)]
        if location.name != location.path:
            lines[-2] += " Add the URL's query or password again to read it from this list."
    folder.write("bad_files.txt", "\n".join(lines) + "\n")


def _tidy(plan: Plan, workspace: Workspace, first_rows: dict[str, int]) -> None:
    """Mark the merge. Remove the arrays that it took in, and what earlier plans have left."""
    write_file(workspace.merged_path(plan), json.dumps(first_rows))
    keys = {task.key for tasks in plan.tasks.values() for task in tasks} | {f"fits-{plan.fit_key}"}
    for path in (*workspace.own_files("pieces/"), *workspace.own_files("fits-")):
        if path.stem not in keys or (path.suffix == ".arrays" and path.stem in first_rows):
            path.unlink(missing_ok=True)
    for folder in (workspace.folder, workspace.pieces):
        sweep(folder)
