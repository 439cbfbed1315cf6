"""The goals, and their options. Nothing here loads a numeric library, so ``--help`` can read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from nearfar._core.errors import InputError, require_choice, require_count
from nearfar._goals.code_names import code_names


class Listing(NamedTuple):
    #: The role that it predicts. The first goal for a role, or for none, is the default.
    predicts: str | None
    options: tuple[str, ...] = ()


#: Each is the class of its name, in the module of its name.
GOALS = {
    "classify": Listing("label", ("max_features", "positive", "sensitivity", "specificity")),
    "regress": Listing("target", ("max_features",)),
    "survival": Listing("survival", ("max_features",)),
    "visualize": Listing(None, ("n_neighbors", "n_components")),
    "search": Listing(
        None,
        (
            *("recall", "n_neighbors", "n_bytes", "codes"),
            *("queries", "rerank", "collection_size", "faiss"),
        ),
    ),
    "cluster": Listing(None, ("n_clusters",)),
}


def _option(flag: str, kind: type, text: str) -> Any:
    return field(metadata={"flag": flag, "type": kind, "help": text})


@dataclass(frozen=True)
class Options:
    """The options of ``analyze`` that goals read, each with its flag."""

    max_features: int | None = _option("--max-features", int, "Find a panel of at most so many.")
    positive: str | int | None = _option("--positive", str, "The class that sensitivity is for.")
    sensitivity: float | None = _option("--sensitivity", float, "Set the threshold for this share.")
    specificity: float | None = _option("--specificity", float, "The same, for the other class.")
    recall: float = _option("--recall", float, "The share of neighbours to keep. Default: 0.9.")
    n_neighbors: int = _option("--neighbors", int, "How many neighbours count. Default: 10.")
    n_bytes: int | None = _option("--n-bytes", int, "Find the best recall in so many bytes.")
    codes: str | Sequence[str] | None = _option("--codes", str, "Those allowed, as in 8-bit,sign.")
    queries: object = _option("--queries", Path, "Typical queries. Default: held-out rows.")
    rerank: int | None = _option("--rerank", int, "How many to re-rank. Default: 10 a neighbour.")
    collection_size: int | None = _option("--collection-size", int, "The vectors to plan for.")
    faiss: bool = _option("--faiss", bool, "Choose for a faiss index, and write it.")
    n_components: int = _option("--dims", int, "The map's dimensions, 2 or 3. Default: 2.")
    n_clusters: int | None = _option("--clusters", int, "How many. Default: chosen.")
    autoencoder: bool = _option("--autoencoder", bool, "Try one too (slow; needs PyTorch).")
    time_budget: float | None = _option(
        "--time-budget", float, "Seconds; then no candidate starts."
    )

    def __post_init__(self) -> None:
        if not isinstance(self.recall, Real) or not 0 < self.recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1; got {self.recall!r}.")
        budget = self.time_budget
        if budget is not None and not (isinstance(budget, Real) and budget > 0):
            raise InputError(f"time_budget must be a positive number of seconds; got {budget!r}.")
        require_count("n_neighbors", self.n_neighbors)
        require_choice("n_components", require_count("n_components", self.n_components), (2, 3))
        wanted = [rate for rate in (self.sensitivity, self.specificity) if rate is not None]
        if len(wanted) > 1 or not all(isinstance(rate, Real) and 0 < rate < 1 for rate in wanted):
            raise InputError(
                "Give either sensitivity or specificity, as a share between 0 and 1 such as 0.9; "
                f"got {' and '.join(map(repr, wanted))}."
            )
        least = {
            "max_features": 1,
            "n_clusters": 2,
            "n_bytes": 1,
            "rerank": self.n_neighbors,
            "collection_size": 1,
        }
        for name in (name for name in least if getattr(self, name) is not None):
            require_count(name, getattr(self, name), least[name])
        code_names(self.codes)


def default_goal(role: str | None) -> str:
    return next(name for name, listing in GOALS.items() if listing.predicts == role)


def goal_class(name: str) -> Any:
    return getattr(import_module(f"nearfar._goals.{name}"), name.capitalize())
