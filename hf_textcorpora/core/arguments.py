"""Checks of arguments, each with a message that names the argument."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

# Arrow counts the values of a list in 32 bits.
LARGEST_COUNT = 2**31 - 1


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, *, least: int = 1, most: int = LARGEST_COUNT, optional: bool = False) -> None:
    if (optional and value is None) or (type(value) is int and least <= value <= most):
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value!r}.")


def as_names(names: str | Iterable[str]) -> list[str]:
    """A lone string is one name, and not a list of its letters."""
    return [names] if isinstance(names, str) else list(names)


def check_share(name: str, value: Any, *, one_allowed: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (one_allowed and value == 1)):
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")
