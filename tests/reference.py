"""The plain float64 scan that every search must equal, and the plain reading of `where`."""

import operator

import numpy as np

LANES = 8


def total(terms):
    """Sums the last axis in the search's order: eight running sums, added pairwise, and then the rest one by one."""
    whole = terms.shape[-1] // LANES * LANES
    sums = np.zeros((*terms.shape[:-1], LANES))
    for start in range(0, whole, LANES):
        sums += terms[..., start : start + LANES]
    while sums.shape[-1] > 1:
        sums = sums[..., ::2] + sums[..., 1::2]
    result = sums[..., 0]
    for column in range(whole, terms.shape[-1]):
        result = result + terms[..., column]
    return result


def power(gaps, p):
    """A small whole power is a repeated product, which rounds alike on every machine."""
    if p > 8 or p % 1:
        return np.float_power(gaps, p)
    result = gaps
    for _ in range(int(p) - 1):
        result = result * gaps
    return result


def root(sums, p):
    return sums if p == 1 else np.sqrt(sums) if p == 2 else np.float_power(sums, 1 / p)


def norms(gaps, p):
    """Minkowski norms, taken in units of the largest gap where the plain sum would overflow or vanish."""
    largest = gaps.max(axis=-1)
    if p == np.inf:
        return largest
    with np.errstate(all="ignore"):
        sums = total(power(gaps, p))
        result = root(sums, p)
        if (unsafe := ~((sums > 1e-280) & (sums < 1e300)) & (largest > 0)).any():
            result[unsafe] = largest[unsafe] * root(total(power(gaps[unsafe] / largest[unsafe, None], p)), p)
    return result


def distances_to(points, query, p=2.0, *, factors=1.0, categorical=0, cosine=False, centers=0.0):
    points, query = np.asarray(points, np.float64), np.asarray(query, np.float64)
    if cosine:
        scaled = (np.vstack([points, query]) - centers) * factors
        units = scaled / norms(abs(scaled), 2)[:, None]
        halves = total((units[:-1] - units[-1]) ** 2) / 2
        return np.where(halves < 1e-14, 0, halves)
    gaps = abs(points - query)
    if categorical:
        gaps[:, -categorical:] = gaps[:, -categorical:] > 0
    return norms(gaps * factors, p)


def scan(points, queries, k, p=2.0, *, among=None, within=np.inf, **metric):
    """(distances, rows), ordered by distance and then row, and padded with infinity and -1."""
    among = np.arange(len(points)) if among is None else np.sort(among)
    candidates = np.asarray(points, np.float64)[among]
    distances, rows = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)
    for place, query in enumerate(queries):
        measured = distances_to(candidates, query, p, **metric)
        nearest = np.argsort(measured, kind="stable")[:k]
        nearest = nearest[measured[nearest] <= within]
        distances[place, : len(nearest)], rows[place, : len(nearest)] = measured[nearest], among[nearest]
    return distances, rows


def meets(row, where):
    return all(_holds(row[name], condition) for name, condition in where.items())


def _holds(cell, condition):
    if not isinstance(condition, dict):
        return cell in (condition if isinstance(condition, list) else [condition])
    signs = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
    return all(
        not _holds(cell, bound) if name == "not" else cell is not None and signs[name](cell, bound)
        for name, bound in condition.items()
    )
