"""The account of every input across the tasks of a stage, and the checks on it."""

from collections import defaultdict
from collections.abc import Iterable

from nimrod_ml.engine.pieces import Part
from nimrod_ml.engine.plan import Plan
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.io import plausibility
from nimrod_ml.io.tally import Tally
from nimrod_ml.source.selectors import selector_for

_ENOUGH_FOR_NEUTRONS = 1000  # events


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
        self._require_neutrons()
        if len(self.lost) == len(plan.inputs):
            raise InputError(f"Every input is bad. The first: {self.lost[0]}")
        needs_beam = selector_for(config, 0).seeks_projectile
        for index, reaction in enumerate(config.reactions):
            label = str(next(item.location for item in plan.inputs if item.reaction == index))
            plausibility.check_units(label, reaction, self.total(index), needs_beam)

    def _require_neutrons(self) -> None:
        """Without its neutrons, an event that is said to have them would read far too cold."""
        plan = self._plan
        for file, tally in self.tallies.items():
            item = plan.inputs[file]
            # A few events can lack them by chance, if others of the reaction have some.
            judged = tally if tally["read"] >= _ENOUGH_FOR_NEUTRONS else self.total(item.reaction)
            if file not in self.lost and judged.extremes.get("has_neutrons") == 0:
                raise ConfigError(
                    f"{item.location} holds no neutrons (Z = 0, A = 1), so source.neutrons = "
                    f'"{plan.config.source.neutrons}" cannot be right. Use "balance".'
                )
