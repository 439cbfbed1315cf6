"""The options that ``diagnose`` and ``analyze`` share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from nearfar._cli.inputs import Command

if TYPE_CHECKING:
    from nearfar._io import Dataset

METRICS = ("euclidean", "cosine", "correlation", "manhattan", "minkowski", "precomputed")


def metric_options(command: Command) -> Command:
    """Add --metric, --p and --seed."""
    options = [
        click.option(
            "--metric",
            type=click.Choice(METRICS, case_sensitive=False),
            metavar="M",
            help=f"{', '.join(METRICS)}. Default: euclidean, or precomputed for a distance table.",
        ),
        click.option("--p", type=float, default=2, help="The power of minkowski, such as 0.5."),
        click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds random steps."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def metric_for(data: Dataset, asked: str | None) -> str:
    return asked or ("precomputed" if data.pairwise else "euclidean")
