"""The account of every input across the tasks of a stage, and the checks on it."""

from collections import defaultdict
from collections.abc import Iterable

from nimrod_ml.engine.pieces import Part
from nimrod_ml.engine.plan import Plan
from nimrod_ml.errors import InputError
from nimrod_ml.io import plausibility
from nimrod_ml.io.tally import Tally
from nimrod_ml.source.selectors import selector_for


class Ledger:
    """Tallies by input. A file that fails anywhere is lost whole, however it was split."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self.lost = {index: item.lost for index, item in enumerate(plan.inputs) if item.lost}

    def add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self.tallies[part.file].add(part.tally)
            if part.lost:
                self.lost.setdefault(part.file, part.lost)

    def total(self, reaction: int | None = None) -> Tally:
        """Of the inputs that are not lost."""
        total = Tally()
        for file, tally in self.tallies.items():
            if file not in self.lost and reaction in (None, self._plan.inputs[file].reaction):
                total.add(tally)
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
        if len(self.lost) == len(plan.inputs):
            raise InputError(f"Every input is bad. The first: {self.lost[0]}")
        needs_beam = selector_for(config, 0).seeks_projectile
        for index, reaction in enumerate(config.reactions):
            label = str(next(item.location for item in plan.inputs if item.reaction == index))
            plausibility.check_units(label, reaction, self.total(index), needs_beam)
