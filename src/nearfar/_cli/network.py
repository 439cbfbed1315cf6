"""``nearfar network``: from expression under knockouts to an edge table and a report."""

from pathlib import Path
from typing import Any

import click

import nearfar
from nearfar._cli.inputs import data_options, input_paths, load_data, preprocessing_steps
from nearfar._cli.options import PATH, given, groups_option, out_folder, recorded_command
from nearfar._cli.showing import say
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import claim, require_writable

EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
@click.option("--perturbed", metavar="COL", help="The column of genes, guides, 'A+B' or drugs.")
@click.option("--control", metavar="NAME", multiple=True, help="A label that marks wild types.")
@click.option("--guides", metavar="FILE|COL", help="Each guide's gene; or the column of guides.")
@click.option("--unmeasured", metavar="NAME", multiple=True, help="A gene outside the data; 'all'.")
@click.option("--drug", metavar="NAME", multiple=True, help="A label that is a treatment.")
@click.option("--wild-types", type=PATH, metavar="FILE", help="A further file, all wild types.")
@click.option("--batch", metavar="COL", help="The column with each sample's batch.")
@groups_option
@click.option("--keep-depth", is_flag=True, help="Leave in each sample's depth, and raw counts.")
@click.option("--regulators", type=PATH, metavar="FILE", help="Candidate regulators, one a line.")
@click.option("--gold", type=EXISTING, metavar="FILE", help="Known edges, to score the result.")
@click.option(
    "--gold-complete", is_flag=True, help="All pairs that --gold leaves out are no edges."
)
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
@out_folder("network")
@data_options
def network(files: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Find which genes regulate which, from knockouts, knockdowns or co-variation.

    The samples of all FILEs are joined. Without --perturbed, links come from co-variation and
    have no direction. Single cells are pooled by replicate (--groups). Writes report.html,
    edges.csv (for Cytoscape) and network.graphml; with perturbations also effects.csv.
    """
    from nearfar._networks.files import read_gene_list
    from nearfar._networks.result import OUTPUTS
    from nearfar._report.network import headline, recovery_sentence
    from nearfar._report.style import shortened

    perturbed, wild = options["perturbed"], options["wild_types"]
    gold, keep = options["gold"], options["keep"]
    if options["label"] or options["target"]:
        raise click.UsageError("Name the column of perturbed genes with --perturbed.")
    for name in ("wild_types", "control", "guides", "unmeasured", "drug"):
        if options[name] and not perturbed:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --perturbed.")
    if options["gold_complete"] and not gold:
        raise click.UsageError("--gold-complete needs --gold.")
    guides = options["guides"]
    library = Path(guides) if guides and Path(guides).is_file() else None
    tables = [*files, *filter(None, [wild])]
    if len(set(tables)) < len(tables):
        raise InputError("A file is given twice, and its samples would count as replicates.")
    inputs = [path for table in tables for path in input_paths(table, options)]
    lists = filter(None, [options["regulators"], gold, library])
    require_writable([out / name for name in OUTPUTS], lists)
    folder = claim(out, OUTPUTS, "nearfar network", inputs, options["overwrite"])

    genes = read_gene_list(options["regulators"]) if options["regulators"] else ()

    def read(path: Path, column: str | None) -> Any:
        named = [column, options["batch"], guides if column and not library else None]
        wanted = dict.fromkeys(filter(None, named))
        try:
            return load_data(path, options | {"genes": genes}, annotations=list(wanted))
        except InputError as error:
            if column and repr(column) in str(error):
                hint = "A file that holds only wild types is given with --wild-types."
                raise InputError(f"{path}: {error} {hint}") from error
            raise

    result = nearfar.infer_network(
        {str(path): read(path, perturbed) for path in files},
        perturbed,
        wild_types=wild and read(wild, None),
        control=options["control"] or None,
        guides=library or guides,
        unmeasured=options["unmeasured"] or None,
        drugs=options["drug"] or None,
        groups=False if options["groups"] is False else None,
        batches=options["batch"],
        preprocessing=preprocessing_steps(options),
        n_features=int(keep) if keep and keep.isdecimal() else keep,
        random_state=options["seed"],
        **given(options, "method", "regulators", "fdr", "noise_aware", "keep_depth"),
    )
    recovery = gold and result.evaluate(gold, complete=options["gold_complete"])
    command = recorded_command()
    result.save(folder, recovery, title=examples(path.name for path in files), command=command)

    click.echo()
    say(f"Design: {result.design}.")
    say(headline(result))
    if hubs := [f"{shortened(hub.gene)} ({hub.links})" for hub in result.hubs.head(5).itertuples()]:
        say(f"The {counted(len(hubs), 'gene')} with most edges: {examples(hubs)}.")
    if recovery:
        say(recovery_sentence(recovery))
    for note in (*result.notes, *(recovery.notes if recovery else ())):
        click.echo(f"Note: {shortened(note, len(note))}", err=True)
    written = OUTPUTS[: 3 + (result._found.effects is not None) + (result.guides is not None)]
    say(f"Wrote {', '.join(written)} to {out}. Open {out / OUTPUTS[0]} in a browser.")
