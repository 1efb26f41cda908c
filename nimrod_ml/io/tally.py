"""What reading found, in a form that merges across tasks in any split."""

from collections import Counter
from dataclasses import dataclass, field

_MOST_NOTES = 5


@dataclass
class Tally:
    """Counts and sums add, extremes take the maximum, and the first example stays."""

    counts: dict[str, int] = field(default_factory=dict)
    """Of events."""
    extremes: dict[str, float] = field(default_factory=dict)
    example: str = ""
    """The first unphysical event."""
    sums: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the user should know of a file."""

    def add(self, other: Tally) -> None:
        """Take in the tally of later entries."""
        counts = Counter(self.counts)
        counts.update(other.counts)
        self.counts = dict(counts)
        for name, extreme in other.extremes.items():
            self.extremes[name] = max(self.extremes.get(name, extreme), extreme)
        for name, term in other.sums.items():
            self.sums[name] = self.sums.get(name, 0) + term
        self.example = self.example or other.example
        self.notes += other.notes

    def __getitem__(self, name: str) -> int:
        return self.counts.get(name, 0)


def remarks(tally: Tally) -> list[str]:
    """What the user should know of the files behind a tally."""
    notes = list(tally.notes[:_MOST_NOTES])
    if len(tally.notes) > _MOST_NOTES:
        notes.append(f"There are {len(tally.notes) - _MOST_NOTES:,} more notes of these kinds.")
    if dropped := int(tally.sums.get("not_nuclei", 0)):
        notes.append(
            f"Particles dropped because their PDG code is not that of a nucleon or an ordinary "
            f"nucleus: {dropped:,}. Their events were kept."
        )
    return notes
