"""From the evidence to one of three words, with the grounds in plain language."""

from dataclasses import dataclass

import numpy as np

from nearfar._core.errors import p_in_words
from nearfar._core.types import Array
from nearfar._diagnose.results import Dependence, Signal

#: Two clusters that no neighbour crosses give an agreement of 0.5, and must pass. Data with a
#: signal that distances barely show (20 of 2000 features apart by 2 sd) gives 0.1.
TRUSTED_AGREEMENT = 0.35
#: Agreement in noise has a standard deviation under 0.5/√N; this is four of them.
AGREEMENT_BY_CHANCE = 2.0
#: Contrast counts as real from that of Gaussian noise in this many dimensions.
FEW_DIMENSIONS = 14
#: Heavy-tailed or sparse noise reaches that contrast with more columns, so the data must also have
#: fewer columns than the first figure, or nearly all of its spread in as few as the second.
FEW_COLUMNS, FEW_LEADING_COLUMNS = 20, 10
#: The level of each test. Two tests are made, and together must stay well under 5%.
LEVEL = 0.01


@dataclass(frozen=True)
class Evidence:
    n_compared: float
    agreement: float
    contrast: float
    few_dimensions: bool
    dependence: Dependence | None
    signal: Signal | None

    @property
    def agreement_is_real(self) -> bool:
        return self.agreement > AGREEMENT_BY_CHANCE / np.sqrt(self.n_compared)

    @property
    def halves_agree(self) -> bool:
        return self.agreement_is_real and self.agreement >= TRUSTED_AGREEMENT


def has_few_columns(X: Array) -> bool:
    if X.shape[1] < FEW_COLUMNS:
        return True
    # Outliers fool the mean deviation, and sparse columns the upper quartile; nothing fools both.
    deviations = np.abs(X - np.median(X, axis=0))
    spreads = [deviations.mean(axis=0, dtype=np.float64), np.quantile(deviations, 0.75, axis=0)]
    squares = np.sort(spreads, axis=1) ** 2
    return bool(np.all(squares[:, -FEW_LEADING_COLUMNS:].sum(axis=1) >= 0.95 * squares.sum(axis=1)))


def judge(evidence: Evidence) -> tuple[str, str]:
    """Return the verdict and its explanation."""
    if evidence.halves_agree or evidence.few_dimensions:
        if _neighbors_miss_the_signal(evidence.signal):
            return "diluted", (
                "The nearest neighbours cannot be trusted for this outcome. They are stable, but "
                f"follow something else in the data. {_signal_grounds(evidence)}"
                f"{_prediction(evidence.signal)}"
            )
        return "meaningful", (
            "The nearest neighbours can be trusted as the data stand. "
            f"{_trust_grounds(evidence)}{_prediction(evidence.signal)}"
        )
    if grounds := _signal_grounds(evidence):
        return "diluted", (
            "The nearest neighbours cannot be trusted as the data stand: there is signal, but "
            f"noise drowns it in the distances. {grounds} {_doubt_grounds(evidence)}"
            f"{_prediction(evidence.signal)}"
        )
    return "noise-like", (
        "Nothing tells these nearest neighbours from those of pure noise. "
        f"{_doubt_grounds(evidence)}{_prediction(evidence.signal)} No test found structure, which "
        "is not proof that there is none."
    )


def _neighbors_miss_the_signal(signal: Signal | None) -> bool:
    """Stable distances are overruled only by a certain signal that the neighbours ignore."""
    return signal is not None and signal.p_value <= LEVEL / 3 and signal.neighbor_z < 1.64


def _trust_grounds(evidence: Evidence) -> str:
    if evidence.halves_agree:
        return (
            "Samples that are close by a random half of the features are also close by the other "
            f"half (agreement {evidence.agreement:.2f}, where noise gives 0 and the best is 1)."
        )
    return (
        "The data has few dimensions, so near and far differ: a typical sample is "
        f"{evidence.contrast:.1f} times as far away as the nearest one."
    )


def _doubt_grounds(evidence: Evidence) -> str:
    contrast = f"A typical sample is {evidence.contrast:.2f} times as far away as the nearest one"
    if np.isnan(evidence.agreement):
        return f"{contrast}."
    return (
        f"{contrast}, and neighbours by one half of the features are hardly neighbours by the "
        f"other (agreement {round(evidence.agreement, 2) + 0:.2f}, where noise gives 0 and the "
        "best is 1)."
    )


def _signal_grounds(evidence: Evidence) -> str:
    signal, dependence = evidence.signal, evidence.dependence
    if signal and signal.p_value <= LEVEL:
        outcome = "labels" if signal.measure == "accuracy" else "target"
        return (
            f"Some features follow the {outcome} more closely than chance allows "
            f"({p_in_words(signal.p_value)})."
        )
    if dependence and dependence.p_value <= LEVEL:
        return (
            "Some features move together more than chance allows "
            f"({p_in_words(dependence.p_value)})."
        )
    # A table of distances has no features to test, which leaves the distances themselves.
    if dependence is None and (evidence.agreement_is_real or (signal and signal.neighbor_z > 3)):
        return "The distances hold more structure than chance allows."
    return ""


def _prediction(signal: Signal | None) -> str:
    if signal is None:
        return ""
    if signal.measure == "accuracy":
        return (
            f" A sample's neighbours give its label {signal.neighbor_score:.0%} of the time; "
            f"guessing the largest class gives {signal.chance:.0%}."
        )
    return f" A sample's neighbours predict its target with R² {signal.neighbor_score:.2f}."
