"""Numbers that are not measurements, among the features or among the samples.

It takes two witnesses to set a column aside: its name and its values must both be unlike the
others'. The more telling the name, the less the values have to show.
"""

import re
from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from nearfar._compute.validation import dense
from nearfar._core.errors import counted
from nearfar._core.types import Array, Matrix
from nearfar._io import vocabulary as words
from nearfar._io.names import family, positions, word_key
from nearfar._io.options import Options
from nearfar._io.profiles import (
    OTHER_SCALE,
    agreement,
    are_chances,
    compare_names,
    compare_values,
    ends,
    sizes,
)
from nearfar._io.table import FEWEST_IN_ORDER, Table, in_order, is_whole, some_rows, spread

#: With more features than this, "age" is an annotation of an assay and not part of a small table.
MOST_CLINICAL = 50
#: A close marker can put a few standards in the exact order of their amounts, but not so many.
FEWEST_RANKED = 30
STATISTICS = ("sum", "mean", "median", "std", "var", "min", "max")
RECODED = "Left out, as the label or target in another form: {}. To keep them: --features all."


def among_features(table: Table, n_filled: int = 0) -> Table:
    """Leave out labels, targets, ids and the like, and point out what may be more of them."""
    if len(table.columns) == n_filled and table.empty_columns():
        return table  # A model's features, one of which these samples lack.
    table = table.set_aside(table.empty_columns(), "Left out, as empty: {}.")
    names, count = table.columns.names, len(table.columns)
    if count < 2 or not len(table.rows):
        return table
    values, wide = some_rows(table.values), np.bool_(count > MOST_CLINICAL)
    named, edges = _named(table, values), ends(count, np.clip((count - 8) // 2, count > 2, 10))
    largest = np.argsort(sizes(values))[-3:].tolist() if wide else []
    at = np.array(sorted({*named, *edges.tolist(), *largest}), dtype=int)
    at = at if 0 < len(at) < count else np.array(named or [0])
    own = compare_values(values, at, np.delete(np.arange(count), at))
    (lone, odd), known = compare_names(names, at), np.isin(at, named)
    inner = np.delete(np.arange(count), at[known | odd])
    outer = (at < inner[0]) | (at > inner[-1])

    # Among counts, pixels or a few mixed columns any numbers fit, so there the place must tell.
    whole = is_whole(values[:, at])
    as_y = np.array([words.says(words.Y, names[one]) for one in at])
    placed = np.where(wide, outer & whole, outer | whole) & ~own.typical | (outer & odd & as_y)
    for one in np.flatnonzero([names[one] in words.FLY_GENES for one in at]):
        after_xs = names[inner[0]][:1] in "xX" or (outer[one] and as_y[one] and not wide)
        placed[one] &= after_xs or len({*values[:, at[one]]}) <= 3
    out = known & (own.unlike | placed)
    far = (own.above > OTHER_SCALE) | (own.outside & (len(values) >= FEWEST_IN_ORDER))
    if np.isin(values[:, spread(inner, 100)], (0, 1)).all(axis=0).mean() <= 0.5:
        # Any measurement stands out among one-hot columns.
        out |= odd & np.where(wide, far | own.form | own.contrary, far & lone)
        starts = [name[:6] for name in names[:10] + names[-10:]]
        alone = lone & [starts.count(names[one][:6]) == 1 for one in at]  # At an end, and no kin.
        out |= alone & wide & (own.above > OTHER_SCALE**2)
    suspects = at[~out & (known | (odd & outer) | (own.form & np.isin(at, edges)))].tolist()
    warning = (
        f"Read as features, though unlike the others: {table.listed(suspects)}. If these are "
        "labels, targets or ids, name them with --label, --target or --ignore."
    )
    note = (
        "Left out, as labels, ids or other notes rather than measurements: {}. Name one with "
        "--label or --target, or keep them with --features all."
    )
    return table.set_aside(at[out].tolist(), note).noted(*[warning] * bool(suspects))


def among_samples(table: Table, listed: Array | None, options: Options) -> list[int]:
    """Return the columns that describe the features. Those that a sheet has ``listed`` do not."""
    names, count, only_named = table.columns.names, len(table.columns), options.features == "all"
    patterns = [words.GENE_ANNOTATION, words.STATISTIC, words.GENE_ID, words.ANY_ID]
    named = words.matching(patterns, names) if table.columns.named else []
    empty = set(table.empty_columns())
    unmeasured = empty - set(named) if options.n_filled else set()  # Samples, to be listed.
    if not table.columns.named or len(named) == count or not len(table.rows):
        return sorted(empty - unmeasured)
    at = np.union1d(named, ends(count, 100)).astype(int)
    values = some_rows(table.values[:, at], 2000 * len(at))
    size, lone, known = sizes(values), compare_names(names, at)[0], np.isin(at, named)
    # Illumina heads every other column "Detection Pval", and Cary "Wavelength"; R numbers them.
    stems = pd.Series([re.sub(r"\.\d+$", "", names[one]) for one in at])
    alternate = (stems == stems.shift(2)) | (stems == stems.shift(-2))
    alternate = alternate.to_numpy() & (abs(alternate.mean() - 0.5) < 0.25)
    beyond = (size > 2) | ((values < 0).mean(axis=0) > 0.2)
    out = are_chances(values) & (alternate | (beyond[~known].mean() > 1 / 4))
    out |= alternate & in_order(values.T)
    out |= np.array([words.says(words.STATISTIC, names[one]) for one in at])

    choices = [*([] if listed is None else [listed[at]]), ~out & ~known & ~lone]
    usual = next((np.flatnonzero(one) for one in choices if one.sum() > 1), None)
    if usual is None:  # Take the half that is most alike.
        usual = np.flatnonzero(~out & ~known) if (~out & ~known).any() else np.flatnonzero(~known)
        apart = np.abs(np.log(size / np.median(size[usual]))) - 3 * agreement(values, usual)
        usual = usual[apart[usual] <= np.median(apart[usual])]
    own, enough = compare_values(values, np.arange(len(at)), usual), len(values) >= FEWEST_IN_ORDER
    scale = np.maximum(own.above, own.below)
    out |= known & (own.unlike | (not enough))
    sure = own.contrary | (own.form & (scale > 3)) | (scale > OTHER_SCALE)
    if listed is None:
        # Another tissue has the samples' range, a shallow one their course, a control their signs.
        signed = (values < 0).mean(axis=0) > 0.2
        quartiles = np.nanquantile(values[:, usual], [0.25, 0.75])
        under = (values[:, :, None] <= quartiles).mean(axis=0)
        alike = np.abs(under - np.median(under[usual], axis=0)).max(axis=1) < 0.2
        fits = alike | (signed & signed[usual].all()) | (~own.contrary & (own.below > 1))
        fits &= ~own.form & (signed == signed[usual].all())
        out |= lone & sure & ~fits & (len(values) >= 3 * FEWEST_IN_ORDER)
    else:
        out |= lone & (sure | (own.unlike & enough))
    found = {*at[out & (known | (not only_named))].tolist(), *empty} - unmeasured
    return sorted(one for one in found if listed is None or not listed[one])


def recodings(X: Matrix, names: list[str], title: str, y: Array) -> list[int]:
    """Return the features that only restate the outcome ``y``, as its codes or its log do.

    A true marker can part two classes, but it varies within them. One of a numbered series of
    features is kept, as is a mutation among other mutations.
    """
    numeric, known = y.dtype.kind == "f", np.flatnonzero(~pd.isna(y))
    codes = pd.factorize(y[known], sort=numeric)[0]
    count = max(FEWEST_RANKED, 10**5 // max(len(names), 1))
    order = spread(np.argsort(codes, kind="stable"), count)
    values, tied = dense(X[known[order]]), np.diff(codes[order]) == 0
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    exact = ~(rises | falls)[tied].any(axis=0)
    follows = ~(rises[~tied].any(axis=0) & falls[~tied].any(axis=0)) if numeric else exact
    at = np.flatnonzero(follows & (rises | falls).any(axis=0) & (len(order) > 3))[:1000]
    if not len(at):
        return []
    parts = {p for name in {title, *([] if numeric else y[known])} for p in _words(str(name))}
    distinct = [len(np.unique(column)) for column in values.T[spread(np.arange(len(names)), 100)]]
    series, among, found = Counter(map(family, names)), Counter(family(names[i]) for i in at), []
    for one, odd in zip(at.tolist(), compare_names(names, at)[1], strict=True):
        counts, own = pd.Series(values[:, one]).value_counts().to_numpy(), family(names[one])
        lone = series[own] == (1 if numeric else among[own])  # As y_0, y_1 and y_2 are together.
        formula = numeric and len(counts) > 5 and _is_formula(values[:, one], y[known[order]])
        sure = exact[one] and counts[1:].sum() >= 4 and (numeric or tied.sum() >= 6)
        sure = formula or (sure and 2 * len(counts) <= counts.sum())
        ranked = lone and (not numeric or len(order) >= FEWEST_RANKED)
        related = parts & _words(names[one]) and (formula or ranked or (exact[one] and tied.any()))
        found += [one] * bool(related or (sure and (odd or (lone and np.median(distinct) > 3))))
    return found if len(found) < len(names) else []


def _is_formula(x: Array, y: Array) -> bool:
    """Tell whether one is a line, log, power or rank of the other. Two rising series are not."""
    with np.errstate(all="ignore"):
        forms = [form(v) for v in (x, y) for form in (np.array, np.log, np.log1p, rankdata)]
        fits = np.corrcoef(forms)[:4, 4:] ** 2
    rounding = np.diff(np.unique(x)).min() ** 2 / 6 / x.var() * (len({*x}) < len(x))
    return bool((fits.ravel()[:-1] > 1 - 2e-5 - rounding).any())


def without_summaries(table: Table, options: Options) -> Table:
    """Leave out the rows and columns that are a total, a mean or the like of others."""
    for way in ("columns", "rows") * (options.features != "all"):
        names = table.columns.names if table.columns.named else []
        unassigned = words.matching([words.UNASSIGNED], [names[at] for at in ends(len(names))])
        found = [*ends(len(names))[unassigned].tolist() * (len(unassigned) > 1), *_summaries(table)]
        asked = {at for name in options.wanted if found for at in positions(name, names)}
        found = [at for at in sorted({*found} - asked) if names[at] not in options.model_features]
        if way == options.samples_in == "rows":  # Labels that come in order need the first rows.
            found = [at for at in found if {*range(at, len(names))} <= {*found}]
        table = table.set_aside(found, "Left out, as summaries: {}.").turned()
    return table


def without_flagged(table: Table) -> Table:
    """Search engines mark decoys and contaminants, and the same marks may say "significant"."""
    for name in list(table.rows.annotations):
        marks = pd.Series(table.rows.annotations[name], dtype=object)
        flagged = marks.isin(["+", "TRUE", "True", "true", "x", "X", "Yes", "yes"])
        if words.says(words.DECOY, name) and 0 < flagged.mean() < 0.5:
            note = f"Left out {counted(flagged.sum(), 'row')} marked under {name}."
            table = table.without_rows(np.flatnonzero(flagged).tolist()).noted(note)
    return table


def _summaries(table: Table) -> list[int]:
    """Return the end columns that equal a statistic of all the others, or of a numbered series."""
    names, at = table.columns.names, ends(len(table.columns))
    at = at[compare_names(names, at)[0]] if table.columns.named and len(names) > 2 else at[:0]
    if not len(at) or not len(table.rows):
        return []
    values = some_rows(table.values, 0)
    values = np.where(np.isinf(values), np.nan, values)
    named = [one for one in at if words.says(words.SUMMARY, names[one])]
    rest, series, found = np.delete(np.arange(len(names)), named), dict[str, list[int]](), []
    for one in rest.tolist() if len(rest) < 500 else ():
        series.setdefault(family(names[one]), []).append(one)
    groups = [own for own in series.values() if len(own) > 1]
    members = [*chain(*groups)]
    totals = np.nansum(values, axis=1), np.nansum(values[:, members], axis=1)
    frames = [pd.DataFrame(values[:, own]) for own in (rest.tolist(), members, *groups[:20])]
    for one in at.tolist():
        own = values[:, one]
        if one in named:
            rounding = 0.006 * is_whole(np.round(100 * own, 6))
            others = (
                getattr(f, how)(axis=1) for f in frames for how in STATISTICS if f.shape[1] > 1
            )
            telling = np.isfinite(own) & (own != 0)
            close = (np.isclose(own, other, 0.002, rounding)[telling].sum() for other in others)
            found += [one] * any(count > 0.7 * telling.sum() for count in close)
        elif len({*own}) > 4 and len(names) > 4:  # Then it must be exact.
            sums = [totals[0] - own, (totals[0] - own) / (len(names) - 1), totals[1]]
            sums += [frame.mean(axis=1) for frame in frames[2:]]
            found += [one] * any(np.allclose(own, other, 1e-4, 0) for other in sums)
    return found


def _named(table: Table, values: Array) -> list[int]:
    names = table.columns.names if table.columns.named else []
    patterns = [words.LABEL, words.DESIGN, *[words.COVARIATE] * (len(names) > MOST_CLINICAL)]

    def fits(at: int) -> bool:
        if any(words.says(pattern, names[at]) for pattern in patterns):
            return names[at].lower() != "y" or not {"x", "X"} & {*names}  # Not a coordinate.
        # A column with no name holds ids only if it counts the rows: genes lack names too.
        counts = len(values) > 2 and len({*np.diff(values[:, at])} - {0}) == 1
        return bool(is_whole(values[:, at]) and (names[at] or counts))

    found = words.matching([*patterns, words.SAMPLE_ID, words.ANY_ID], names)
    # Many such names are a family of features, as the words of a vocabulary are.
    return list(filter(fits, found)) if len(found) < min(len(names), 20) else []


def _words(name: str) -> set[str]:
    return {word for word in word_key(name).split("_") if len(word) > 1 and not word.isdigit()}
