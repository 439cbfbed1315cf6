"""``nearfar evaluate``: error rates on held-out samples."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nearfar
from nearfar._cli.inputs import data_options, load_data, preprocessing_steps, print_notes
from nearfar._cli.options import KEEP, PATH, given, split_options
from nearfar._methods.registry import PREDICTORS, method_named

if TYPE_CHECKING:
    from nearfar import Comparison, Evaluation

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
    "ridge for --target. Repeat it to compare methods with the first, on the same splits.",
)
@click.option("--keep", **KEEP, help="Screen to this many features first, inside each split.")
@split_options(splits=500)
@click.option(
    "--permutations",
    type=click.IntRange(min=0),
    help=f"Label shuffles for the first method's p-value. Default: {PERMUTATIONS}, or --splits if "
    "that is fewer.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@data_options
def evaluate(file: Path, methods: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Estimate how well the features predict --label or --target in new samples.

    All preprocessing, screening and tuning is done anew inside each split.
    """
    chosen, data = [method_named(name, PREDICTORS) for name in methods], load_data(file, options)
    role = data.outcome_role or "label"
    chosen = chosen or [next(method for method in PREDICTORS if role in method.needs)]
    for method in chosen:
        method.require_outcome(role)
    asked = given(options, "keep", "n_splits", "test_size", "random_state")
    asked["preprocessing"], shuffles = preprocessing_steps(options), options["permutations"]
    shuffles = min(PERMUTATIONS, options["n_splits"]) if shuffles is None else shuffles
    name, *others = dict.fromkeys(method.name for method in chosen)
    first = nearfar.evaluate(name, data, n_permutations=shuffles, **asked)
    results = {other: nearfar.evaluate(other, data, **asked) for other in others}
    compared = {other: (result, result.compare(first)) for other, result in results.items()}
    print_notes([str(finding) for finding in first.findings])
    if as_json:
        rest = [
            {"method": other, **own.to_dict(), "against_first": comparison.to_dict()}
            for other, (own, comparison) in compared.items()
        ]
        click.echo(json.dumps({"method": name, **first.to_dict(), "compared": rest}, indent=2))
    else:
        click.echo("\n".join([*_report(name, first), *_comparisons(name, compared)]))


def _report(name: str, result: Evaluation) -> Iterator[str]:
    show = _formatter(result)
    together = f", in {result.n_groups} groups" * (result.n_groups < result.n_samples)
    yield f"{name}: {len(result.errors)} splits of {result.n_samples} samples{together}"
    if result.n_unlabelled:
        yield f"  left out         {result.n_unlabelled} with no label"
    what = "error" if result.r2 is None else "error (RMS)"
    yield f"  {what:<16} {show(result.mean)}{_range('95% interval', result.interval, show)}"
    yield f"  median           {show(result.median)}{_range('quartiles', result.quartiles, show)}"
    guess = "the commonest class" if result.r2 is None else "the mean"
    yield f"  baseline         {show(result.baseline)}  (always guessing {guess})"
    for label, value, pattern in [
        ("balanced error", result.balanced_error, "{:.1%}  (every class counts equally)"),
        ("AUC", result.auc, "{:.3f}  (0.5 is chance)"),
        ("R²", result.r2, "{:.3f}  (0 is the baseline)"),
        ("leading-term RV", result.relative_variance, "{:.3f}  (near 0 for noise)"),
        ("p-value", result.p_value, "{:.3g}  (the share of shuffled labellings that do as well)"),
    ]:
        if value is not None:
            yield f"  {label:<16} {pattern.format(value)}"
    if result.confusion is not None:
        yield from ("", "Predictions for each true class (rows), in %:", _confusion(result))


def _confusion(result: Any) -> str:
    import pandas as pd

    counts = pd.DataFrame(result.confusion, result.classes, result.classes)
    return (100 * counts.div(counts.sum(axis=1), axis=0)).round(1).to_string(na_rep="-")


def _comparisons(first: str, compared: dict[str, tuple[Evaluation, Comparison]]) -> Iterator[str]:
    if compared:
        yield from ("", f"On the same splits, with the difference from {first}:")
    for name, (result, comparison) in compared.items():
        show, signed = _formatter(result), _formatter(result, "+")
        tested = f", p = {comparison.p_value:.2g}" if len(result.errors) > 1 else ""
        yield (
            f"  {name:<16} {show(result.mean)}  {signed(comparison.difference)}"
            f"{_range('95% interval', comparison.interval, signed, tested)}"
        )


def _formatter(result: Evaluation, sign: str = "") -> Any:
    return f"{{:{sign}{'.1%' if result.r2 is None else '.3g'}}}".format


def _range(name: str, ends: tuple[float, float], show: Any, more: str = "") -> str:
    known = not math.isnan(ends[1])
    return f"  ({name} {show(ends[0])} to {show(ends[1])}{more})" if known else ""
