"""TTrees, with branches, leaves and members spelt as in ``TTree::Draw``."""

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import IO, Any

import numpy as np
import uproot
from uproot.interpretation.numerical import Numerical

from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import (
    FLATTEN_ADVICE,
    Column,
    IndexedReader,
    as_corruption,
    concatenate,
    from_awkward,
    is_ours_or_io,
    split_indices,
)
from nimrod_ml.io.formulas import computed, from_root_formula
from nimrod_ml.io.leaves import interpretation_of
from nimrod_ml.io.plain_branch import PlainBranch, corrupt_entries, is_plain

type Target = tuple[Any, tuple[str, ...]]  # a branch, and the fields to follow inside it
_MEMBERWISE = 0x40  # in the fifth byte of an entry, where a collection's version starts


def _dotted(path: str) -> str:
    """``frags/frags.fZ[20]`` and ``frags/fZ`` both as ``frags.fZ``."""
    name = ""
    for part in re.sub(r"\[[^]]*\]", "", path).split("/"):
        nested = name and not part.startswith(name.partition(".")[0] + ".")
        name = (f"{name}.{part}" if nested else part).rstrip(".")
    return name


class TTreeReader(IndexedReader):
    """Reads basket by basket, and keeps each column's last basket for the next chunk."""

    def __init__(self, tree: Any, label: str, stream: IO[bytes]) -> None:
        self.stream = stream
        self.tree, self.label, self.entries = tree, label, int(tree.num_entries)
        self._aliases: dict[str, str] = tree.aliases
        self._expanding: set[str] = set()
        self._cursors: dict[str, _Cursor] = {}
        self.plain_branches: dict[int, PlainBranch] = {}

    @cached_property
    def _targets(self) -> dict[str, Target]:
        targets: dict[str, Target] = {}
        for path, branch in self.tree.iteritems(recursive=True):
            leaves = branch.member("fLeaves")
            if len(leaves) > 1 and not branch.branches:
                for leaf in leaves:
                    field = leaf.member("fName")
                    targets[f"{_dotted(path)}.{field}"] = branch, (field,)
            elif not branch.branches or branch.num_baskets:
                targets[_dotted(path)] = branch, ()
        return targets

    @cached_property
    def _short_names(self) -> dict[str, set[str]]:
        short = defaultdict(set)
        for name, (branch, fields) in self._targets.items():
            parts = name.split(".")
            aliases = {".".join(parts[i:]) for i in range(1, len(parts))}
            aliases.add(f"{parts[0]}.{parts[-1]}")
            if not fields:
                for leaf in branch.member("fLeaves"):
                    aliases |= {leaf.member("fName"), f"{name}.{leaf.member('fName')}"}
            for alias in aliases:
                short[alias].add(name)
        return short

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._targets, *self._aliases]))

    def _find(self, name: str) -> Target | None:
        name = split_indices(name)[0]
        if name in self._targets:
            return self._targets[name]
        if len(matches := sorted(self._short_names.get(name, ()))) > 1:
            raise InputError(f"{self.label}: '{name}' could be {' or '.join(matches)}. Name one.")
        if matches:
            return self._targets[matches[0]]
        parent, dot, field = name.rpartition(".")
        if dot and (found := self._find(parent)) and not found[0].branches:
            return found[0], (*found[1], field)  # a member of an object stored whole
        return None

    def has(self, name: str) -> bool:
        return self._find(name) is not None or name in self._aliases

    def cluster_starts(self) -> Array:
        branches = [branch for branch, _ in self._targets.values()]
        largest = max(branches, key=lambda branch: branch.member("fZipBytes"), default=None)
        with as_corruption(f"{self.label}: its list of baskets is corrupt"):
            return np.array([0] if largest is None else largest.entry_offsets)

    def column(self, name: str, start: int, stop: int) -> Column:
        if name not in self._cursors:
            if (target := self._find(name)) is None:
                return self._alias(name, start, stop)
            self._cursors[name] = _Cursor(target, name, self)
        return self._cursors[name].read(start, stop)

    def lacking(self, name: str, within: tuple[str, ...] = ()) -> list[str]:
        """The branches that `name` needs, itself or as an alias, and that are not to be found."""
        if self._find(name) or name not in self._aliases or name in within:
            return [] if self.owner(name) else [name]
        expression = from_root_formula(self._aliases[name])
        inner = dict.fromkeys(expression.names if expression else ())
        return [own for part in inner for own in self.lacking(part, (*within, name))]

    def _alias(self, name: str, start: int, stop: int) -> Column:
        if name not in self._aliases:
            raise self.missing(name)
        if name in self._expanding:
            raise InputError(f"{self.label}: the alias '{name}' is defined by itself.")
        self._expanding.add(name)
        try:
            return self.formula(self._aliases[name], f"the alias '{name}'", start, stop)
        finally:
            self._expanding.remove(name)

    def formula(self, text: str, what: str, start: int, stop: int) -> Column:
        """The value of one of ROOT's formulas; `what` names it in a refusal."""
        if self.owner(text.strip()) and re.fullmatch(r"[\w.]+", text.strip()):
            return self.any_column(text.strip(), start, stop)  # large whole numbers stay exact
        if (expression := from_root_formula(text)) is None:
            raise InputError(
                f"{self.label}: {what} is '{text}', which only ROOT can compute. {FLATTEN_ADVICE}"
            )
        return computed(
            expression, lambda name: self.any_column(name, start, stop), stop - start, self.label
        )


class _Cursor:
    """One column's way through the baskets of its branch."""

    def __init__(self, target: Target, name: str, reader: TTreeReader) -> None:
        (branch, fields), label, entries = target, reader.label, reader.entries
        self._branch, self._fields, self._name, self._label = branch, fields, name, label
        if branch.num_entries != entries:
            raise InputError(
                f"{label}: branch '{name}' has {branch.num_entries} entries and the tree has "
                f"{entries}. These unequal lengths mean it was not filled with every event."
            )
        try:
            self._interpretation = interpretation_of(branch)
            if isinstance(self._interpretation, Exception):  # uproot's way to say "unknown"
                raise self._interpretation
            if isinstance(self._interpretation, uproot.AsObjects):
                self._interpretation.awkward_form(branch.file)
        except Exception as error:  # uproot has many ways to say that it cannot
            raise self._unreadable() from error
        self._edges, self._plain = branch.entry_offsets, None
        if is_plain(self._interpretation, fields):
            # The leaves of a list, and the columns of an array, share their baskets.
            own = PlainBranch(branch, self._interpretation, reader.stream, label)
            self._plain = reader.plain_branches.setdefault(id(branch), own)
        self._held: tuple[int, Column] | None = None

    def _unreadable(self) -> InputError:
        kind = self._branch.member("fClassName", none_if_missing=True) or self._branch.title
        return InputError(
            f"{self._label}: '{self._name}' lies in the branch '{self._branch.name}' ({kind}), "
            f"which is not split into members that can be read. {FLATTEN_ADVICE}"
        )

    def read(self, start: int, stop: int) -> Column:
        if self._plain is None:
            return self._read_objects(start, stop)
        column = self._plain.column(self._name, start, stop)
        if self._fields:
            column = Column(column.values[self._fields[0]])
        if "[" not in self._name and column.values.ndim <= 1 + (column.offsets is None):
            return column
        return from_awkward(column.to_awkward(), self._name, self._label)

    def _read_objects(self, start: int, stop: int) -> Column:
        parts = []
        index = bisect_right(self._edges, start) - 1
        while (first := self._edges[index]) < stop:
            if self._held is None or self._held[0] != index:
                self._held = index, self._decode(index)
            column = self._held[1]
            whole = start <= first and first + len(column) <= stop
            parts.append(column if whole else column.between(max(start - first, 0), stop - first))
            index += 1
        return concatenate(parts)

    def _decode(self, index: int) -> Column:
        first, last = self._edges[index : index + 2]
        with as_corruption(corrupt_entries(self._label, self._name, first, last)):
            array = self._objects(index, first, last)
        for field in self._fields:
            if field not in array.fields:
                raise InputError(
                    f"{self._label} has no branch '{self._name}': the members of "
                    f"'{self._branch.name}' are {', '.join(array.fields) or 'none'}."
                )
            array = array[field]
        return from_awkward(array, self._name, self._label)

    def _objects(self, index: int, first: int, last: int) -> Any:
        """If a basket unpacks but its objects make no sense, their layout is the likely cause."""
        content = getattr(self._interpretation, "content", None)
        # uproot would read objects that are stored member by member as if they were whole.
        is_records = isinstance(content, uproot.AsStridedObjects)
        if is_records and (self._branch.basket(index).data[4:5] & _MEMBERWISE).any():
            raise self._unreadable()
        try:
            return self._branch.array(self._interpretation, first, last, array_cache=None)
        except Exception as error:
            if is_ours_or_io(error) or (isinstance(content, Numerical) and not is_records):
                raise
            self._branch.basket(index)  # damage shows here, and is reported as such
            raise self._unreadable() from error
