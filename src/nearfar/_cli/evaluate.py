"""``nearfar evaluate``: error rates on held-out samples."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearfar._cli.inputs import data_options, preprocessing_steps
from nearfar._cli.supervised import KEEP, load_labelled, split_options

if TYPE_CHECKING:
    from nearfar._prove.results import Comparison, Evaluation

CLASSIFIERS = ("screened-lda", "lda", "diagonal-lda", "blogreg", "svm")
REGRESSORS = ("ridge", "lasso", "pls", "blend")
#: Enough to show a p-value of 0.01, in as many fits as the default splits take.
PERMUTATIONS = 99


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--method",
    "methods",
    type=click.Choice(CLASSIFIERS + REGRESSORS),
    multiple=True,
    help="Default: screened-lda for --label, ridge for --target. Repeat it to compare methods "
    "with the first, on the same splits.",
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
    data, groups, numeric = load_labelled(file, options)
    models = {name: _model(name, numeric, options) for name in _methods(methods, numeric)}
    results = _evaluations(models, data, groups, options)
    (name, first), *others = results.items()
    compared = {other: (result, result.compare(first)) for other, result in others}
    if as_json:
        click.echo(json.dumps(_as_dict(name, first, compared), indent=2))
        return
    lines = [*_report(name, first, options["groups"]), *_comparisons(name, compared)]
    click.echo("\n".join(lines))


def _methods(asked: tuple[str, ...], numeric: bool) -> tuple[str, ...]:
    suitable, kind = (REGRESSORS, "a numeric target") if numeric else (CLASSIFIERS, "class labels")
    if unsuitable := [name for name in asked if name not in suitable]:
        raise click.UsageError(
            f"The method {unsuitable[0]} cannot predict {kind}. Use one of: {', '.join(suitable)}."
        )
    return asked or suitable[:1]


def _model(name: str, numeric: bool, options: dict[str, Any]) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import SVC

    import nearfar

    keep, steps = options["keep"], preprocessing_steps(options)
    if numeric:
        steps.append(nearfar.ScreenedRegressor(keep or "auto", model=name))
    elif name == "screened-lda":
        steps.append(nearfar.ScreenedLDA(keep or "auto"))
    else:
        steps += [nearfar.Screening(keep, response="classes")] if keep else []
        steps += {
            "lda": [nearfar.FisherLDA()],
            "diagonal-lda": [nearfar.FisherLDA(shrinkage=1)],
            "blogreg": [nearfar.BayesianLogisticRegression()],
            "svm": [nearfar.preprocessing.StandardizeFeatures(), SVC(kernel="linear")],
        }[name]
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def _evaluations(
    models: dict[str, Any], data: Any, groups: Any, options: dict[str, Any]
) -> dict[str, Evaluation]:
    import nearfar

    asked = options["permutations"]
    shuffles = min(PERMUTATIONS, options["splits"]) if asked is None else asked
    return {
        name: nearfar.evaluate(
            model,
            data.X,
            data.y,
            n_splits=options["splits"],
            test_size=options["test_size"],
            groups=groups,
            n_permutations=0 if index else shuffles,
            random_state=options["seed"],
        )
        for index, (name, model) in enumerate(models.items())
    }


def _as_dict(
    name: str, result: Evaluation, compared: dict[str, tuple[Evaluation, Comparison]]
) -> dict[str, Any]:
    others = [
        {"method": other, **own.to_dict(), "against_first": comparison.to_dict()}
        for other, (own, comparison) in compared.items()
    ]
    return {"method": name, **result.to_dict(), "compared": others}


def _report(name: str, result: Evaluation, groups: str | None) -> Iterator[str]:
    show = _formatter(result)
    together = f", keeping each {groups} on one side" if groups else ""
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
