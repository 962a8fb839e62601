"""Timing, and Markdown tables."""

import time


def timed(function, *arguments):
    """(seconds, result)"""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def figure(number):
    return (
        f"{number:,.0f}"
        if number >= 100
        else f"{number:.3g}"
        if number >= 10
        else f"{number:.2g}"
        if number < 1
        else f"{number:.1f}"
    )


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(
        "| " + " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
