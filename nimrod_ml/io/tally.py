"""What reading found, in a form that merges across tasks in any split."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    """Counts add, extremes take the maximum, and the first example stays."""

    counts: dict[str, int] = field(default_factory=dict)
    extremes: dict[str, float] = field(default_factory=dict)
    example: str = ""
    """The first unphysical event."""

    def add(self, other: "Tally") -> None:
        """Take in the tally of later entries."""
        counts = Counter(self.counts)
        counts.update(other.counts)
        self.counts = dict(counts)
        for name, extreme in other.extremes.items():
            self.extremes[name] = max(self.extremes.get(name, extreme), extreme)
        self.example = self.example or other.example

    def __getitem__(self, name: str) -> int:
        return self.counts.get(name, 0)
