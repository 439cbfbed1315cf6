"""``nearfar apply``: a saved model, on new samples."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearfar._cli.inputs import (
    announce,
    input_paths,
    print_notes,
    reading_arguments,
    reading_options,
)
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import require_writable, staged_file

if TYPE_CHECKING:
    from nearfar._io import Dataset
    from nearfar._persistence.pipeline import Applied


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A .csv or .tsv file, or .npy for the coordinates alone. Default: standard output.",
)
@reading_options
def apply(model: Path, file: Path, out: Path | None, **options: Any) -> None:
    """Apply a saved model to new samples.

    Repeats the model's preprocessing and reduction on FILE, matching features by name. Writes
    each sample's prediction, its coordinates, and whether it lies off the training data.
    """
    from nearfar._io.for_model import matched, read_for_model
    from nearfar._persistence import apply_model, load
    from nearfar._persistence.pipeline import steps_of

    if out is not None:
        require_writable([out], [model, *input_paths(file, options)])
    fitted = load(model)
    steps = steps_of(fitted)
    names = list(getattr(steps[0], "feature_names_in_", ())) or None
    as_read = read_for_model(file, reading_arguments(options), names)
    announce(as_read)
    dataset = matched(as_read, names, steps[0].n_features_in_)
    print_notes(dataset.notes[len(as_read.notes) :])
    _require_complete(dataset, steps)
    applied = apply_model(fitted, dataset.X, dataset.feature_names)
    _write(out, applied, dataset)
    print_notes(_remarks(applied, dataset), indent="")
    if out is not None:
        click.echo(f"Wrote {out}")


def _require_complete(dataset: Dataset, steps: list[Any]) -> None:
    from nearfar._core.validation import require_finite
    from nearfar.preprocessing import Impute

    if any(isinstance(step, Impute) for step in steps):
        return
    try:
        require_finite(dataset.X, dataset.sample_names, dataset.feature_names)
    except InputError as error:
        raise InputError(f"{error} For a model, that is chosen when it is fitted.") from error


def _write(out: Path | None, applied: Applied, dataset: Dataset) -> None:
    import numpy as np

    from nearfar._core.validation import dense
    from nearfar._io.writing import sample_table, write_table

    if out is None or out.suffix.lower() != ".npy":
        table = sample_table(dataset, applied.columns(), applied.coordinates, applied.names)
        write_table(sys.stdout if out is None else out, table)
    elif applied.coordinates is None:
        raise InputError("This model gives predictions but no coordinates. Use --out NAME.csv.")
    else:
        with staged_file(out) as scratch, scratch.open("wb") as stream:
            np.save(stream, dense(applied.coordinates))


def _remarks(applied: Applied, dataset: Dataset) -> list[str]:
    import pandas as pd

    lines = []
    if applied.off_data is not None and applied.off_data.any():
        odd = [dataset.sample_names[row] for row in applied.off_data.nonzero()[0]]
        lines.append(
            f"Off the training data: {len(odd):,} of {counted(len(applied.off_data), 'sample')} "
            f"({examples(odd)}). Do not trust their results; if most are, check the units."
        )
    if (
        applied.predictions is not None
        and applied.probabilities
        and dataset.y is not None
        and dataset.y.dtype == object
    ):
        known = ~pd.isna(dataset.y)
        right = (applied.predictions[known].astype(str) == dataset.y[known].astype(str)).sum()
        lines.append(f"The prediction is the given label for {right:,} of {known.sum():,}.")
    return lines
