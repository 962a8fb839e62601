"""The rows of a Dask frame that its types, its scaler and its guide are fitted on."""

import numpy as np
import pandas as pd

from knn_service.tables import Notice, count_of_unlabeled

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 1 << 22


def share_of(n_rows: int, n_columns: int) -> float:
    return min(1, SAMPLE_ROWS / n_rows, SAMPLE_CELLS / n_columns / n_rows)


def sample_of(frame: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """In the order of the rows, so that a table that fits the sample gets the fit of one machine.

    A column's type depends on whether it has any value, and any fraction, so the sample has those if the rows do.
    """
    is_taken = np.random.default_rng(seed).random(len(frame)) < share
    for _, column in frame.items():
        signs = [column.notna()]
        if column.dtype.kind == "f":
            signs.append(column.notna() & (column != column.round()))
        for sign in signs:
            shows_it = sign.to_numpy(bool, na_value=False)
            if shows_it.any() and not shows_it[is_taken].any():
                is_taken[shows_it.argmax()] = True
    return frame[is_taken].copy()


def of_all_rows(warnings: list[Notice], unlabeled_in_sample: int, unlabeled: int) -> list[Notice]:
    """A sample's warnings, without those that point at its own rows."""
    general = [each for each in warnings if "row" not in each and each != count_of_unlabeled(unlabeled_in_sample)]
    return [count_of_unlabeled(unlabeled), *general] if unlabeled else general
