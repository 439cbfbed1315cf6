"""``nearfar network``: from expression under knockouts to an edge table and a report."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearfar._cli.inputs import data_options, input_paths, load_data, preprocessing_steps
from nearfar._cli.showing import say
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import require_writable, staged_folder

if TYPE_CHECKING:
    from nearfar._io import Dataset
    from nearfar._networks.gold import Recovery
    from nearfar._networks.result import Network

REPORT, EDGES, GRAPH = OUTPUTS = "report.html", "edges.csv", "network.graphml"
#: Labels that mean a wild type, whatever their case and punctuation, unless a gene is so named.
CONTROLS = {"", "wt", "wildtype", "control", "ctrl", "none", "na", "nan", "nontargeting"}
A_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=A_FILE)
@click.option("--perturbed", metavar="COL", help="The column naming each sample's perturbed gene.")
@click.option("--control", metavar="NAME", multiple=True, help="A label that marks wild types.")
@click.option("--wild-types", type=A_FILE, metavar="FILE", help="A further file, all wild types.")
@click.option("--batch", metavar="COL", help="The column with each sample's batch.")
@click.option("--regulators", type=A_FILE, metavar="FILE", help="Candidate regulators, one a line.")
@click.option("--gold", type=A_FILE, metavar="FILE", help="Known edges, to score the result.")
@click.option("--fdr", default=0.05, metavar="Q", help="The false discovery rate. Default: 0.05.")
@click.option(
    "--method",
    type=click.Choice(["auto", "sis-cs", "cs"]),
    default="auto",
    help="auto (the default) suits the design; the others are those of Kabán (2011).",
)
@click.option("--keep", metavar="N", help="sis-cs: a count, 'n/log n' (the default) or 'n-1'.")
@click.option("--noise-aware", is_flag=True, help="sis-cs, cs: allow for noise in the fit.")
@click.option("--seed", default=0, metavar="N", help="The random seed. Default: 0.")
@click.option(
    "--out", type=A_FILE, default="network", metavar="DIR", help="The folder. Default: network."
)
@data_options
def network(files: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Find which genes regulate which, from knockouts, knockdowns or co-variation.

    The samples of all FILEs are joined. Without --perturbed, links come from co-variation and
    have no direction. Writes report.html, edges.csv (for Cytoscape) and network.graphml.
    """
    from nearfar._goals.preparing import preprocessed
    from nearfar._io.writing import write_table
    from nearfar._networks import files as formats
    from nearfar._report.network import network_report

    _check_usage(options)
    tables = [*files, *filter(None, [options["wild_types"]])]
    inputs = [path for table in tables for path in input_paths(table, options)]
    inputs += filter(None, [options["regulators"], options["gold"]])
    require_writable([out / name for name in OUTPUTS], inputs)
    data = preprocessed(_read_all(files, options), preprocessing_steps(options))
    gold = options["gold"] and formats.read_known_edges(options["gold"], data.feature_names)
    result = _infer(data, options)
    recovery = result.evaluate(gold) if gold else None
    title, command = examples(f.name for f in files), click.get_current_context().meta["command"]
    with staged_folder(out) as scratch:
        write_table(scratch / EDGES, formats.edge_table(result))
        formats.write_graphml(scratch / GRAPH, result)
        page = network_report(result, recovery, title=title, command=command, fdr=options["fdr"])
        (scratch / REPORT).write_text(page, encoding="utf-8")
    _show(result, recovery, options["fdr"])
    say(f"Wrote {', '.join(OUTPUTS)} to {out}. Open {out / REPORT} in a browser.")


def _check_usage(options: dict[str, Any]) -> None:
    if options["label"] or options["target"]:
        raise click.UsageError("Name the column of perturbed genes with --perturbed.")
    for name in ("control", "wild_types"):
        if options[name] and not options["perturbed"]:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --perturbed.")


def _read_all(files: tuple[Path, ...], options: dict[str, Any]) -> Dataset:
    """Join the files' samples. The annotations are renamed "perturbed" and "batch"."""
    import numpy as np

    columns = {name: options[name] for name in ("perturbed", "batch") if options[name]}
    parts = {path: _read(path, options, columns) for path in files}
    if len(parts) < len(files) or options["wild_types"] in parts:
        raise InputError("A file is given twice, and its samples would count as replicates.")
    if path := options["wild_types"]:
        wild = _read(path, options, {k: v for k, v in columns.items() if k != "perturbed"})
        unperturbed = {"perturbed": np.full(wild.X.shape[0], None)}
        parts[path] = replace(wild, annotations=wild.annotations | unperturbed)
    return _joined(parts) if len(parts) > 1 else parts[files[0]]


def _read(path: Path, options: dict[str, Any], columns: dict[str, str]) -> Dataset:
    from nearfar._compute.stored import in_memory

    try:
        data = load_data(path, options, annotations=list(dict.fromkeys(columns.values())))
    except InputError as error:
        if "perturbed" in columns and repr(columns["perturbed"]) in str(error):
            hint = "A file that holds only wild types is given with --wild-types."
            raise InputError(f"{path}: {error} {hint}") from error
        raise
    annotations = {k: data.annotations[v] for k, v in columns.items()}
    return replace(data, X=in_memory(data.X), annotations=annotations)


def _joined(parts: dict[Path, Dataset]) -> Dataset:
    import numpy as np
    import pandas as pd
    from scipy import sparse

    (first_path, first), blocks = next(iter(parts.items())), []
    for path, part in parts.items():
        if odd := sorted(set(part.feature_names) ^ set(first.feature_names)):
            raise InputError(
                f"{first_path} and {path} must hold the same genes, but only one of them has "
                f"{examples(odd)}. Leave those out of both."
            )
        blocks.append(part.X[:, pd.Index(part.feature_names).get_indexer(first.feature_names)])
    stack = sparse.vstack if any(map(sparse.issparse, blocks)) else np.vstack
    return replace(
        first,
        X=stack(blocks),
        y=None,
        sample_names=[name for part in parts.values() for name in part.sample_names],
        annotations={
            name: np.concatenate([part.annotations[name] for part in parts.values()])
            for name in first.annotations
        },
    )


def _infer(data: Dataset, options: dict[str, Any]) -> Network:
    from nearfar._networks import infer_network
    from nearfar._networks.files import read_gene_list

    keep = options["keep"]
    return infer_network(
        data.X,
        _perturbed_genes(data, options["control"]) if options["perturbed"] else None,
        regulators=options["regulators"] and read_gene_list(options["regulators"]),
        batches=data.annotations.get("batch"),
        n_features=int(keep) if keep and keep.isdecimal() else keep,
        feature_names=data.feature_names,
        random_state=options["seed"],
        **{name: options[name] for name in ("method", "fdr", "noise_aware")},
    )


def _perturbed_genes(data: Dataset, controls: tuple[str, ...]) -> list[str | None]:
    labels, genes = list(data.annotations["perturbed"]), set(data.feature_names)
    if unused := set(controls) - set(labels):
        raise InputError(
            f"No sample is labelled {examples(sorted(unused))} (--control). The labels are "
            f"{examples(dict.fromkeys(filter(None, labels)))}."
        )
    wild = {
        label
        for label in set(labels) - genes
        if re.sub(r"[\W_]+", "", (label or "").lower()) in CONTROLS
    }
    return [None if label in wild or label in controls else label for label in labels]


def _show(result: Network, recovery: Recovery | None, fdr: float) -> None:
    from nearfar._report.network import headline, recovery_sentence
    from nearfar._report.style import shortened

    click.echo()
    say(f"Design: {result.design}.")
    say(headline(result, fdr))
    hubs = [f"{shortened(hub.gene)} ({hub.links})" for hub in result.hubs.head(5).itertuples()]
    if hubs:
        say(f"The {counted(len(hubs), 'gene')} with most edges: {examples(hubs)}.")
    if recovery:
        say(recovery_sentence(recovery))
    for note in (*result.notes, *(recovery.notes if recovery else ())):
        click.echo(f"Note: {shortened(note, len(note))}", err=True)
