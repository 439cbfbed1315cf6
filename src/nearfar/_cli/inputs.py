"""The options that say how FILE is read and prepared, which all commands share."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from nearfar._cli.resources import RESOURCES
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import PathLike, legible

if TYPE_CHECKING:
    from nearfar._io import Dataset

Command = TypeVar("Command", bound=Callable[..., Any])
Options = Mapping[str, Any]


def _split(context: click.Context, option: click.Parameter, lists: Sequence[str]) -> list[str]:
    rows = (next(csv.reader([text], skipinitialspace=True), []) for text in lists)
    return [name.strip() for row in rows for name in row if name.strip()]


READING: dict[str, dict[str, Any]] = {
    "--label": {"metavar": "COL", "help": "The column, row or annotation with the classes."},
    "--target": {
        "metavar": "COL",
        "multiple": True,
        "callback": lambda context, option, names: names or None,
        "help": "The same, for a measured quantity to predict. Repeatable.",
    },
    "--time": {"metavar": "COL", "help": "For survival: how long each sample was followed."},
    "--event": {"metavar": "COL", "help": "For survival: whether that ended in the event."},
    "--event-value": {
        "metavar": "WORD",
        "multiple": True,
        "help": "What marks the event in that column, where this is not plain. Repeatable.",
    },
    "--covariates": {
        "metavar": "COL",
        "multiple": True,
        "callback": _split,
        "help": "What is known anyway, such as age,grade; the features must add to it. Repeatable.",
    },
    "--where": {
        "metavar": "TEST",
        "multiple": True,
        "help": "Keep only such samples: 'Class in GC,HE', 'type != QC', 'age >= 50'. Repeatable.",
    },
    "--labels-from": {
        "type": click.Path(path_type=Path),
        "metavar": "FILE",
        "help": "A sample sheet, joined by sample name; or a .cls, .npy or plain list, in order.",
    },
    "--samples-in": {
        "type": click.Choice(["rows", "columns"]),
        "help": "Which way the table runs, where the file does not show it.",
    },
    "--ids": {
        "metavar": "COL",
        "callback": lambda context, option, ids: Path(ids) if ids and Path(ids).is_file() else ids,
        "help": "The column that names the rows; for an array, a file with an id for each row.",
    },
    "--ignore": {"metavar": "COL", "multiple": True, "help": "Leave this out. Repeatable."},
    "--features": {
        "metavar": "FIRST:LAST",
        "help": "The columns that are measurements, whatever their names; or 'all'.",
    },
    "--sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "--layer": {"metavar": "NAME", "help": "The layer, array or block of columns to read."},
    "--header": {"type": click.Choice(["yes", "no"]), "help": "Whether a row names the columns."},
    "--decimal": {"type": click.Choice(["point", "comma"]), "help": "The decimal mark."},
    "--encoding": {"metavar": "NAME", "help": "The text encoding, such as cp1252."},
    "--similarities": {"is_flag": True, "help": "Turn a table of similarities into distances."},
    "--missing-value": {
        "metavar": "CODE",
        "multiple": True,
        "help": "A number or word that marks a gap in the measurements. Repeatable.",
    },
    "--missing-label": {
        "metavar": "CODE",
        "multiple": True,
        "help": "The same for the outcome and covariates; 'none' takes every code for a value.",
    },
    "--below-limit": {
        "type": click.Choice(["half", "limit", "zero", "missing"]),
        "help": "The value of cells such as <0.01, <LOD and BDL.",
    },
}

PREPROCESSING: dict[str, dict[str, Any]] = {
    "--missing": {
        "type": click.Choice(["impute", "drop"]),
        "help": "Fill missing values with their feature's median, or drop those features.",
    },
    "--median-of-ratios": {"is_flag": True, "help": "Correct raw counts for sequencing depth."},
    "--log": {"is_flag": True, "help": "Take log2(value + 1), or less than 1 in small units."},
    "--log-offset": {"type": float, "metavar": "N", "help": "Take logs, adding N instead of 1."},
    "--log-floor": {"type": float, "metavar": "N", "help": "Take logs, lifting lower values to N."},
    "--standardize": {
        "type": click.Choice(["samples", "features"]),
        "multiple": True,
        "help": "Give each of them mean 0 and standard deviation 1. Repeatable.",
    },
    "--unit-length": {"is_flag": True, "help": "Scale each sample to length 1."},
}


def reading_options(command: Command) -> Command:
    """Add the options for reading FILE."""
    return _with_options(command, READING | RESOURCES)


def data_options(command: Command) -> Command:
    """Add the options for reading and preprocessing FILE; they arrive as ``**options``."""
    return _with_options(command, READING | PREPROCESSING | RESOURCES)


def load_data(file: PathLike, options: Options, *, annotations: Sequence[str] = ()) -> Dataset:
    """Read FILE, and print on standard error what was read and what was left out."""
    from nearfar._compute.validation import require_finite
    from nearfar._io.reading import Options as Reading
    from nearfar._io.reading import read_dataset

    known = {"annotations": annotations, "known_features": options.get("genes", ())}
    dataset = read_dataset(file, Reading(**reading_arguments(options) | known))
    announce(dataset)
    if options.get("missing") == "drop":
        _announce_dropped(dataset)
    elif not options.get("missing"):
        require_finite(dataset.X, dataset.sample_names, dataset.feature_names)
    return dataset


def reading_arguments(options: Options) -> dict[str, Any]:
    """Return the arguments of ``read`` that the options set."""
    names = (flag[2:].replace("-", "_") for flag in READING)
    given = {name: options[name] for name in names if options.get(name)}
    given |= {role: options[role] for role in ("groups", "batch") if role in options}
    if "header" in given:
        given["header"] = given["header"] == "yes"
    if "decimal" in given:
        given["decimal"] = "," if given["decimal"] == "comma" else "."
    return given


def announce(dataset: Dataset) -> None:
    print_notes([dataset.summary()], indent="")
    print_notes(dataset.notes)
    if "cluster" in click.get_current_context().meta and not hasattr(dataset.X, "load"):
        print_notes(["This file is loaded here. Only splits and per-gene fits go to the cluster."])


def print_notes(notes: Sequence[str], indent: str = "  ") -> None:
    """Print on standard error, without the control codes that a name in a file could hold."""
    for note in notes:
        click.echo(indent + re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", legible(note)), err=True)


def input_paths(file: PathLike, options: Options) -> list[Path]:
    """Return every file that reading may open, none of which an output may replace."""
    from nearfar._io.formats import files_read, require_exists

    others = (options.get(name) for name in ("labels_from", "queries", "ids"))
    paths = [Path(file).expanduser(), *(p.expanduser() for p in others if isinstance(p, Path))]
    for path in paths:
        require_exists(path)
    return [read for path in paths for read in files_read(path)]


def preprocessing_steps(options: Options) -> list[Any]:
    """Return the unfitted steps that the options ask for, in the order in which they run."""
    from nearfar import preprocessing as steps

    log = {name: options.get(f"log_{name}") for name in ("offset", "floor")}
    log = {name: value for name, value in log.items() if value is not None}
    if log or options.get("log"):  # Corrected counts are still counts.
        log = {"offset": 1.0} | log if options.get("median_of_ratios") else log
    scalers = {"samples": steps.StandardizeSamples, "features": steps.StandardizeFeatures}
    wanted = [
        options.get("missing") == "impute" and steps.Impute(),
        options.get("missing") == "drop" and steps.DropMissing(),
        options.get("median_of_ratios") and steps.MedianOfRatios(),
        (options.get("log") or log) and steps.Log(**log),  # type: ignore[arg-type]
        *(scalers[which]() for which in options.get("standardize") or ()),
        options.get("unit_length") and steps.UnitLength(),
    ]
    return [step for step in wanted if step]


def _announce_dropped(dataset: Dataset) -> None:
    from nearfar.preprocessing._missing import count_missing

    names = [dataset.feature_names[at] for at in count_missing(dataset.X).nonzero()[0]]
    if len(names) == len(dataset.feature_names):
        raise InputError(
            "Every feature has a missing value, so dropping them would leave none. Use --missing "
            "impute, or leave the emptiest samples out with --ignore."
        )
    if names:
        dropped = counted(len(names), "feature")
        print_notes([f"Dropping {dropped} with missing values: {examples(names)}."])


def _with_options(command: Command, table: dict[str, dict[str, Any]]) -> Command:
    for flag, settings in reversed(table.items()):
        command = click.option(flag, **settings)(command)
    return command
