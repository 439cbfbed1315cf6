"""``nearfar apply``: a saved model, on new samples."""

import sys
from pathlib import Path
from typing import Any

import click

import nearfar
from nearfar._cli import inputs
from nearfar._cli.options import PATH, groups_option
from nearfar._core.files import require_writable


@click.command()
@click.argument("model", type=PATH)
@click.argument("file", type=PATH)
@click.option(
    "--out",
    type=PATH,
    help="A .csv or .tsv file, or .npy for the coordinates alone. Default: standard output.",
)
@groups_option
@inputs.reading_options
def apply(model: Path, file: Path, out: Path | None, **options: Any) -> None:
    """Apply a saved model to new samples.

    Repeats the model's preprocessing and reduction on FILE, matching features by name. Writes
    each sample's prediction, its coordinates, and whether it lies off the training data.
    """
    from nearfar._io.for_model import read_for_model
    from nearfar._prove.apply import feature_names

    require_writable([out] if out else [], [model, *inputs.input_paths(file, options)])
    fitted = nearfar.load(model)
    data = read_for_model(file, inputs.reading_arguments(options), feature_names(fitted))
    inputs.announce(data)
    result = nearfar.apply(fitted, data, out=out or sys.stdout)
    inputs.print_notes(result.notes[len(data.notes) :])
    inputs.print_notes([str(finding) for finding in result.findings], indent="")
    if result.score is not None and result.interval is not None:
        measure, (low, high) = "R²" if data.roles.targets else "Accuracy", result.interval
        click.echo(f"{measure} {result.score:.2f} (95% interval {low:.2f} to {high:.2f})", err=True)
    if out is not None:
        click.echo(f"Wrote {out}")
