"""From neighbors to answers. Arrays are (queries, k), nearest first; a neighbor that is absent is infinitely far.

`elect` and `average` give the answer for every k from 1 up in one pass: a tied vote needs the earlier answers anyway.
They and `weigh` fill their last argument, since returning an array from a kernel costs more than a small vote.
"""

import numpy as np
from numba import boolean, float64, int32, int64

from knn_service.jit import given, kernel

TIE = 1e-12
NO_CLASS = -1
TAPER = 0.05


@kernel(given(float64, 2), boolean, float64[:, ::1])
def weigh(distances: np.ndarray, by_distance: bool, votes: np.ndarray) -> None:
    """Each neighbor's vote. 1/d is taken relative to the nearest, so that it cannot overflow."""
    for query in range(len(distances)):
        for rank in range(distances.shape[1]):
            distance = distances[query, rank]
            if distance < np.inf:
                votes[query, rank] = distances[query, 0] / distance if by_distance and distance > 0 else 1.0
            else:
                votes[query, rank] = 0.0


@kernel(given(float64, 2), given(int32, 2), int64, int32[:, ::1])
def elect(votes: np.ndarray, classes: np.ndarray, n_classes: int, winners: np.ndarray) -> None:
    """The class that the nearest 1, 2, ..., k neighbors choose, or NO_CLASS."""
    totals = np.zeros(n_classes)
    for query in range(len(votes)):
        leader = NO_CLASS
        winner = NO_CLASS
        most = 0.0
        second = 0.0
        for rank in range(votes.shape[1]):
            voted = classes[query, rank]
            totals[voted] += votes[query, rank]
            if voted == leader:
                most = totals[voted]
            elif totals[voted] > most:
                leader, most, second = voted, totals[voted], most
            else:
                second = max(second, totals[voted])
            if most - second > TIE * most:
                winner = leader
            winners[query, rank] = winner
        for rank in range(votes.shape[1]):
            totals[classes[query, rank]] = 0.0


@kernel(given(float64, 2), given(float64, 2), float64[:, ::1])
def average(votes: np.ndarray, labels: np.ndarray, means: np.ndarray) -> None:
    """The weighted mean of the nearest 1, 2, ..., k labels, or NaN."""
    for query in range(len(votes)):
        total = 0.0
        weight = 0.0
        least = np.inf
        most = -np.inf
        for rank in range(votes.shape[1]):
            vote = votes[query, rank]
            label = labels[query, rank]
            if vote > 0:
                total = total + vote * label
                weight = weight + vote
                least = min(least, label)
                most = max(most, label)
            means[query, rank] = min(max(total / weight, least), most) if weight > 0 else np.nan


@kernel(given(float64, 2), given(int32, 2), int64)
def tally(votes: np.ndarray, classes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes that got votes, by their nearest neighbor and padded with NO_CLASS, and their shares."""
    shape = (len(votes), min(votes.shape[1], n_classes))
    voted = np.full(shape, NO_CLASS, np.int32)
    shares = np.zeros(shape)
    totals = np.zeros(n_classes)
    for query in range(len(votes)):
        count = 0
        weight = 0.0
        for rank in range(votes.shape[1]):
            if votes[query, rank] > 0 and totals[classes[query, rank]] == 0:
                voted[query, count] = classes[query, rank]
                count += 1
            totals[classes[query, rank]] += votes[query, rank]
            weight += votes[query, rank]
        for place in range(count):
            shares[query, place] = totals[voted[query, place]] / weight
            totals[voted[query, place]] = 0.0
    return voted, shares


@kernel(given(float64, 2), given(float64), float64[:, ::1])
def taper(distances: np.ndarray, beyond: np.ndarray, votes: np.ndarray) -> None:
    """(1 - r) / (r + TAPER), where r is a distance over that of the first row `beyond` the neighbors.

    Where there is no such row, it is taken to be twice as far as the last neighbor.
    """
    for query in range(len(distances)):
        reach = beyond[query]
        for rank in range(distances.shape[1] if reach == np.inf else 0):
            if distances[query, rank] < np.inf:
                reach = 2 * distances[query, rank]
        for rank in range(distances.shape[1]):
            distance = distances[query, rank]
            ratio = distance / reach / 1.001 if distance > 0 else 0.0  # rows as far as the next one keep a little
            votes[query, rank] = (1 - ratio) / (ratio + TAPER) if distance < np.inf else 0.0
