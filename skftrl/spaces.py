"""Nested search spaces, for scikit-learn's searches and `ProgressiveSearch`."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import qmc
from sklearn.utils import check_random_state

from ._saving import FORMAT, loading
from ._utils.types import Saved, Seed

__all__ = ["Space"]

_SOBOL_BITS = 30
# A list of this many objects already takes gigabytes, and no search could try them all.
_MAX_OBJECTS = 10_000_000


class Space:
    """A set of objects, described by the values that each argument of their factory may take.

    It follows the ``ParameterSpace`` of Arbiter, Deeplearning4j's tuning library.

    Parameters
    ----------
    factory : callable
        Builds an object from keyword arguments: a schedule's class, say, or ``dict`` for a set of
        an estimator's parameters.
    **leaves
        For each argument, one of: a frozen ``scipy.stats`` distribution; a list of choices (or a
        range or an array); another `Space`; or a fixed value. To pass on a list or a distribution
        as it is, make it the only choice: ``init=[norm(0, 0.1)]``.

    Examples
    --------
    >>> from scipy.stats import randint, uniform
    >>> space = Space(dict, l1=uniform(0, 2), init=["zeros", "vi"], l2=1.0)
    >>> space.leaves()
    ['l1', 'init']
    >>> space.value([0.25, 0.9])
    {'l1': 0.5, 'init': 'vi', 'l2': 1.0}
    >>> space.param_grid(3)
    {'l1': [0.0, 1.0, 2.0], 'init': ['zeros', 'vi'], 'l2': [1.0]}
    >>> Space(complex, real=randint(1, 3), imag=[5, 7]).grid(2)
    [(1+5j), (2+5j), (1+7j), (2+7j)]
    """

    def __init__(self, factory: Callable[..., Any], **leaves: Any) -> None:
        if not callable(factory):
            raise TypeError(f"`factory` must be a class or a function, such as dict: {factory!r}.")
        self._factory = factory
        self._leaves = {name: _checked_leaf(name, leaf) for name, leaf in leaves.items()}

    @property
    def n_parameters(self) -> int:
        """The number of leaves that are not fixed, those of nested spaces included."""
        return len(self.leaves())

    def leaves(self) -> list[str]:
        """Name the leaves that are not fixed.

        Returns
        -------
        names : list of str
            In the order in which they take the coordinates of a point. Those of a nested space
            are written ``outer__inner``.
        """
        names = []
        for name, leaf in self._leaves.items():
            if isinstance(leaf, Space):
                names += [f"{name}__{inner}" for inner in leaf.leaves()]
            elif isinstance(leaf, list) or _is_distribution(leaf):
                names.append(name)
        return names

    def value(self, u: ArrayLike) -> Any:
        """Build the object at a point of the unit cube.

        Parameters
        ----------
        u : array-like of shape (n_parameters,)
            For each leaf a number from 0 to 1: the quantile of a distribution, or the position
            in a list whose choices share that interval equally.

        Returns
        -------
        value : object
            What the factory returns.
        """
        try:
            point = np.asarray(u, np.float64)
        except OverflowError:
            point = np.array(np.inf)
        if point.shape != (self.n_parameters,) or not np.all((point >= 0) & (point <= 1)):
            raise ValueError(
                f"`u` must hold one number from 0 to 1 for each of {self.leaves()}: got {u!r}."
            )
        return self._build(iter(point.tolist()))

    def rvs(self, random_state: Seed | np.random.Generator = None) -> Any:
        """Draw one object. This makes a space a distribution for ``RandomizedSearchCV``.

        Parameters
        ----------
        random_state : int, RandomState or Generator, default=None
            The source of the draw.

        Returns
        -------
        value : object
            What the factory returns.
        """
        return self.value(_generator(random_state).random(self.n_parameters))

    def sample(self, n: int, random_state: Seed | np.random.Generator = None) -> list[Any]:
        """Build objects at scrambled Sobol points, which cover the space more evenly than draws.

        Parameters
        ----------
        n : int
            How many. A power of two covers the space best.
        random_state : int, RandomState or Generator, default=None
            The source of the scrambling.

        Returns
        -------
        values : list
            `n` objects.
        """
        _check_count(n)
        _check_size(n, "`n` asks for", "Choose a smaller one.")
        seed = int.from_bytes(_generator(random_state).bytes(8), "little")
        sobol = qmc.Sobol(self.n_parameters, bits=_SOBOL_BITS, seed=seed)
        # Half a step is added, because an unbounded distribution has no value at 0.
        points = sobol.random_base2(int(n - 1).bit_length())[:n] + 0.5 / 2**_SOBOL_BITS
        return [self.value(point) for point in points]

    def grid(self, n: int) -> list[Any]:
        """Build every combination of the leaves' values, with the first leaf changing fastest.

        Parameters
        ----------
        n : int
            The number of evenly spaced quantiles of each distribution, both ends included; 1
            gives the median. An integer that several of them share is listed once. A list gives
            all its choices, whatever `n` is.

        Returns
        -------
        values : list
            One object for each combination. More than ten million raise a ValueError.
        """
        _check_count(n)
        _check_size(self._grid_size(n), "The grid has", "Lower `n`, or use `sample`.")
        axes = self._axes(n)
        return [
            self._factory(**dict(zip(axes, reversed(values), strict=True)))
            for values in product(*reversed(axes.values()))
        ]

    def param_grid(self, n: int) -> dict[str, list[Any]]:
        """Give the grid of a ``dict`` space to ``GridSearchCV`` or `ProgressiveSearch`.

        Parameters
        ----------
        n : int
            As for `grid`.

        Returns
        -------
        param_grid : dict
            The list of values of each parameter.
        """
        if self._factory is not dict:
            raise TypeError(
                "`param_grid` needs a Space whose factory is dict. To search over the objects of "
                "this one, pass {'parameter': space.grid(n)}."
            )
        _check_count(n)
        for name, leaf in self._leaves.items():
            _check_size(_axis_size(leaf, n), f"`{name}` has", "Lower `n`, or use `sample`.")
        return self._axes(n)

    def _build(self, coordinates: Iterator[float]) -> Any:
        arguments = {}
        for name, leaf in self._leaves.items():
            if isinstance(leaf, Space):
                arguments[name] = leaf._build(coordinates)
            elif isinstance(leaf, list):
                arguments[name] = leaf[min(int(next(coordinates) * len(leaf)), len(leaf) - 1)]
            elif _is_distribution(leaf):
                (arguments[name],) = _quantiles(name, leaf, [next(coordinates)])
            else:
                arguments[name] = leaf
        return self._factory(**arguments)

    def _grid_size(self, n: int) -> int:
        return math.prod(_axis_size(leaf, n) for leaf in self._leaves.values())

    def _axes(self, n: int) -> dict[str, list[Any]]:
        axes = {}
        for name, leaf in self._leaves.items():
            if isinstance(leaf, Space):
                axes[name] = leaf.grid(n)
            elif _is_distribution(leaf):
                _check_bounded(name, leaf.support())
                _check_size(n, f"`n` asks `{name}` for", "Choose a smaller one.")
                levels = np.linspace(0, 1, n) if n > 1 else [0.5]
                axes[name] = sorted(set(_quantiles(name, leaf, levels)))
            else:
                axes[name] = list(leaf) if isinstance(leaf, list) else [leaf]
        return axes

    def __repr__(self) -> str:
        factory = getattr(self._factory, "__name__", repr(self._factory))
        leaves = (f"{name}={_describe(leaf)}" for name, leaf in self._leaves.items())
        return f"Space({', '.join([factory, *leaves])})"

    def __getstate__(self) -> Saved:
        return {**vars(self), "_format": FORMAT}

    def __setstate__(self, state: Saved) -> None:
        with loading(self, state) as saved:
            self._factory, self._leaves = saved["_factory"], dict(saved["_leaves"])


def _is_distribution(leaf: object) -> bool:
    return hasattr(leaf, "ppf")


def _checked_leaf(name: str, leaf: Any) -> Any:
    """Check a leaf. Choices of any kind are copied into a list."""
    if isinstance(leaf, np.ndarray):
        leaf = leaf.tolist()
    if isinstance(leaf, list | range):
        if not leaf:
            raise ValueError(f"`{name}` has no choices: give it one or more.")
        if isinstance(leaf, range):  # whose `len` can overflow
            size = (leaf[-1] - leaf[0]) // leaf.step + 1
            _check_size(size, f"`{name}` has", "Use scipy.stats.randint in place of a range.")
        if any(isinstance(choice, Space) for choice in leaf):
            raise TypeError(
                f"The choices of `{name}` are passed on as they are, so none can be a Space. "
                "List its objects, with `grid` or `sample`."
            )
        return list(leaf)
    # SciPy's other random variables would otherwise pass for fixed values.
    if not isinstance(leaf, Space) and any(hasattr(leaf, key) for key in ("ppf", "rvs", "icdf")):
        try:
            median = float(leaf.ppf(0.5))
        except (AttributeError, TypeError) as error:
            raise TypeError(
                f"`{name}` must be a frozen distribution of one variable, such as "
                f"scipy.stats.uniform(0, 1): got {leaf!r}."
            ) from error
        except OverflowError:
            median = np.nan
        if np.isnan(median):
            raise ValueError(f"`{name}` has arguments that SciPy refuses: {_describe(leaf)}.")
    return leaf


def _axis_size(leaf: Any, n: int) -> int:
    """Return the most values that a grid can take from the leaf, without building any."""
    if isinstance(leaf, Space):
        return leaf._grid_size(n)
    if not _is_distribution(leaf):
        return len(leaf) if isinstance(leaf, list) else 1
    if not hasattr(leaf, "pmf"):
        return int(n)
    if hasattr(leaf, "xk"):  # made from a table of values, which need not be integers
        return min(int(n), len(leaf.xk))
    low, high = map(float, leaf.support())
    return int(min(n, high - low + 1))


def _quantiles(name: str, distribution: Any, levels: ArrayLike) -> list[float]:
    # SciPy puts the quantile 0 of a discrete distribution one below its support.
    values = np.maximum(distribution.ppf(levels), distribution.support()[0], dtype=np.float64)
    _check_bounded(name, values)
    is_discrete = hasattr(distribution, "pmf")
    return [int(v) if is_discrete and v.is_integer() else v for v in values.tolist()]


def _check_bounded(name: str, values: ArrayLike) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The distribution of `{name}` is unbounded, so it has no value at its end. Choose a "
            "bounded one, such as uniform or loguniform, or use `sample`."
        )


def _check_count(n: object) -> None:
    if not isinstance(n, Integral) or int(n) < 1:
        raise ValueError(f"`n` must be an integer of at least 1: got {n!r}.")


def _check_size(size: int, subject: str, remedy: str) -> None:
    if size > _MAX_OBJECTS:
        count = f"{size:,}" if size < 10**15 else f"about 1e{math.log10(size):.0f}"
        raise ValueError(f"{subject} {count} values, and the limit is {_MAX_OBJECTS:,}. {remedy}")


def _generator(
    random_state: Seed | np.random.Generator,
) -> np.random.Generator | np.random.RandomState:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return check_random_state(random_state)


def _describe(leaf: Any) -> str:
    """`repr`, but a frozen distribution as the call that makes it."""
    if not (_is_distribution(leaf) and hasattr(leaf, "dist")):
        return repr(leaf)
    arguments = [*map(str, leaf.args), *(f"{key}={value}" for key, value in leaf.kwds.items())]
    return f"{leaf.dist.name}({', '.join(arguments)})"
