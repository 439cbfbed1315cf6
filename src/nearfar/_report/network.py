"""The report on a gene network."""

import nearfar
from nearfar._core.errors import counted
from nearfar._networks.gold import Recovery
from nearfar._networks.result import Network
from nearfar._report.network_plots import hub_plot, network_plot, precision_recall_plot
from nearfar._report.page import picture, render

LISTED_EDGES = 25


def network_report(
    network: Network, recovery: Recovery | None, *, title: str, command: str, fdr: float
) -> str:
    found = len(network.edges) > 0
    return render(
        "network.html",
        network=network,
        recovery=recovery,
        title=title,
        command=command,
        version=nearfar.__version__,
        headline=headline(network, fdr),
        scored=recovery and recovery_sentence(recovery),
        best=network.edges.head(LISTED_EDGES).to_dict("records"),
        drawing=network_plot(network) if found else None,
        hubs=hub_plot(network) if found else None,
        curve=recovery and precision_recall_plot(recovery),
        picture=picture,
    )


def headline(network: Network, fdr: float) -> str:
    edges = network.edges
    if not len(edges):
        return "No edge stands out from the noise. More replicates or samples would help."
    n_up, n_undirected = int((edges.sign > 0).sum()), int((~edges.directed).sum())
    noun, up, down = ("edge", "activating", "repressing")
    if n_undirected:
        noun, up, down = ("link", "positive", "negative")
    text = f"Found {counted(len(edges), noun)}: {n_up:,} {up} and {len(edges) - n_up:,} {down}."
    if n_undirected:
        return f"{text} The direction of {n_undirected:,} is unknown."
    if "q_value" in edges:
        return f"{text} Up to about {100 * fdr:.3g}% of them are expected to be due to chance."
    return f"{text} How many are false cannot be estimated here."


def recovery_sentence(recovery: Recovery) -> str:
    return (
        f"Against {counted(recovery.n_known, 'known edge')}: sensitivity "
        f"{recovery.sensitivity:.2f}, precision {recovery.precision:.2f}, false-positive rate "
        f"{recovery.false_positive_rate:.2g}. All pairs ranked by score: AUPR {recovery.aupr:.3f} "
        f"({recovery.chance:.2g} by chance), AUROC {recovery.auroc:.3f}."
    )
