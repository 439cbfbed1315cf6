"""What the commands ``screen`` and ``evaluate`` share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearfar._cli.inputs import Command, Options, load_data

if TYPE_CHECKING:
    from nearfar._io import Dataset


def _count_or_rule(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    if value is None or value in ("n/log n", "n-1", "all"):
        return value
    if not value.isdecimal() or int(value) < 1:
        raise click.BadParameter("give a count of at least 1, or 'n/log n', 'n-1' or 'all'.")
    return int(value)


KEEP: dict[str, Any] = {"metavar": "N", "callback": _count_or_rule}


def split_options(splits: int) -> Callable[[Command], Command]:
    """Add --splits, --test-size, --groups and --seed."""
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    options = [
        click.option(
            "--splits",
            type=click.IntRange(min=1),
            default=splits,
            help=f"Random splits of the samples. Default: {splits}.",
        ),
        click.option("--test-size", type=share, default=1 / 3, help="Share held out. Default: ⅓."),
        click.option(
            "--groups", metavar="COL", help="Keep the samples of a patient or batch on one side."
        ),
        click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the splits."),
    ]

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def load_labelled(file: Path, options: Options) -> tuple[Dataset, Any, bool]:
    """Return the data, its groups if any, and whether it has a numeric target."""
    column = options["groups"]
    data = load_data(file, options, annotations=[column] if column else [])
    if data.y is None:
        raise click.UsageError(
            "Say what to predict: --label COL for classes, or --target COL for a quantity."
        )
    return data, data.annotations[column] if column else None, data.y.dtype.kind == "f"
