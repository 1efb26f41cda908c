"""Carrying out one task. Threads, dask workers and batch jobs all come through here."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.files import write_file
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.pipeline.access import Access, retried
from nimrod_ml.pipeline.pieces import Part, PieceWriter, writing_piece
from nimrod_ml.pipeline.plan import Plan, Segment, Task, Workspace
from nimrod_ml.pipeline.rows import RowMaker
from nimrod_ml.pipeline.source_fits import load_fits
from nimrod_ml.simulation.detector import detect
from nimrod_ml.source.spectra import light_spectra
from nimrod_ml.trees.events import Events, EventSource


class Worker:
    """Runs tasks of one plan, and keeps what they can share."""

    def __init__(self, plan: Plan, workspace: Workspace, arrays: Mapping[int, Any]) -> None:
        self._plan, self._workspace, self._config = plan, workspace, plan.config
        self._access = Access(plan.config, plan.inputs, arrays)
        keep_neutrons = plan.config.source.neutrons == "measured"
        self._sources = [
            EventSource(reaction, plan.config.folder, keep_neutrons)
            for reaction in plan.config.reactions
        ]
        # Freeing one large block tells glibc to keep, not unmap, the buffers of every later chunk.
        np.empty(30 * 2**20, np.uint8)
        self._row_makers: dict[tuple[int, str], RowMaker] = {}

    def run(self, task: Task) -> None:
        """Write the task's piece, or else a note of why it failed."""
        workspace = self._workspace
        try:
            fits_digest = load_fits(self._plan, workspace).digest if task.stage == "reduce" else ""
            with writing_piece(workspace, task, fits_digest) as writer:
                for segment in task.segments:
                    writer.finish(self._part(task, segment, writer, fits_digest))
        except Exception as error:
            with suppress(OSError):  # the disk may be what failed
                write_file(workspace.failure_path(task), str(error) or repr(error))
            raise
        workspace.failure_path(task).unlink(missing_ok=True)

    def _part(self, task: Task, segment: Segment, writer: PieceWriter, fits_digest: str) -> Part:
        def attempt() -> Part:
            writer.rewind()
            part = Part(segment.file)
            make = self._spectra if task.stage == "spectra" else partial(self._rows, fits_digest)
            part.blocks = [writer.append(arrays) for arrays in make(segment, part)]
            return part

        try:
            return retried(self._plan.inputs[segment.file], attempt)
        except InputError as error:
            if not self._plan.skip_bad_files:
                raise
            writer.rewind()
            return Part(segment.file, lost=str(error))

    def _events(self, segment: Segment, part: Part) -> Iterator[Events]:
        config, item = self._config, self._plan.inputs[segment.file]
        if self._access.has_changed(segment.file):
            raise ConfigError(f"{item.location} has changed, so the plan is stale. Plan again.")
        with self._access.open(segment.file) as reader:
            for events in self._sources[item.reaction].read(reader, segment.start, segment.stop):
                if config.reactions[item.reaction].filter and config.detector:
                    event_keys = keys(config.seed, Purpose.DETECTION, segment.file, events.entry)
                    seen = detect(events.particles, config.detector, event_keys)
                    yield replace(events, particles=seen)
                else:
                    yield events
                part.tally.add(events.tally)

    def _spectra(self, segment: Segment, part: Part) -> Iterator[dict[str, Array]]:
        beam = self._config.reactions[self._plan.inputs[segment.file].reaction].beam
        assert beam is not None  # the config demands one for this method
        for events in self._events(segment, part):
            weight = np.where(events.usable, events.values.get("weight", 1.0), 0.0).astype(float)
            yield light_spectra(events.particles, events.usable, weight, beam, self._config.source)

    def _rows(self, fits_digest: str, segment: Segment, part: Part) -> Iterator[dict[str, Array]]:
        reaction = self._plan.inputs[segment.file].reaction
        if (reaction, fits_digest) not in self._row_makers:
            fits = load_fits(self._plan, self._workspace).fits
            self._row_makers[reaction, fits_digest] = RowMaker(self._config, reaction, fits)
        for events in self._events(segment, part):
            rows = self._row_makers[reaction, fits_digest].rows(events, segment.file)
            if len(rows["entry"]):
                yield rows
