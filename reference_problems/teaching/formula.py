"""Reads a cvxpy formula that a student has typed.

A lesson that is served to a room runs on the teacher's machine, so the text is never run as Python.
"""

import ast
import operator
from typing import Any

import cvxpy as cp

MAX_LENGTH = 200
ATOMS = ("abs", "huber", "max", "maximum", "min", "minimum", "neg", "norm", "norm1", "norm2", "norm_inf", "pos", "square", "sum", "sum_squares")  # fmt: skip
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
}


def read(text: str, b: cp.Expression) -> Any:
    """The cvxpy expression or inequality that `text` makes of the coefficients b."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula may have at most {MAX_LENGTH} characters")

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name("b"):
                return b
            case ast.Subscript(ast.Name("b"), ast.Constant(int(index))):
                return b[index]
            case ast.Constant(int(constant) | float(constant)):
                return float(constant)  # a power of integers could take for ever
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(ast.Attribute(ast.Name("cp"), atom), arguments, []) if atom in ATOMS:
                return getattr(cp, atom)(*map(value, arguments))
        raise ValueError(
            f"cannot read {ast.unparse(node)}. Use b, b[0], b[1], numbers, + - * / ** <= >= and "
            + ", ".join(f"cp.{atom}" for atom in ATOMS)
        )

    return value(ast.parse(text.strip(), "formula", mode="eval").body)
