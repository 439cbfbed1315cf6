"""How each kind of outcome is scored, chosen by and finished."""

from collections.abc import Callable
from dataclasses import dataclass

from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome
from nearfar._prove import links, measures
from nearfar._prove.intervals import SHARED_TRAINING, Interval, r2_with_interval
from nearfar._prove.measures import Estimate

Measure = Callable[[Design, Array], Estimate]


@dataclass(frozen=True)
class Scoring:
    name: str
    #: What is stated, what chooses among candidates, and in what a gain over covariates is given.
    score: Measure
    merit: Measure
    gain: Measure
    gain_name: str
    regression: links.Regression
    #: Whether the score is a share. Then candidates tie within the best one's standard error.
    is_share: bool = True

    def widening(self, design: Design, outputs: Array) -> float:
        """Return how much wider intervals must be after cross-validation."""
        return self.score(design, outputs).widening() if self.is_share else SHARED_TRAINING

    def interval(self, design: Design, outputs: Array, widening: float = 1.0) -> Interval:
        if self.is_share or design.coincides:
            return self.score(design, outputs).interval(widening)
        errors, targets = measures.deviations(design, outputs)
        return r2_with_interval(errors**2, targets, design, widening)[1]


CLASSES = Scoring(
    "balanced accuracy",
    measures.balanced_accuracy,
    measures.ranking_and_deciding,
    measures.auc,
    "AUC",
    links.logistic,
)
TARGETS = Scoring(
    "R²", measures.r_squared, measures.r_squared, measures.r_squared, "R²", links.linear, False
)
RISKS = Scoring(
    "Harrell's C", measures.concordance, measures.concordance, measures.concordance, "C", links.cox
)


def scoring_of(outcome: Outcome) -> Scoring:
    return RISKS if outcome.censored else TARGETS if outcome.numeric else CLASSES
