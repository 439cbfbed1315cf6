"""The error that users see, and the wording that messages share."""

from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits with 2.

    Any other exception from nearfar is a fault in it, or in a step that you passed.

    >>> require_count("n_splits", 0)
    Traceback (most recent call last):
    nearfar._core.errors.InputError: n_splits must be a whole number, at least 1; got 0.
    """


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return "1 sample" or "2,000 samples"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def examples(names: Iterable[object], most: int = 5) -> str:
    """Return "a, b, c and 7 more"."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def p_in_words(p_value: float) -> str:
    return "p ≤ 0.001" if p_value <= 0.001 else f"p = {p_value:.2g}"


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def import_optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a library that an extra provides, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the package {module.partition('.')[0]}, which is not installed. "
            f'In a clone of nearfar, run: pip install ".[{extra}]"'
        ) from error
