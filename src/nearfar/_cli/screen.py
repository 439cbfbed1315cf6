"""``nearfar screen``: the features that matter, and how steadily they are chosen."""

import sys
from pathlib import Path
from typing import Any

import click

from nearfar._cli.inputs import data_options, input_paths, preprocessing_steps
from nearfar._cli.supervised import KEEP, load_labelled, split_options

METHODS = ("sis", "fisher", "pooled", "rv", "moderated", "dcor", "cat", "iterated", "subset")
#: The false discovery rate that the closing note counts features at, unless --fdr gives one.
USUAL_FDR = 0.05


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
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
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the table here (.csv or .tsv).",
)
@data_options
def screen(file: Path, out: Path | None, **options: Any) -> None:
    """List the features that say most about --label or --target, best first, as CSV.

    q_value is the expected share of false findings among features as significant as this one.
    chosen is the share of the splits in whose training samples the feature was also kept.
    """
    from nearfar._core.files import require_writable
    from nearfar._io.writing import write_table

    require_writable([out] if out else [], input_paths(file, options))
    data, groups, numeric = load_labelled(file, options)
    table, fitted = _table(data, groups, numeric, options)
    write_table(out or sys.stdout, table)
    click.echo(_closing_note(fitted, groups is not None), err=True)


def _table(data: Any, groups: Any, numeric: bool, options: dict[str, Any]) -> tuple[Any, Any]:
    import numpy as np
    import pandas as pd
    from sklearn.pipeline import make_pipeline

    from nearfar import Screening
    from nearfar._core.seeds import generator
    from nearfar._prove.stability import screened_columns, selection_shares
    from nearfar._prove.study import Study

    study = Study.of(data.X, data.y, numeric, groups, options["test_size"])
    test_sets = study.design.test_sets(options["splits"], generator(options["seed"]))
    fitted = Screening(
        options["keep"] or "auto",
        method=options["method"],
        fdr=options["fdr"],
        response="numeric" if numeric else "classes",
    )
    pipeline = make_pipeline(*preprocessing_steps(options), fitted).fit(study.X, study.y)
    kept = fitted.selected_
    columns = screened_columns(pipeline)[kept]
    table = {
        "rank": np.arange(1, len(kept) + 1),
        "feature": [data.feature_names[column] for column in columns],
        "score": [float(f"{score:.6g}") for score in fitted.scores_[kept]],
        "q_value": [float(f"{q:.3g}") for q in fitted.q_values_[kept]],
    }
    if fitted.fdr is None:  # A rule would keep fewer features of the fewer training samples.
        pipeline.set_params(screening__n_features=len(kept))
    table["chosen"] = selection_shares(pipeline, study, test_sets)[columns].round(3)
    return pd.DataFrame(table), fitted


def _closing_note(fitted: Any, grouped: bool) -> str:
    level = fitted.fdr or USUAL_FDR
    found = int((fitted.q_values_ <= level).sum())
    note = f"Features with a q-value of {level:g} or less: {found} of {fitted.n_features_in_}."
    if not found:
        note += " Chance alone could explain even the best."
    if grouped:
        note += " The q-values treat samples of one group as independent, so they may be too small."
    return f"{note}\nFor an error rate, run nearfar evaluate on all the features, not on this list."
