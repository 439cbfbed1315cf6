"""``nearfar evaluate``: error rates on held-out samples."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nearfar
from nearfar._cli.inputs import (
    data_options,
    input_paths,
    load_data,
    preprocessing_steps,
    print_notes,
)
from nearfar._cli.options import KEEP, PATH, given, overwrite_option, positive_option, split_options
from nearfar._core.files import claim, staged_file
from nearfar._methods.registry import PREDICTORS, method_named

if TYPE_CHECKING:
    from nearfar import Evaluation

#: Enough to show a p-value of 0.01, in as many fits as the default splits take.
PERMUTATIONS = 99


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--method",
    "methods",
    metavar="M",
    multiple=True,
    help=f"{', '.join(method.name for method in PREDICTORS)}. Default: screened-lda for --label, "
    "ridge for --target, cox for --time. Repeat it to compare methods with the first, on the "
    "same splits.",
)
@click.option("--keep", **KEEP, help="Screen to this many features first, inside each split.")
@split_options(splits=500)
@click.option(
    "--permutations",
    type=click.IntRange(min=0),
    help=f"Label shuffles for the first method's p-value. Default: {PERMUTATIONS}, or --splits if "
    "that is fewer.",
)
@positive_option
@click.option("--out", type=PATH, metavar="FILE", help="Write each sample's predictions here.")
@overwrite_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@data_options
def evaluate(file: Path, methods: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Estimate how well the features predict --label or --target in new samples.

    All preprocessing, screening and tuning is done anew inside each split.
    """
    from nearfar._io.writing import write_table

    sources, out = input_paths(file, options), options["out"]
    claimed = out and claim(out, None, "nearfar evaluate", sources, options["overwrite"])
    chosen, data = [method_named(name, PREDICTORS) for name in methods], load_data(file, options)
    role = data.outcome_role or "label"
    chosen = chosen or [next(method for method in PREDICTORS if role in method.needs)]
    for method in chosen:
        method.require_outcome(role)
    asked = given(options, "keep", "positive", "n_splits", "test_size", "random_state")
    asked["preprocessing"], shuffles = preprocessing_steps(options), options["permutations"]
    shuffles = min(PERMUTATIONS, options["n_splits"]) if shuffles is None else shuffles
    name, *others = dict.fromkeys(method.name for method in chosen)
    first = nearfar.evaluate(name, data, n_permutations=shuffles, **asked)
    results = {other: nearfar.evaluate(other, data, **asked) for other in others}
    print_notes([str(finding) for finding in first.findings])
    if claimed:
        with staged_file(claimed) as target:
            write_table(target, first.predictions)
    if as_json:
        rest = [
            {"method": other, **own.to_dict(), "against_first": own.compare(first).to_dict()}
            for other, own in results.items()
        ]
        click.echo(json.dumps({"method": name, **first.to_dict(), "compared": rest}, indent=2))
    else:
        click.echo("\n".join(_report(name, first, results)))


def _report(name: str, result: Evaluation, others: dict[str, Evaluation]) -> Iterator[str]:
    import pandas as pd

    from nearfar._report.words import class_rows

    form = ".3g" if result.classes is None else ".1%"
    together = f", in {result.n_groups} groups" * (result.n_groups < result.n_samples)
    yield f"{name}: {len(result.errors)} splits of {result.n_samples} samples{together}"
    if result.n_unlabelled:
        yield f"  left out         {result.n_unlabelled} with no label"
    what = "error" if result.r2 is None else "error (RMS)"
    what += " (1 − C)" * (result.concordance is not None)
    yield f"  {what:<16} {result.mean:{form}}{_range('95% interval', result.interval, form)}"
    yield f"  median           {result.median:{form}}{_range('quartiles', result.quartiles, form)}"
    guess = "the mean" if result.classes is None else "the commonest class"
    guess += " of each batch" * (result.batch is not None)
    yield f"  baseline         {result.baseline:{form}}  (always guessing {guess})"
    for label, value, pattern in [
        ("balanced error", result.balanced_error, "{:.1%}  (every class counts equally)"),
        ("Harrell's C", result.concordance, "{:.3f}  (0.5 is chance)"),
        ("Uno's C", result.uno_c, "{:.3f}  (the same, freed of the censoring)"),
        ("R²", result.r2, "{:.3f}  (0 is the baseline)"),
        ("leading-term RV", result.relative_variance, "{:.3f}  (near 0 for noise)"),
        ("p-value", result.p_value, "{:.3g}  (the share of shuffled labellings that do as well)"),
    ]:
        if value is not None:
            yield f"  {label:<16} {pattern.format(value)}"
    if rows := list(class_rows(result)):
        yield f"\nWith 95% intervals{f', for {result.positive}' * bool(result.positive)}:"
        yield from (f"  {name:<18} {value}" for name, value, _ in rows)
    if (batch := result.batch) is not None:
        measure = "C" if result.concordance else "balanced accuracy" if result.r2 is None else "R²"
        yield f"\nThat is within the batches of {batch.name}. Beside it, the {measure} is:"
        for label, value, area in [
            ("pooled", batch.pooled, batch.pooled_auc),
            ("on a batch left out", batch.left_out, batch.left_out_auc),
        ]:
            if value is not None:
                yield f"  {label:<20} {value:.2f}" + ("" if area is None else f"  (AUC {area:.2f})")
    if result.confusion is not None:
        counts = pd.DataFrame(result.confusion, result.classes, result.classes)
        yield "\nPredictions for each true class (rows), in %:"
        yield (100 * counts.div(counts.sum(axis=1), axis=0)).round(1).to_string(na_rep="-")
    if others:
        yield f"\nOn the same splits, with the difference from {name}:"
    for other, own in others.items():
        gap = own.compare(result)
        tested = f", p = {gap.p_value:.2g}" if len(own.errors) > 1 else ""
        interval = _range("95% interval", gap.interval, f"+{form}", tested)
        yield f"  {other:<16} {own.mean:{form}}  {gap.difference:+{form}}{interval}"


def _range(name: str, ends: tuple[float, float], form: str, more: str = "") -> str:
    return "" if math.isnan(ends[1]) else f"  ({name} {ends[0]:{form}} to {ends[1]:{form}}{more})"
