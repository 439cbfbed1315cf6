"""``nearfar screen``: the features that matter, and how steadily they are chosen."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import nearfar
from nearfar._cli import inputs
from nearfar._cli.options import KEEP, PATH, given, overwrite_option, split_options
from nearfar._core.files import claim, staged_file

METHODS = ("sis", "fisher", "pooled", "rv", "moderated", "dcor", "cat", "iterated", "subset")


@click.command()
@click.argument("file", type=PATH)
@click.option("--keep", **KEEP, help="A count, 'n/log n' (the default), 'n-1' or 'all'.")
@click.option("--fdr", type=float, metavar="Q", help="Keep the features with q-values up to Q.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="sis",
    help="sis (the default): correlation. moderated: for few samples. dcor: nonlinear effects. "
    "cat, iterated: effects beside other features.",
)
@split_options(splits=100)
@click.option("--out", type=PATH, metavar="FILE", help="Write the table here (.csv or .tsv).")
@overwrite_option
@inputs.data_options
def screen(file: Path, out: Path | None, **options: Any) -> None:
    """List the features that say most about --label or --target, best first, as CSV.

    q_value is the expected share of false findings among features as significant as this one.
    chosen is the share of the splits in whose training samples the feature was also kept.
    """
    from nearfar._io.writing import write_table

    sources = inputs.input_paths(file, options)
    claimed = out and claim(out, None, "nearfar screen", sources, options["overwrite"])
    asked = given(options, "keep", "fdr", "method", "n_splits", "test_size", "random_state")
    data, steps = inputs.load_data(file, options), inputs.preprocessing_steps(options)
    found = nearfar.screen(data, preprocessing=steps, **asked)
    table = found.table.round({"chosen": 3})
    for column, digits in (("score", 6), ("q_value", 3)):
        table[column] = [float(f"{value:.{digits}g}") for value in table[column]]
    with staged_file(claimed) if claimed else nullcontext(sys.stdout) as target:
        write_table(target, table)
    passing = f"{found.n_found} of {found.n_features}"
    count = f"Features with a q-value of {found.fdr:g} or less: {passing}."
    count += " Chance alone could explain even the best." * (not found.n_found)
    count += f" To list them all, use --fdr {found.fdr:g}." * (found.n_found > len(table))
    advice = "For an error rate, run nearfar evaluate on all the features, not on this list."
    inputs.print_notes([*map(str, found.findings), count, advice], indent="")
