"""Learning a model's metric again, away from the writes that made that due."""

from collections.abc import Callable
from functools import partial

from knn_service import work
from knn_service.errors import Invalid, OutOfSpace
from knn_service.model import NOT_REFITTED, PUT_OFF, Choices, Model


def relearned(before: Model) -> Callable[[Model], Model]:
    """Does the learning, and gives the step that applies it to the model as it is by then."""
    try:
        with work.temporarily():
            refitted = before.refit(Choices())
        work.reserve(refitted.nbytes)
    except (Invalid, OutOfSpace) as error:
        return partial(_put_off, error=error)

    def follow(current: Model) -> Model:
        try:
            return refitted if current is before else current.under_fit_of(refitted, before)
        except (Invalid, OutOfSpace) as error:
            return _put_off(current, error)

    return follow


def _put_off(model: Model, error: Exception) -> Model:
    return model.with_refit_put_off(PUT_OFF if isinstance(error, OutOfSpace) else NOT_REFITTED)
