"""The account of every input across the tasks of a stage, and the checks on it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.engine.pieces import Part
from nimrod_ml.engine.plan import Plan
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.io import plausibility
from nimrod_ml.io.repeats import check_repeats, joined_marks, marks_for_each
from nimrod_ml.io.tally import Tally, remarks
from nimrod_ml.source.selectors import selector_for
from nimrod_ml.source.table import EventTable

_ENOUGH_FOR_NEUTRONS = 1000  # events


def with_fates(tally: Tally, table: EventTable) -> Tally:
    """The tally of a chunk's reading, with what then became of its events."""
    sums = tally.sums
    if "ex_calorimetry" in table.columns:
        given, total = table["ex_per_a"], table["ex_calorimetry"] * table["a_source"]
        sums = sums | {"ex_given": float(given.sum()), "ex_total": float(np.nansum(total))}
    return replace(tally, counts=table.counts, sums=sums)


class Ledger:
    """Tallies by input. A file that fails anywhere is lost whole, however it was split."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self.lost = {index: item.lost for index, item in enumerate(plan.inputs) if item.lost}
        self._marks: dict[int, Array] = {}
        self._repeats: list[str] = []

    def add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self.tallies[part.file].add(part.tally)
            wanted = marks_for_each(len(self._plan.inputs))
            self._marks[part.file] = joined_marks(self._marks.get(part.file), part.marks, wanted)
            if part.lost:
                self.lost.setdefault(part.file, part.lost)

    def total(self, reaction: int | None = None) -> Tally:
        """Of the inputs that are not lost."""
        total = Tally()
        for file in self._files_of(reaction):
            total.add(self.tallies[file])
        return total

    def check(self, unphysical_share: float = plausibility.MAX_UNPHYSICAL_SHARE) -> None:
        """Refuse, or with `skip_bad_files` lose, the files that spoil the sample."""
        plan, config = self._plan, self._plan.config
        if self.lost and not plan.skip_bad_files:
            raise InputError(next(iter(self.lost.values())))
        total = self.total()
        if plausibility.too_many_unphysical(total, unphysical_share):
            kept = [file for file in self.tallies if file not in self.lost]
            for file in sorted(kept, key=lambda file: -self.tallies[file]["unphysical"]):
                own, item = self.tallies[file], plan.inputs[file]
                if plausibility.too_many_unphysical(own, unphysical_share):
                    reaction = config.reactions[item.reaction]
                    error = plausibility.unphysical_error(str(item.location), reaction, own, total)
                    if not plan.skip_bad_files:
                        raise error
                    self.lost[file] = str(error)
        self._require_neutrons()
        if len(self.lost) == len(plan.inputs):
            raise InputError(f"Every input is bad. The first: {self.lost[0]}")
        needs_beam = selector_for(config, 0).seeks_projectile
        for index, reaction in enumerate(config.reactions):
            label = str(next(item.location for item in plan.inputs if item.reaction == index))
            plausibility.check_sample(label, reaction, self.total(index), needs_beam)
            own_marks = {file: self._marks[file] for file in self._files_of(index)}
            locations = {file: plan.inputs[file].location for file in own_marks}
            self._repeats += check_repeats(own_marks, locations, reaction)

    def _files_of(self, reaction: int | None) -> list[int]:
        """Those that have been read, and are not lost."""
        inputs = self._plan.inputs
        return [
            file
            for file in self._marks
            if file not in self.lost and reaction in (None, inputs[file].reaction)
        ]

    @property
    def warnings(self) -> list[str]:
        """What reading and `check` have noticed."""
        return [*remarks(self.total()), *self._repeats]

    def _require_neutrons(self) -> None:
        """Without its neutrons, an event that is said to have them would read far too cold."""
        plan = self._plan
        totals = [self.total(reaction) for reaction in range(len(plan.config.reactions))]
        for file, tally in self.tallies.items():
            item = plan.inputs[file]
            # A few events can lack them by chance, if others of the reaction have some.
            judged = tally if tally["read"] >= _ENOUGH_FOR_NEUTRONS else totals[item.reaction]
            if file not in self.lost and judged.extremes.get("has_neutrons") == 0:
                raise ConfigError(
                    f"{item.location} holds no neutrons (Z = 0, A = 1), so source.neutrons = "
                    f'"{plan.config.source.neutrons}" cannot be right. Use "balance".'
                )
