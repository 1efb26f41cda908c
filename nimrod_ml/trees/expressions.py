"""Cuts such as ``IDCode == 0 && Z > 0``. They are parsed and walked, never run as Python."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from nimrod_ml.errors import ConfigError

_MAX_LENGTH = 1000
_TOKEN = re.compile(
    r"(?P<number>0[xX][0-9a-fA-F]+|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)"
    r"|(?P<name>[A-Za-z_]\w*(\.[A-Za-z_]\w*|\[\d*\])*)|&&|\|\||!(?!=)"
)
# "!" binds as tightly as in C, and so does Python's "~".
_SPELLINGS = {"&&": "and", "||": "or", "!": "~", "true": "1", "false": "0"}
_WORDS = {"and", "or", "not", "abs", "sqrt"}


def _on_integers(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: operation(np.int64(left), np.int64(right))


_OPERATIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Mod: np.fmod, ast.Pow: np.float_power, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.BitAnd: _on_integers(np.bitwise_and), ast.BitOr: _on_integers(np.bitwise_or),
    ast.RShift: _on_integers(np.right_shift), ast.LShift: _on_integers(np.left_shift),
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal,
    ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.And: np.logical_and,
    ast.Or: np.logical_or, ast.Not: np.logical_not, ast.Invert: np.logical_not,
    "abs": np.abs, "sqrt": np.sqrt,
}  # fmt: skip


def _widened(values: Any) -> Any:
    """Eight-bit branches would wrap in arithmetic, and booleans would not add."""
    values = np.asarray(values)
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)


class Expression:
    """A checked expression, and the branches that it names."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        try:
            if len(text) > _MAX_LENGTH or re.search(r"[#~]", text):
                raise ValueError(text)
            python = _TOKEN.sub(self._respell, " ".join(text.split())).strip()
            self._tree = ast.parse(python, mode="eval").body
            self.evaluate(dict.fromkeys(self.names, 1))
        except (SyntaxError, ValueError, KeyError, OverflowError, RecursionError) as error:
            raise ConfigError(
                f"Cannot understand the expression '{text[:200]}'. It may hold branch names, "
                "numbers, arithmetic, comparisons (== for equal), &&, ||, !, abs() and sqrt()."
            ) from error

    def _respell(self, token: re.Match[str]) -> str:
        word = _SPELLINGS.get(token[0].lower(), token[0].lower())
        if token["name"] and word not in _WORDS and not word.isdigit():
            self.names.append(token[0])
            word = f"_{len(self.names) - 1}"
        return f" {word} "

    def evaluate(self, branches: Mapping[str, Any]) -> Any:
        """The value for each element of the arrays in `branches`."""
        with np.errstate(all="ignore"):  # junk in slots that a cut rejects is no news
            return self._value(self._tree, branches)

    def _value(self, node: ast.expr, branches: Mapping[str, Any]) -> Any:
        def apply(operation: Any, *operands: ast.expr) -> Any:
            values = (_widened(self._value(operand, branches)) for operand in operands)
            return _OPERATIONS[operation](*values)

        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=placeholder) if placeholder.startswith("_"):
                return branches[self.names[int(placeholder[1:])]]
            case ast.UnaryOp(op=operator, operand=operand):
                return apply(type(operator), operand)
            case ast.BinOp(op=operator, left=left, right=right):
                return apply(type(operator), left, right)
            case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]):
                return apply(function, argument)
            case ast.BoolOp(op=operator, values=operands):
                values = (self._value(operand, branches) for operand in operands)
                return reduce(_OPERATIONS[type(operator)], values)
            case ast.Compare(left=left, ops=operators, comparators=others):
                steps = zip(operators, pairwise([left, *others]), strict=True)
                return reduce(np.logical_and, (apply(type(op), *pair) for op, pair in steps))
        raise ValueError(ast.dump(node))
