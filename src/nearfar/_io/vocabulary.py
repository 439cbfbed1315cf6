"""Names that say what a column or row holds. Each is matched whole, against ``word_key``."""

import re
from collections.abc import Sequence

from nearfar._io.names import word_key

SAMPLE_ID = re.compile(
    r"(sample|subject|patient|specimen|individual|participant|case|array|well)s?_?"
    r"(id|name|no|nr|number|code)?|(cell|obs)_?(id|names?|barcode)?|barcodes?|run|geo_accession"
)
GENE_ID = re.compile(
    r"((ensembl|entrez|hgnc|mgi|official)_?)?(gene|probe|probe_?set|transcript|protein|feature|"
    r"mirna|otu|asv|metabolite|locus|symbol)s?_?(id|ids|name|names|symbol|symbols|tag)?|id_ref|"
    r"(entrez|ensembl)_?(id)?|hugo_symbol|(tracking|target)_id|var_names?"
)
#: What pandas and R call the row numbers that they write, and read back.
INDEX = re.compile(r"|#|index|idx|row|unnamed_\d+")
#: What pandas, R and nearfar call a column that was given no name.
PLACEHOLDER = re.compile(r"\d+|x|v1")
ANY_ID = re.compile(rf"{INDEX.pattern}|id|names?|no|nr|row_?(names?|id)?|\w+_id|identifier")
LABEL = re.compile(
    r"(\w+_)?(labels?|class|target|group|outcome|diagnosis|condition|phenotype|status|type)|"
    r"y|classes|response|category|subtype|treatment|genotype|celltype|gnd|(class|label)_?(name|code|no)"
)
#: The names that leave no doubt, so that a format's label is taken without being asked for.
Y = re.compile(
    r"((train|test|val|valid)_?)?(y|labels?|gnd|targets?|class)(_?(train|test|val|valid))?"
)
CLASSES = re.compile(rf"{Y.pattern}|{LABEL.pattern}|person|cluster")
GENOTYPE = re.compile(r"wt|wild_?type|het(ero\w*)?|hom(o\w*)?|flox\w*|mutant|missense")
DESIGN = re.compile(r"batch|cluster|replicate|plate|donor|tissue|event|censor(ed|ing)?")
_ENDPOINT = (
    r"(os|dss|dfs|dfi|pfs|pfi|rfs|efs|dmfs|mfs|tdm|ttp|tte|surv|fu|follow_?up|death|event|relapse|"
    r"recurrence|progression|(\w+_)?survival)"
)
_UNIT = r"(time|days?|weeks?|months?|years?|yrs)"
FOLLOW_UP = re.compile(
    rf"time(_(in_)?{_UNIT})?|(\w+_)?survival|(last_)?follow_?up|{_ENDPOINT}(_?(in_)?{_UNIT})+|"
    rf"(t|{_UNIT})_(to_)?(last_)?{_ENDPOINT}"
)
#: As a target these are times too. Among features they may be genes, or known from the start.
DURATION = re.compile(rf"t|duration|{_UNIT}|{_ENDPOINT}|{_UNIT}_to_\w+")
EVENT = re.compile(
    rf"(is_)?(dead|died|deceased|alive|cens(or(ed|ing)?)?)|cnsr|(vital_?)?status|(e_)?{_ENDPOINT}|"
    rf"({_ENDPOINT}|censor(ing)?)_?(event|stat|status|ind|indicator|observed|cens(or(ed)?)?)|"
    rf"(event|status)_{_ENDPOINT}"
)
#: Two of these words are genes of the fly.
FLY_GENES = ("y", "rin")
#: These are the features of a small clinical table, and annotations beside thousands of genes.
COVARIATE = re.compile(r"age|sex|gender|stage|grade|dose|day|time|weight|bmi|survival|purity|rin")
GENE_ANNOTATION = re.compile(
    r"((gene|exon|exonic|transcript|tx|cds|feature|eff|effective|merged|union|chrom)_?)?"
    r"(length|len|width|size|start|end|stop|strand|position)(_bp|_kb|_position)?|chr(om(osome)?)?|"
    r"(percent_)?gc(_content|_percent)?|gweight"
)
STATISTIC = re.compile(
    r"basemean|aveexpr|log2?_?(fc|fold_?change|cpm)|lfcse|p_?val(ue)?|padj|adj_p_val|q_?val(ue)?|fdr"
)
#: What STAR and htseq-count call the reads of no gene.
UNASSIGNED = re.compile(
    r"n_(unmapped|multimapping|nofeature|ambiguous)|"
    r"no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique"
)
DECOY = re.compile(r"(\w+_)?(reverse|decoy|contaminant)s?(_\w+)?|only_identified_by_site")
VARIABLE = re.compile(r"(variable|analyte|marker|compound|peptide|taxon|assay|parameter)(_\w+)?")
TIME = re.compile(r"(\w+_)?(t|time\w*|date|year|day|hour|min|sec|s|ms|age|\w+_id|id)(_\w+)?")
KIND = re.compile(r"(\w+_)?(type|class|group|status|category)")
AXIS = re.compile(
    r"(wave_?(number|length)s?|(raman|chemical)_?shift|frequency|energy|m_?z|ppm|nm|cm_1|2_?theta)"
    r"(_\w{1,5})?"
)
#: What a program's report adds to a sample's name.
QUANTITY = re.compile(
    r"(\w+_)?(intensity|ibaq|abundances?|area|height|quantity|signal|counts?|tpm|[fr]pkm|cpm|raw|"
    r"norm(ali[sz]ed)?)(_\w+)?"
)
REGULATOR = re.compile(r"(regulator|tf|transcription_factor)s?(_?(id|name|symbol|gene))?|source")
REGULATED = re.compile(r"targets?(_\w+)?|to")
SUMMARY = re.compile(
    r"(\w+_)?(totals?|sum|mean|average|avg|median|sd|std(ev)?|var(iance)?|min|max)(_\w+)?"
)

#: Ensembl, Affymetrix, Illumina, methylation, RefSeq, FlyBase, WormBase and Arabidopsis ids.
GENE_CODE = re.compile(
    r"ENS[A-Z]*[GT]\d{11}.*|.+_at|ILMN_\d+|cg\d{8}|[NX][MR]_\d+.*|FBgn\d+|WBGene\d+|AT\dG\d{5}.*"
)
#: Genes that nearly every expression table has.
COMMON_GENES = frozenset({"ACTB", "B2M", "GAPDH", "HPRT1", "MYC", "PGK1", "RPLP0", "TBP", "TP53"})


def says(pattern: re.Pattern[str], name: str) -> bool:
    return len(name) < 200 and pattern.fullmatch(word_key(name)) is not None


def is_id_name(name: str) -> bool:
    return any(says(pattern, name) for pattern in (SAMPLE_ID, GENE_ID, ANY_ID))


def matching(patterns: Sequence[re.Pattern[str]], names: Sequence[str]) -> list[int]:
    """Return the positions of the names that match any pattern."""
    either = re.compile("|".join(pattern.pattern for pattern in patterns))
    # Of these words only "Unnamed: 0" ends in a digit, as most feature names do.
    plausible = (at for at, name in enumerate(names) if not name[-1:].isdigit() or ":" in name)
    return [at for at in plausible if says(either, names[at])]


def look_like_genes(names: Sequence[str]) -> bool:
    some = names[:: max(1, len(names) // 100)]
    coded = sum(GENE_CODE.fullmatch(name) is not None for name in some)
    return 2 * coded > len(some) or len(COMMON_GENES.intersection(map(str.upper, names))) >= 3
