"""Reading new samples as a model's training data was read, with its features in its order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearfar._compute.sources import is_anndata
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.numbered import numbered
from nearfar._data.dataset import Dataset
from nearfar._data.meaning import AS_IS, Meaning, meaning_of
from nearfar._data.names import key, match
from nearfar._io.formats.workbook import sheet_titles
from nearfar._io.gaps import fills_gaps, guard, with_gaps_of
from nearfar._io.options import AbsentError, Options
from nearfar._io.reading import read_dataset
from nearfar._methods.estimator import match_features
from nearfar._methods.fitting import steps_of
from nearfar._methods.steps import MatchFeatures

BY_POSITION = "Matched the features by position, as the model or the file has no names for them."
#: So many rows and columns show whether the values are counts.
CORNER = 32, 20_000


def remember(model: Any, data: Dataset, positive: str | None = None) -> None:
    """Have a command's model keep what the values of its training data stood for."""
    if isinstance(first := steps_of(model)[0], MatchFeatures) and first.meaning_ is None:
        read = meaning_of(data) or Meaning()
        first.meaning_ = replace(
            read,
            layer=None if read.layer == "X" else read.layer,  # That is read anyway.
            scale=_scale(data),
            named=data.given_names[1] is not None,
            targets=data.roles.targets,
            positive=positive,
        )
        guard(steps_of(model))


def remembered(model: Any) -> Meaning:
    return getattr(steps_of(model)[0], "meaning_", None) or Meaning()


def feature_names(model: Any) -> list[str] | None:
    if not hasattr(first := steps_of(model)[0], "n_features_in_"):
        raise InputError("The first argument must be a fitted model, or the path of a saved one.")
    return list(getattr(first, "feature_names_in_", ())) or None


def covariate_names(model: Any) -> list[str]:
    return list(getattr(steps_of(model)[-1], "coding_", ()))


def n_filled(model: Any) -> int:
    return steps[0].n_features_in_ if fills_gaps(steps := steps_of(model)) else 0


def read_with_names(source: Any, arguments: dict[str, Any], names: Sequence[str] | None) -> Dataset:
    """Read a table, letting a model's feature names settle which columns and which way."""
    expected = {} if _is_numbered(names) else {name: at for at, name in enumerate(names or ())}
    return read_dataset(source, Options(**arguments, model_features=expected))


def read_for_model(source: Any, arguments: dict[str, Any], model: Any, as_is: bool) -> Dataset:
    """Read a file or an AnnData with the options of the training data, unless others are given."""
    trained, names = remembered(model), feature_names(model)
    own: dict[str, Any] = {"below_limit": trained.below_limit, "layer": trained.layer}
    has_sheet = (trained.sheet or trained.found_sheet) and not is_anndata(source)
    if has_sheet and len(titles := sheet_titles(Path(source).expanduser())) > 1:
        own["sheet"] = trained.sheet or (trained.found_sheet in titles and trained.found_sheet)
    own = {name: v for name, v in own.items() if v and name not in arguments and not as_is}
    said = [f"--{name.replace('_', '-')} {value}" for name, value in own.items()]
    if not as_is and "none" not in (codes := arguments.get("missing_value", ())):
        said += [f"--missing-value {code}" for code in trained.missing_value if code not in codes]
        own["missing_value"] = (*trained.missing_value, *codes)
    facts: dict[str, Any] = {
        "limits": {} if as_is else trained.limits,
        "diagonal": trained.diagonal,
    }
    facts["n_filled"] = n_filled(model)
    facts |= {} if "covariates" in arguments else {"covariates": covariate_names(model)}
    try:
        data = read_with_names(source, arguments | own | facts, names)
    except AbsentError as error:
        if error.option not in own:
            raise
        raise InputError(
            f"The model was trained on the {error.option} {own[error.option]!r}, which the new "
            f"data lacks. {error.found} Give a file that has it, or name another with "
            f"--{error.option}. {AS_IS}"
        ) from error
    note = f"Read as the model's training data was: {', '.join(said)}."
    return replace(data, notes=(*data.notes, *[note] * bool(said)))


def conformed(data: Dataset, model: Any, *, was_read: bool) -> Dataset:
    """Refuse values that stand for something else than the training data's, and mark its gaps.

    Where an array or a table was handed over rather than read, only its values can tell.
    """
    trained, given = remembered(model), meaning_of(data) or Meaning()
    if was_read and meaning_of(data):
        trained.require_layer(given)
        if trained.similarities and not given.similarities and data.pairwise != "distances":
            way = "make them so" if trained.diagonal is None else "add --similarities"
            raise InputError(
                "The model was trained on distances that were made from similarities. If the new "
                f"data holds similarities, {way}. If it holds such distances already, add --as-is "
                "(in Python, as_is=True)."
            )
    if given.layer and key(given.layer) != key(trained.layer or "X"):
        own = f"the layer {trained.layer}" if trained.layer else "its file's first matrix"
        note = f"The model was trained on {own}. These values are from {given.layer}, as asked."
        data = replace(data, notes=(*data.notes, note))
    elif trained.scale and (scale := _scale(data)) not in (None, trained.scale):
        words = {"logs": "logarithms", "counts": "whole counts"}
        raise InputError(
            f"The model was trained on {words[trained.scale]}, and the new data holds "
            f"{words[scale or '']}. Prepare it as the training data was, or choose its --layer. "
            f"{AS_IS}"
        )
    return replace(data, X=with_gaps_of(trained, given, data.X))


def matched(data: Dataset, model: Any, as_is: bool) -> Dataset:
    """Match by name; or by position, with a note, where the model or the data has no names."""
    names, first = feature_names(model), steps_of(model)[0]
    wanted, present = (
        numbered("x", range(first.n_features_in_)) if names is None else names,
        data.feature_names,
    )
    nameless = names is None or (_is_numbered(names) and not remembered(model).named)
    if nameless and _is_numbered(present):
        # Only a model that kept its meaning knows that x0, x1, … were not its columns' headings.
        same = names is not None and not getattr(first, "meaning_", None)
        return _by_position(data, wanted, quietly=same or data.given_names[1] is None)
    if data.given_names[1] is None or names is None or _is_counting(present, wanted):
        if panel := len(present) == getattr(first, "width_", None):  # Among all the features.
            data = data.with_features(data.X[:, first.positions_], wanted)
        return _by_position(data, wanted, quietly=panel and not remembered(model).named)
    if (nameless or as_is) and (match(wanted, present).at < 0).all():
        return _by_position(data, wanted, quietly=False)
    order, notes = match_features(wanted, present)
    spare = [data.feature_names[at] for at in np.delete(np.arange(len(present)), order)]
    note = f"Left out {counted(len(spare), 'feature')} unknown to the model: {examples(spare)}."
    notes = [*data.notes, *notes, *[note] * bool(spare)]
    X = data.X if present == wanted else data.X[:, order]
    return replace(data.with_features(X, wanted), notes=(*notes,))


def _is_numbered(names: Sequence[str] | None) -> bool:
    return names is None or numbered("x", range(len(names))) == names


def _is_counting(present: Sequence[str], wanted: Sequence[str]) -> bool:
    """pandas heads the columns of an array 0, 1, 2, …, which are only names if the model's are."""
    return numbered("", range(len(present))) == present and not set(wanted) <= set(present)


def _scale(data: Dataset) -> str | None:
    values = dense(data.X[: CORNER[0]][:, : CORNER[1]])
    values = values[np.isfinite(values)]
    if (values % 1).any():
        return "logs" if data.logged else None
    return "counts" if values.size and values.min() >= 0 and values.max() > 1 else None


def _by_position(data: Dataset, wanted: list[str], *, quietly: bool) -> Dataset:
    n_samples, n_features = data.X.shape
    if n_features != len(wanted):
        remedy = (
            "If the table runs the other way, use --samples-in."
            if n_samples == len(wanted)
            else "With no names to match by, give exactly the model's features, in its order."
        )
        raise InputError(
            f"The model takes {counted(len(wanted), 'feature')}, but the new data has "
            f"{n_features:,}. {remedy}"
        )
    notes = data.notes if quietly else (*data.notes, BY_POSITION)
    return replace(data.with_features(data.X, wanted), notes=notes)
