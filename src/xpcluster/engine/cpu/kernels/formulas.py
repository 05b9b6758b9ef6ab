"""The formulas' functions, for kernels. Each takes the formula first; its type decides what is compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

from xpcluster.distances.formulas import Euclidean, Squares, rebound
from xpcluster.engine.cpu.kernels import maths
from xpcluster.engine.cpu.kernels.jit import helper
from xpcluster.engine.cpu.kernels.subroutines import compile_call, define
from xpcluster.engine.cpu.kernels.vectors import add_lanes, greatest_lane, maximum, sqrt

SQUARES = Squares()


def _by_formula(choose: Callable[..., Callable[..., Any]]) -> Any:
    """Numba calls `choose` with the arguments' types, and compiles the function that it returns."""
    define(choose, lambda *kinds: compile_call(choose(*kinds), kinds, inline=True))
    return choose


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    return helper(rebound(function, m=maths))


@_by_formula
def degree(formula: Any) -> Any:
    value = formula.instance_class.degree
    return lambda formula: value


@_by_formula
def root(formula: Any, total: Any) -> Any:
    """The norm whose terms add up to `total`."""
    return (lambda formula, total: sqrt(total)) if formula.instance_class.degree == 2 else lambda formula, total: total


@_by_formula
def norm_at(formula: Any, distance: Any) -> Any:
    """The norm of x − c at this distance. Apart from the Euclidean root, a norm's `finish` is a constant factor."""
    if formula.instance_class is Euclidean:
        return lambda formula, distance: distance
    return lambda formula, distance: root(formula, distance / finish(formula, 1.0))


@_by_formula
def combine(formula: Any, total: Any, more: Any) -> Any:
    if formula.instance_class.takes_greatest:
        return lambda formula, total, more: maximum(total, more)
    return lambda formula, total, more: total + more


@_by_formula
def fold(formula: Any, totals: Any) -> Any:
    over_lanes = greatest_lane if formula.instance_class.takes_greatest else add_lanes
    return lambda formula, totals: over_lanes(totals)


@_by_formula
def add_term(formula: Any, total: Any, x: Any, c: Any) -> Any:
    term = _compiled(formula.instance_class.term)
    return lambda formula, total, x, c: combine(formula, total, term(x, c, formula.p))


@_by_formula
def finish(formula: Any, total: Any) -> Any:
    function = _compiled(formula.instance_class.finish)
    return lambda formula, total: function(total, formula.p)


@_by_formula
def slope(formula: Any, x: Any, c: Any, distance: Any) -> Any:
    function = _compiled(formula.instance_class.slope)
    return lambda formula, x, c, distance: function(x, c, distance, formula.p)


@_by_formula
def join(joining: Any, first: Any, second: Any, share: Any) -> Any:
    function = _compiled(joining.instance_class.join)
    return lambda joining, first, second, share: function(first, second, share, joining.p)
