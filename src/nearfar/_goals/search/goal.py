"""The contest among codes, and the proof of its winner."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import ceil
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from nearfar._compute.memory import memory_budget, size_in_words
from nearfar._compute.stored import Stored, in_memory
from nearfar._core.errors import InputError
from nearfar._core.types import Matrix, is_sparse
from nearfar._data.dataset import Dataset
from nearfar._goals.goal import Choice, Goal
from nearfar._goals.search import files, telling
from nearfar._goals.search.families import PRECISION, RERANK_PRECISION, Curve, Family, Setting
from nearfar._goals.search.queries import held_out, own_queries, split_rows
from nearfar._goals.search.results import CodeCurve, Retrieval
from nearfar._goals.search.shortlist import shortlist
from nearfar._goals.search.trials import KNOWN, Examiner, Outcome, Queries, Trial, nested_subsets
from nearfar._goals.search.workshop import Workshop, served
from nearfar._goals.views import plain_view
from nearfar._io.for_model import remember
from nearfar._methods.codes.code import RERANK_FACTOR
from nearfar._methods.codes.export import load_faiss, require_exportable
from nearfar._methods.codes.quantizer import most_axes
from nearfar._methods.codes.scalar import Uncoded
from nearfar._methods.fitting import fit_steps, steps_of, through_steps
from nearfar._methods.steps import assemble_model
from nearfar._prove.contest import CandidateScore, Contest
from nearfar._report.panels import Panel

#: Of a larger collection, a stand-in of so many rows serves for choosing. All rows score.
MOST_POOLED = 30_000
N_WORST, FEW_QUERIES = 10, 100


class Search(Goal):
    measure, streams, searches = "recall", True, True
    rule = "the smallest code that reaches the target, or the best within the bytes allowed,"

    def run(self) -> Choice:
        task, options, k = self.task, self.options, self.options.n_neighbors
        self._check()
        own, n_rows = options.queries is not None, len(task.data.samples)
        self.planned = options.collection_size if options.collection_size != n_rows else None
        self.n_vectors = self.planned or n_rows
        split = split_rows(task, own, self.planned is not None, self.rng)
        self.raw, design = in_memory(task.values(split.fitted)), task.design.take(split.fitted)
        self.preparing, train = fit_steps(task.first_steps, self.raw, design)
        X = through_steps(self.preparing, task.values())
        if own:
            choosing, scoring = own_queries(options.queries, self._model([]), task, self.rng)
        else:
            choosing, scoring = held_out(X, task.design, split.asking)
        chooser, scorer = self._examiners(X, split.stored, choosing, scoring, train.shape[0])

        bytes_before, as_is = self._as_it_is()
        families = shortlist(self, train.shape[0], as_is[0])
        nothing = Setting(families[0], task.n_features, as_is[1], as_is[0], 0, chooser.perfect())
        examples = choosing.Q if own else None
        workshop = Workshop(train, design, examples, chooser, task.seed, options.faiss)
        contest = Contest(families, task.deadline)
        curves, best, best_reranked = self._compare(contest, workshop, nothing)
        winner = self._winner(best, nothing, attrgetter("recall"))
        second = self._winner(best_reranked, nothing, attrgetter("rerank_recall"))

        def proven(setting: Setting) -> tuple[Any, Outcome, Outcome | None]:
            """Return its model, and what the scoring queries get from that and from its index."""
            if setting is nothing:
                model, outcome = self._model([as_is[1]], len(task.preprocessing)), scorer.perfect()
                return model, outcome, outcome if files.can_export(model) else None
            *reduction, code = steps = workshop.steps(setting)
            model, examiner = self._model(steps), scorer.after(reduction)
            outcome = in_faiss = examiner.measure(code, codes := examiner.encode(code))
            if (uncorrected := served(code)) is not code:
                in_faiss = examiner.measure(uncorrected, codes)
            return model, outcome, in_faiss if files.can_export(model) else None

        model, (recall, reranked), in_faiss = proven(winner)
        rerank_model, rerank = model, reranked
        if second is not winner:
            rerank_model, (_, rerank), _ = proven(second)
        embedding, code, coded = self.embedding(model), steps_of(model)[-1], second is not nothing
        worst = np.argsort(recall.each, kind="stable")[: min(N_WORST, np.sum(recall.each < 1))]
        shown = curves.get(winner.family) or next(iter(curves.values()), None)
        details = Retrieval(
            n_neighbors=k,
            target_recall=float(options.recall),
            target_bytes=options.n_bytes,
            code=winner.family.key or None,
            n_bytes=winner.n_bytes,
            codebook_bytes=winner.codebook_bytes,
            bytes_before=bytes_before,
            bytes_after=self._stored(winner, nothing, bytes_before),
            n_dimensions=embedding.shape[1],
            metric=self._searched_by(winner is nothing),
            collection_size=self.n_vectors,
            estimated=self.planned is not None,
            own_queries=own,
            index_recall=in_faiss and in_faiss.plain.mean,
            index_bytes=in_faiss and code.index_bytes_ + 8 * files.has_numbers_as_ids(task.data),
            rerank_candidates=chooser.depth,
            rerank_code=second.family.key or None,
            rerank_bytes=second.n_bytes if coded else None,
            rerank_dimensions=steps_of(rerank_model)[-1]._n_features_out if coded else None,
            rerank_recall=rerank.mean if coded else None,
            families=tuple(
                CodeCurve.of(family, curve.settings, best.get(family), best_reranked.get(family))
                for family, curve in curves.items()
            ),
            **CodeCurve.by_dimension(shown.settings if shown else []),
            worst_rows=(scoring.rows if own else task.rows[scoring.rows])[worst],
            worst_recall=recall.each[worst],
            rerank_model=rerank_model if coded else None,
            _writes_index=options.faiss and in_faiss is not None,
        )
        self._caution(details, scoring, winner is nothing, train.shape[0])
        contest.record(winner.family, winner.outcome.plain[:2], n_dimensions=embedding.shape[1])
        contest.note(winner.family, n_bytes=winner.n_bytes)
        counts = len(choosing.rows), len(scoring.rows), train.shape[0], len(split.stored)
        return self.choice(
            contest,
            winner.family,
            score=recall.mean,
            interval=recall.interval,
            baseline=k / ((self.planned or len(task)) - (not own)),
            unreduced_score=1.0,
            methods=telling.methods(details, task, winner.family.name, *counts, MOST_POOLED),
            details=details,
            model=model,
            embedding=embedding,
            _winner=replace(winner.family, advice=winner.family.advice.format(winner.size)),
            _views=(plain_view(embedding, self.rng),),
        )

    @staticmethod
    def words(choice: Choice) -> tuple[str, str]:
        return telling.advice(choice), telling.worth(choice)

    @staticmethod
    def panels(choice: Choice, data: Dataset) -> dict[str, Panel]:
        return telling.panels(choice, data)

    @staticmethod
    def rank(choice: Choice, entry: CandidateScore) -> Any:
        found, score = choice.details, entry.score or 0
        short = found.target_bytes is not None or score < found.target_recall
        return (short, -score if short else entry.n_bytes)

    @staticmethod
    def write(choice: Choice, data: Dataset, folder: Path) -> None:
        files.write(choice, data, folder)

    def _check(self) -> None:
        task, options, k = self.task, self.options, self.options.n_neighbors
        n, available = len(task), task.design.n_outside
        if n < 16 or min(n - 2 * (n // 8), available) < 2 * k:
            raise task.design.refusal(
                f"Searching for {k} neighbours needs at least {max(16, 3 * k)} distinct samples, "
                f"and there are {available + 1}. Ask for fewer neighbours."
            )
        if (options.collection_size or np.inf) < len(task.data.samples):
            raise InputError(
                f"collection_size is {options.collection_size:,}, but the data already has "
                f"{len(task.data.samples):,} vectors. Give the size that it will grow to."
            )
        if (
            options.queries is not None or options.faiss
        ) and task.diagnosis.metric == "precomputed":
            raise InputError("Queries and a faiss index need vectors, not a table of distances.")
        if options.faiss:
            require_exportable(task.first_steps)
            load_faiss()

    def _examiners(
        self, X: Matrix, stored: Any, choosing: Queries, scoring: Queries, n_fitted: int
    ) -> tuple[Examiner, Examiner]:
        task, k, subsets = self.task, self.options.n_neighbors, [stored]
        if self.planned:
            subsets = nested_subsets(task.design, stored, k, self.rng)
            if len(subsets) < 3:
                raise task.design.refusal(
                    f"{len(task):,} samples are too few to tell how recall falls with size. Give "
                    f"at least {50 * k:,} distinct ones, or leave out collection_size."
                )
        depth = self.options.rerank or max(k, min(RERANK_FACTOR * k, self.n_vectors // 5))
        depth = min(depth, self.n_vectors if self.planned else task.design.n_outside)
        # A pooled row is held as it is and projected, in float64; a quarter of the limit may go so.
        held = X.nbytes if isinstance(X, Stored) else 8 * (X.nnz if is_sparse(X) else X.size)
        row_bytes = held / X.shape[0] + 8 * most_axes(n_fitted, task.n_features)
        most = int(np.clip(memory_budget() / 4 / row_bytes, KNOWN * k * FEW_QUERIES, None))
        most = min(most, max(MOST_POOLED, KNOWN * k * FEW_QUERIES))
        if len(stored) > most:
            choosing = choosing.take(slice(most // (KNOWN * k)))

        def trials(queries: Queries) -> Iterable[Trial]:
            for rows in subsets:
                values = X if len(rows) == X.shape[0] else X[rows]
                yield Trial.of(values, task.design.groups[rows], queries, task.metric, k)

        pooled = [trial.pooled(most, self.rng) for trial in trials(choosing)]
        chooser = Examiner.of(pooled, depth, self.planned)
        return chooser, Examiner.of(list(trials(scoring)), depth, self.planned)

    def _as_it_is(self) -> tuple[int, tuple[int, Any]]:
        """Return the bytes of the data; and of a vector that is left as it is, with that code."""
        task, data = self.task, self.task.data
        given = data.X.dtype if data.value_type is None else data.value_type
        kept = task.prepared.dtype if task.preprocessing else given
        sparse = is_sparse(task.prepared) or getattr(task.prepared, "density", None) is not None
        code = Uncoded(kept.name, sparse=sparse, **task.metric.options)
        code.n_features_in_ = task.n_features
        each = ceil(stored_bytes(task.prepared, kept) / len(data.samples))
        return stored_bytes(data.X, given) * self.n_vectors // len(data.samples), (each, code)

    def _compare(
        self, contest: Contest, workshop: Workshop, nothing: Setting
    ) -> tuple[dict[Family, Curve], dict[Family, Setting], dict[Family, Setting]]:
        """Return each family's curve, and its best setting without re-ranking and with it."""
        target, budget = self.options.recall, self.options.n_bytes
        curves, best, best_reranked = dict[Family, Curve](), {}, {}

        def trial(family: Any) -> None:
            if family.unreduced:
                contest.record(
                    family, (1.0, 0.0), n_dimensions=nothing.size, n_bytes=nothing.n_bytes
                )
                return
            if not (curve := workshop.curve(family, budget)).sizes:
                contest.note(family, status="skipped", reason=f"It takes over {budget:,} bytes.")
                return
            curve.climb(lambda setting: budget is None and setting.recall >= target)
            if budget is None:
                plain = curve.least(attrgetter("recall"), target, PRECISION)
                second = curve.least(attrgetter("sure_rerank_recall"), target, RERANK_PRECISION)
            else:
                small = [setting for setting in curve.settings if setting.n_bytes <= budget]
                plain = max(small, key=attrgetter("recall"), default=None)
                second = max(small, key=attrgetter("rerank_recall"), default=None)
            curves[family] = curve
            best.update({family: plain} if plain else {})
            best_reranked.update({family: second} if second else {})
            shown = plain or max(curve.settings, key=attrgetter("recall"))
            sizes = {"n_dimensions": shown.code._n_features_out, "n_bytes": shown.n_bytes}
            contest.record(family, shown.outcome.plain[:2], **sizes)

        contest.run(trial)
        if not curves and (failure := contest.first_failure()):
            raise InputError(f"No code could be fitted. {failure}")
        return curves, best, best_reranked

    def _winner(
        self, best: dict[Family, Setting], nothing: Setting, merit: Callable[[Setting], float]
    ) -> Setting:
        """Doing nothing wins unless a code saves room, codebook and all, or was asked for."""
        budget, asked, settings = self.options.n_bytes, self.options.codes, list(best.values())
        if budget is not None:
            if nothing.n_bytes <= budget and not (asked and settings):
                return nothing
            if not settings:
                raise InputError(
                    f"None of the codes that were tried fits in {budget:,} bytes. Raise n_bytes, "
                    "or allow more codes."
                )
            return max(settings, key=lambda setting: (merit(setting), -setting.n_bytes))
        room = nothing.n_bytes * self.n_vectors
        saving = [s for s in settings if s.n_bytes * self.n_vectors + s.codebook_bytes < room]
        eligible = settings if asked else saving
        return min(
            eligible, key=lambda setting: (setting.n_bytes, setting.codebook_bytes), default=nothing
        )

    def _stored(self, winner: Setting, nothing: Setting, bytes_before: int) -> int:
        same = winner is nothing and not self.task.preprocessing
        return bytes_before if same else winner.n_bytes * self.n_vectors

    def _searched_by(self, unreduced: bool) -> str:
        metric = self.task.metric
        if unreduced or metric.product:
            return metric.title
        return "cosine" if metric.angular else "euclidean"

    def _model(self, steps: list[Any], n_preparing: int | None = None) -> Any:
        names = self.task.data.feature_names
        model = assemble_model(self.preparing[:n_preparing], steps, self.raw, names)
        remember(model, self.task.data)
        return model

    def _caution(self, found: Retrieval, scoring: Queries, unreduced: bool, n_fitted: int) -> None:
        if self.task.diagnosis.verdict != "meaningful":
            self.caution(
                "noise", "The true neighbours are not meaningful, so they are worth little."
            )
        if (n_queries := scoring.design.n_groups) < FEW_QUERIES:
            self.caution("few_samples", f"With only {n_queries} queries, the size found is rough.")
        if found.estimated and not unreduced:
            self.caution(
                "estimate",
                f"The recall among {found.collection_size:,} vectors is an estimate, from how it "
                f"falls in nested subsets. The code learnt from {n_fitted:,} vectors, and may be "
                "smaller if it sees more. Run again when the collection has grown.",
            )
        if (
            total := found.bytes_after + found.codebook_bytes
        ) > found.bytes_before and not unreduced:
            self.caution(
                "larger",
                f"With its codebook this takes {size_in_words(total)}, and the data as it is takes "
                f"{size_in_words(found.bytes_before)}. It saves no room for this collection.",
            )
        if self.options.faiss and not found._writes_index:
            self.caution("no_index", "faiss has no steps like the winner's, so it gets no index.")


def stored_bytes(X: Matrix, dtype: np.dtype) -> int:
    """Return the room that a matrix takes with values of that type; a sparse one as CSR."""
    (n, m), density = X.shape, getattr(X, "density", None)
    if not is_sparse(X) and density is None:
        return n * m * dtype.itemsize
    n_values = X.nnz if density is None else round(density * n * m)
    return n_values * dtype.itemsize + (n_values + n + 1) * (4 if n_values < 2**31 else 8)
