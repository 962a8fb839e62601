"""Better settings within a time budget, with an honest estimate of what they will score."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from knn_service import work
from knn_service.errors import Invalid, OutOfSpace
from knn_service.model import Choices, Model
from knn_service.model.settings import VOTE_SETTINGS, Fold, FoldChoices, Folds
from knn_service.quality.advice import never_predicted
from knn_service.quality.options import TuneOptions
from knn_service.quality.results import Candidate, Progress, Tuning
from knn_service.quality.split import Split, check_rows_to_spare
from knn_service.quality.tuning.budget import Budget
from knn_service.quality.tuning.cross_validation import CrossValidation, all_settings
from knn_service.quality.tuning.objectives import Objective
from knn_service.quality.tuning.recipes import Recipe, recipes
from knn_service.quality.tuning.trials import Trial, Verdict, choose

PROBE_ROWS = 128
PROBE_K = 100
MAX_QUERIES = 10_000
SEARCH_SHARE = 0.02  # of the budget, for one search of all queries
GUIDE_SHARE = 0.5  # of the search, so that the other recipes get their turn
ROWS_A_SECOND = 2000
MAX_ROWS = 500_000
CELLS_A_SECOND = 150_000
MAX_CELLS = 1 << 24
MAX_LISTED_WEIGHTS = 200
TRIAL_BYTES = 4 << 20  # what is kept of all the trials


@dataclass
class _Comparison:
    """Trials on the same queries, beside the current settings."""

    validation: CrossValidation
    current: Trial
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def of(cls, model: Model, split: Split, objective: Objective, places: np.ndarray) -> "_Comparison":
        validation = CrossValidation(model, split, objective, places)
        return cls(validation, validation.current())

    def verdict(self) -> Verdict:
        return choose(self.trials or [self.current], self.current, self.validation.panel.fold_of_bin)


def tune(model: Model, options: TuneOptions, on_progress: Callable[[Progress], None] = lambda progress: None) -> Tuning:
    """A table too large for the budget is searched on a sample, and the winner is then tried on all its rows."""
    budget = Budget(options.time_budget_s)
    check_rows_to_spare(model, model.settings.k)
    objective = Objective.of(model, options.objective, options.positive)
    split = Split.of(model, options)
    n_queries = int(np.clip(SEARCH_SHARE * budget.seconds * PROBE_ROWS / _search_time(model), 500, MAX_QUERIES))
    sample = _affordable_places(model, split, budget.seconds)
    is_sampled = len(sample) < model.n_rows
    until = 0.6 if is_sampled else 0.9
    work.reserve(TRIAL_BYTES + 3 * model.nbytes * len(sample) // model.n_rows)
    comparisons = []
    with budget.step(until):
        smaller, its_split = _sampled(model, split, sample)
        own = Objective.of(smaller, objective.name, objective.positive_label(model)) if is_sampled else objective
        comparisons.append(_Comparison.of(smaller, its_split, own, _first(its_split, its_split.scorable(), n_queries)))
    if not comparisons:  # the least that can be answered, however short the budget
        return _result(
            model, [_Comparison.of(model, split, objective, _first(split, split.scorable(), PROBE_ROWS))], budget
        )
    _search(comparisons[0], budget, until, on_progress)
    unsearched = np.setdiff1d(split.scorable(), sample)
    if len(unsearched) and comparisons[0].trials:
        with suppress(Invalid, OutOfSpace), budget.step(until=0.95):
            # The best k grows with the rows, so it is chosen again, on queries that the search never saw.
            final = _Comparison.of(model, split, objective, _first(split, unsearched, n_queries))
            final.trials.append(
                final.validation.run(Recipe("", _distance(comparisons[0].verdict().best.trial.settings)))
            )
            comparisons.append(final)
    return _result(model, comparisons, budget)


def _search_time(model: Model) -> float:
    """The seconds that `PROBE_ROWS` queries take."""
    points = model.rows.points(model.rows.sample(PROBE_ROWS))
    started = time.monotonic()
    model.search(points, PROBE_K)
    return (time.monotonic() - started) * PROBE_ROWS / len(points) + 1e-9


def _first(split: Split, places: np.ndarray, count: int) -> np.ndarray:
    """About `count` of the places: those with the lowest hashes, so that groups and copies stay whole."""
    hashes = split.hashes[places]
    if len(places) <= count:
        return places
    lowest = np.unique(hashes)[:2].max()  # two groups at least
    return places[hashes <= max(np.partition(hashes, count - 1)[count - 1], lowest)]


def _affordable_places(model: Model, split: Split, seconds: float) -> np.ndarray:
    cells = min(CELLS_A_SECOND * seconds, MAX_CELLS)
    limit = int(min(ROWS_A_SECOND * seconds, MAX_ROWS, cells / model.schema.width))
    limit = max(limit, 1000, 2 * model.settings.k)
    everyone = np.arange(model.n_rows)
    if model.n_rows <= 1.5 * limit:
        return everyone
    sample = _first(split, everyone, limit)
    if model.n_classes == 2 and np.ptp(model.rows.targets(model.rows.at(sample))) == 0:
        return everyone
    return sample


def _sampled(model: Model, split: Split, places: np.ndarray) -> tuple[Model, Split]:
    if len(places) == model.n_rows:
        return model, split
    return Model.restore(model.state, model.rows.table(model.rows.at(places))), split.take(places)


def _search(comparison: _Comparison, budget: Budget, until: float, report: Callable[[Progress], None]) -> None:
    model = comparison.validation.model
    planned = [Recipe("other votes", Choices()), *recipes(model)]
    if model.settings.tuned or model.state.guide:  # their distance has seen these rows, or is tried anew anyway
        del planned[0]
    report(_progress(comparison, "current settings", 0, budget))
    for done, recipe in enumerate(planned, 1):
        share = GUIDE_SHARE if recipe.changes.metric == "learned" else 1
        with suppress(Invalid), budget.step(until * share):  # some scalers do not suit some tables
            trial = comparison.validation.run(recipe)
            if all(_distance(trial.settings) != _distance(other.settings) for other in comparison.trials):
                comparison.trials.append(trial)
        if budget.elapsed > until * budget.seconds:
            budget.overrun |= done < len(planned)
            break
        report(_progress(comparison, recipe.name, done / len(planned), budget))


def _distance(settings: Choices) -> Choices:
    return Choices(**{name: value for name, value in settings if name not in VOTE_SETTINGS})


def _progress(comparison: _Comparison, stage: str, done: float, budget: Budget) -> Progress:
    trials = [comparison.current, *comparison.trials]
    losses = np.hstack([trial.losses for trial in trials])
    return Progress(
        stage=stage,
        fraction=min(1, max(done, budget.elapsed / budget.seconds)),
        candidates=losses.shape[1],
        best_score=comparison.validation.panel.scores(losses)[losses.sum(axis=0).argmin()],
        elapsed_s=budget.elapsed,
    )


def _result(model: Model, comparisons: list[_Comparison], budget: Budget) -> Tuning:
    last = comparisons[-1]
    panel = last.validation.panel
    verdict = last.verdict()
    expected, current = panel.scores(np.column_stack([verdict.losses, last.current.losses]))
    best = all_settings(model)
    chosen = verdict.best.trial.option(verdict.best.place)
    if last.trials and chosen == best.model_copy(update={"tuned": None}):
        current = expected  # settings that tuning would choose probably came from it, with the luck of that choice
        verdict = verdict._replace(is_better=False)
    if verdict.is_better:
        best = chosen.model_copy(update={"tuned": _folds(comparisons, verdict)})
    predicts = verdict.best.trial.predicts[verdict.best.place] if verdict.is_better else last.current.predicts[0]
    return Tuning(
        best=best,
        objective=panel.objective.name,
        score=expected if verdict.is_better else current,
        current_score=current,
        improved=verdict.is_better,
        candidates=[
            each for comparison in reversed(comparisons) for each in _candidates(comparison, verdict.best.trial)
        ],
        n_rows=len(panel.truth),
        n_training_rows=last.validation.model.n_rows,
        complete=not budget.overrun,
        elapsed_s=budget.elapsed,
        warnings=never_predicted(last.validation.model, panel.truth, predicts),
    )


def _folds(comparisons: list[_Comparison], verdict: Verdict) -> Folds:
    """For each fold of the search, what tuning would have chosen without it."""
    search = comparisons[0]
    on_all_rows = len(comparisons) > 1
    searched = search.verdict() if on_all_rows else verdict
    folds = []
    for number, (span, choice) in enumerate(zip(search.validation.folds, searched.by_fold, strict=False)):
        settings = choice.trial.option(choice.place, number)
        if on_all_rows and choice.trial is searched.best.trial:
            settings = replace(choice.trial, votes=verdict.best.trial.votes).option(verdict.best.place, number)
        chosen = FoldChoices(**{name: value for name, value in settings if name != "tuned"})
        folds.append(Fold(low=span.low, high=span.high, settings=chosen))
    return Folds(folds=folds, **dict(search.validation.columns))


def _candidates(comparison: _Comparison, winner: Trial) -> list[Candidate]:
    """Each k at its best threshold. Feature weights are written out more than once only for the winner, if few."""
    validation = comparison.validation
    found = []
    for trial in comparison.trials or [comparison.current]:
        losses = trial.losses.sum(axis=0)
        scores = validation.panel.scores(trial.losses)
        by_vote = {trial.votes[place][:2]: place for place in np.argsort(-losses, kind="stable").tolist()}
        in_full = len(trial.settings.feature_weights or ()) <= (MAX_LISTED_WEIGHTS if trial is winner else 0)
        for place in by_vote.values() if in_full else [int(losses.argmin())]:
            settings = trial.option(place).model_copy(update={"tuned": None})
            found.append(
                (
                    losses[place],
                    Candidate(settings=settings, score=scores[place], n_training_rows=validation.model.n_rows),
                )
            )
    return [candidate for _, candidate in sorted(found, key=lambda each: each[0])]
