"""``nearfar apply``: a saved model, on new samples."""

from __future__ import annotations

import sys
from collections.abc import Iterable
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
from nearfar._core.files import require_writable

if TYPE_CHECKING:
    from nearfar._io import Dataset
    from nearfar._io.model.pipeline import Applied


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
    from nearfar._io.model import load
    from nearfar._io.model.pipeline import apply_in_parts, steps_of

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
    tally = _Tally(dataset)
    _write(out, map(tally.add, apply_in_parts(fitted, dataset.X, dataset.feature_names)), dataset)
    print_notes(tally.remarks(), indent="")
    if out is not None:
        click.echo(f"Wrote {out}")


def _require_complete(dataset: Dataset, steps: list[Any]) -> None:
    from nearfar._compute.validation import require_finite
    from nearfar.preprocessing import Impute

    if any(isinstance(step, Impute) for step in steps):
        return
    try:
        require_finite(dataset.X, dataset.sample_names, dataset.feature_names)
    except InputError as error:
        raise InputError(f"{error} For a model, that is chosen when it is fitted.") from error


def _write(out: Path | None, parts: Iterable[tuple[slice, Applied]], dataset: Dataset) -> None:
    from nearfar._io.writing import sample_table, write_array, write_tables

    if out is not None and out.suffix.lower() == ".npy":
        write_array(out, dataset.X.shape[0], (_coordinates(part) for _, part in parts))
        return
    tables = (sample_table(dataset, at, p.columns(), p.coordinates, p.names) for at, p in parts)
    write_tables(sys.stdout if out is None else out, tables)


def _coordinates(applied: Applied) -> Any:
    from nearfar._compute.validation import dense

    if applied.coordinates is None:
        raise InputError("This model gives predictions but no coordinates. Use --out NAME.csv.")
    return dense(applied.coordinates)


class _Tally:
    """Counts the flagged samples and the right predictions, as the parts pass by."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.odd, self.n_known, self.n_right = dataset, list[str](), 0, 0

    def add(self, part: tuple[slice, Applied]) -> tuple[slice, Applied]:
        import pandas as pd

        (rows, applied), y = part, self.dataset.y
        if applied.off_data is not None:
            flagged = rows.start + applied.off_data.nonzero()[0]
            self.odd += [self.dataset.sample_names[row] for row in flagged]
        classes = applied.predictions if applied.probabilities else None
        if classes is not None and y is not None and y.dtype == object:
            known = ~pd.isna(y[rows])
            self.n_known += int(known.sum())
            self.n_right += int((classes[known].astype(str) == y[rows][known].astype(str)).sum())
        return part

    def remarks(self) -> list[str]:
        lines = {
            f"Off the training data: {len(self.odd):,} of "
            f"{counted(self.dataset.X.shape[0], 'sample')} ({examples(self.odd)}). Do not trust "
            "their results; if most are, check the units.": self.odd,
            f"The prediction is the given label for {self.n_right:,} of {self.n_known:,}.": (
                self.n_known
            ),
        }
        return [line for line, applies in lines.items() if applies]
