"""What is known of the samples beforehand, such as age and grade, as columns of a regression."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.names import match
from nearfar._data.outcome import one_spelling

#: Each covariate's categories, of which the first is the reference; None for a quantity.
Coding = Mapping[str, list[str] | None]
#: Covariates are not penalised, so each of their terms needs this many samples.
SAMPLES_PER_TERM = 4


def coding_of(table: pd.DataFrame) -> dict[str, list[str] | None]:
    coding: dict[str, list[str] | None] = {}
    for name, column in table.items():
        numbers = _numbers(column)
        words = column[numbers.isna()]
        if len(words) and numbers.nunique() > 10:
            raise InputError(
                f"The covariate {name} holds numbers, but also {examples(words.unique())}. Make "
                "those numbers too, or leave their cells empty."
            )
        quantity = not len(words) and not isinstance(column.dtype, pd.CategoricalDtype)
        levels = pd.Series(one_spelling(_texts(column))[0]).value_counts().index
        coding[str(name)] = None if quantity else list(levels)
    if SAMPLES_PER_TERM * len(term_names(coding)) > len(table):
        widest = max(coding, key=lambda name: len(coding[name] or ()))
        raise InputError(
            f"The covariates have {len(term_names(coding))} terms, too many for "
            f"{counted(len(table), 'sample')}; {widest} has the most. Give fewer, or merge "
            "categories."
        )
    return coding


def term_names(coding: Coding) -> list[str]:
    return [
        term
        for name, levels in coding.items()
        for term in ([name] if levels is None else [f"{name} is {level}" for level in levels[1:]])
    ]


def coded(table: pd.DataFrame, coding: Coding) -> Array:
    """Return (samples, terms): each quantity as it is, and an indicator of each other category."""
    at = match(list(coding), [str(name) for name in table.columns]).at
    if lacking := [name for name, place in zip(coding, at, strict=True) if place < 0]:
        raise InputError(
            f"The model also needs the covariates {examples(lacking)}. Give them as columns of "
            "the file or its sample sheet; in Python, as covariates= with a DataFrame."
        )
    parts = []
    for (name, levels), place in zip(coding.items(), at, strict=True):
        column = table.iloc[:, place].astype(object)
        if levels is None:
            values = _numbers(column).to_numpy(np.float64)[:, None]
            unusable = ~np.isfinite(values[:, 0])
        else:
            codes = match(_texts(column).tolist(), levels).at
            values, unusable = codes[:, None] == np.arange(1, len(levels)), codes < 0
        if unusable.any():
            wanted = "a number" if levels is None else f"one of {examples(levels, 10)}"
            raise InputError(
                f"The covariate {name} must be {wanted}, but is "
                f"{examples(column[unusable].fillna('missing').unique())} for "
                f"{examples(table.index[unusable])}. Correct that, or leave those samples out."
            )
        parts.append(values)
    return np.hstack(parts).astype(np.float64)


def _texts(column: pd.Series) -> Array:
    return column.astype(str).str.strip().str.removesuffix(".0").to_numpy(object)


def _numbers(column: pd.Series) -> pd.Series:
    truths = column.astype(str).str.lower().map({"true": 1.0, "false": 0.0})
    return pd.to_numeric(column.astype(object), errors="coerce").astype(np.float64).fillna(truths)
