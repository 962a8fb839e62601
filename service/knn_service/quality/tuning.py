"""Better settings within a time budget, with an honest estimate of what they will score."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from knn_service import work
from knn_service.errors import Invalid, OutOfSpace
from knn_service.model import Choices, Model
from knn_service.quality import scoring
from knn_service.quality.budget import Budget
from knn_service.quality.cross_validation import CrossValidation, Recipe, all_settings
from knn_service.quality.recipes import recipes
from knn_service.quality.results import Candidate, Progress, Tuning
from knn_service.quality.trials import Trial, Verdict, choose, measure, trial_of

PROBE_ROWS = 128
MAX_QUERIES = 10_000
SEARCH_SHARE = 0.02  # of the budget, for one search of all queries
ROWS_A_SECOND = 2000
MAX_ROWS = 500_000
CELLS_A_SECOND = 150_000
MAX_CELLS = 1 << 24
MAX_LISTED_WEIGHTS = 200


@dataclass
class _Comparison:
    """Trials on the same queries. The first is of the current settings."""

    model: Model
    truth: np.ndarray
    n_training_rows: int
    trials: list[Trial] = field(default_factory=list)

    def add(self, trial: Trial) -> None:
        """Weights from an earlier tuning have seen every label, so a trial that learns them anew stands in for them."""
        if self.trials and _same_distance(trial.settings, self.trials[0].settings):
            if trial.settings.feature_weights and self.model.settings.k in trial.ks:
                self.trials[0] = trial
        else:
            self.trials.append(trial)

    def scores(self, trial: Trial) -> np.ndarray:
        return self.score(trial.losses.sum(axis=0) / len(self.truth))

    def score(self, mean_losses: np.ndarray) -> np.ndarray:
        return scoring.score(mean_losses, scoring.loss_unit(self.model, self.truth))

    @property
    def current_losses(self) -> np.ndarray:
        return self.trials[0].losses[:, self.trials[0].place_of(self.model.settings.k, self.model.settings.weights)]

    def verdict(self) -> Verdict:
        return choose(self.trials, self.current_losses, len(self.truth))


def tune(model: Model, time_budget_s: float, on_progress: Callable[[Progress], None] = lambda progress: None) -> Tuning:
    """A table too large for the budget is searched on a sample, and the winner is then tried on all its rows."""
    budget = Budget(time_budget_s)
    comparisons = [_probe(model)]
    n_queries = int(np.clip(SEARCH_SHARE * time_budget_s * PROBE_ROWS / _search_time(model), 500, MAX_QUERIES))
    rows = _affordable_rows(model, time_budget_s)
    sampled = len(rows) < model.n_rows
    search = _search(model, rows, n_queries, budget, 0.6 if sampled else 0.9, on_progress)
    if search:
        comparisons = [search]
    if search and sampled:
        with suppress(Invalid, OutOfSpace), budget.step(until=0.95):
            comparisons.append(_on_all_rows(model, search.verdict().trial.settings, rows, n_queries))
    return _result(comparisons, budget)


def _probe(model: Model) -> _Comparison:
    """The least that can be answered, however short the budget."""
    rows = scoring.fair_rows(model, PROBE_ROWS)
    return _Comparison(model, model.rows.targets(rows), model.n_rows, [_as_it_is(model, rows)])


def _search_time(model: Model) -> float:
    """The seconds that `PROBE_ROWS` queries take."""
    rows = model.rows.sample(PROBE_ROWS)
    clock = Budget(0)
    model.leave_one_out(rows, int(_ks(model, model.n_rows)[-1]))
    return clock.elapsed * PROBE_ROWS / len(rows) + 1e-9


def _as_it_is(model: Model, rows: np.ndarray) -> Trial:
    ks = _ks(model, model.n_rows)
    return trial_of(all_settings(model), ks, measure(model, rows, ks))


def _max_k(n_rows: int) -> int:
    return min(n_rows - 1, int(np.clip(2 * n_rows**0.5, 30, 100)))


def _ks(model: Model, n_rows: int) -> np.ndarray:
    return np.union1d(np.arange(1, _max_k(n_rows) + 1), [model.settings.k])


def _affordable_rows(model: Model, seconds: float) -> np.ndarray:
    cells = min(CELLS_A_SECOND * seconds, MAX_CELLS)
    limit = int(min(ROWS_A_SECOND * seconds, MAX_ROWS, cells / len(model.schema.features)))
    limit = max(limit, 1000, 2 * model.settings.k)
    return model.rows.all() if model.n_rows <= 1.5 * limit else model.rows.sample(limit)


def _search(
    model: Model, rows: np.ndarray, n_queries: int, budget: Budget, until: float, report: Callable[[Progress], None]
) -> _Comparison | None:
    comparison = None
    planned = recipes(model, len(rows))
    work.reserve(len(planned) * 64 * 256 * _max_k(len(rows)) + 8 * len(rows) * len(model.schema.features))
    with budget.step(until):
        validation = CrossValidation(model, rows, n_queries, _max_k(len(rows)))
        current = validation.run(Recipe("current settings", Choices()), _ks(model, len(rows)))
        comparison = _Comparison(model, validation.truth, len(rows), [current])
    if comparison is None:
        return None
    report(_progress(comparison, "current settings", 0, budget))
    for done, recipe in enumerate(planned, 1):
        with suppress(Invalid), budget.step(until):  # some scalers do not suit some tables
            comparison.add(validation.run(recipe))
        if budget.overrun:
            break
        report(_progress(comparison, recipe.name, done / len(planned), budget))
    return comparison


def _on_all_rows(model: Model, finalist: Choices, searched: np.ndarray, n_queries: int) -> _Comparison:
    """The best k grows with the rows, so it is chosen again, on queries that the search never saw."""
    rival = model if _same_distance(finalist, all_settings(model)) else model.refit(finalist)
    everyone = model.rows.all()
    rows = np.delete(everyone, np.searchsorted(everyone, searched))
    rows = scoring.unseen(model, np.random.default_rng(0).choice(rows, min(len(rows), 8 * n_queries), replace=False))
    rival_rows = rows if rival is model else scoring.unseen(rival, np.searchsorted(everyone, rows))
    rival_rows = rival_rows[:n_queries]
    rows = rival_rows if rival is model else everyone[rival_rows]
    comparison = _Comparison(model, model.rows.targets(rows), model.n_rows, [_as_it_is(model, rows)])
    if rival is not model:
        comparison.add(replace(_as_it_is(rival, rival_rows), settings=finalist))
    return comparison


def _same_distance(one: Choices, other: Choices) -> bool:
    return all(
        getattr(one, name) == getattr(other, name)
        for name in ("p", "metric", "scaler", "feature_weights", "projection")
    )


def _progress(comparison: _Comparison, stage: str, done: float, budget: Budget) -> Progress:
    return Progress(
        stage=stage,
        fraction=min(1, max(done, budget.elapsed / budget.seconds)),
        candidates=sum(trial.losses.shape[1] for trial in comparison.trials),
        best_score=max(comparison.scores(trial).max() for trial in comparison.trials),
        elapsed_s=budget.elapsed,
    )


def _result(comparisons: list[_Comparison], budget: Budget) -> Tuning:
    last = comparisons[-1]
    verdict = last.verdict()
    expected, current = last.score(np.array([verdict.loss, last.current_losses.sum() / len(last.truth)]))
    chosen = verdict.trial.option(verdict.place)
    if chosen == all_settings(last.model):
        current = expected  # settings that tuning would choose probably came from it, with the luck of that choice
    return Tuning(
        best=chosen if verdict.is_better else all_settings(last.model),
        score=expected if verdict.is_better else current,
        current_score=current,
        improved=verdict.is_better,
        candidates=[each for comparison in reversed(comparisons) for each in _candidates(comparison, verdict.trial)],
        n_rows=len(last.truth),
        n_training_rows=last.n_training_rows,
        complete=not budget.overrun,
        elapsed_s=budget.elapsed,
    )


def _candidates(comparison: _Comparison, winner: Trial) -> list[Candidate]:
    """Every k, except that feature weights are written out more than once only for the winner, and if they are few."""
    candidates = []
    for trial in comparison.trials:
        scores = comparison.scores(trial)
        n_weights = len(trial.settings.feature_weights or ())
        in_full = n_weights <= (MAX_LISTED_WEIGHTS if trial is winner else 0)
        candidates += [
            Candidate(settings=trial.option(place), score=scores[place], n_training_rows=comparison.n_training_rows)
            for place in (range(len(scores)) if in_full else [int(trial.risks.sum(axis=0).argmin())])
        ]
    return sorted(candidates, key=lambda candidate: -candidate.score)
