"""Invented support tickets, and the small sentence model that the tests download."""

import numpy as np

MINI_LM = "Xenova/all-MiniLM-L6-v2"
TOPICS = {
    "billing": ["invoice", "refund", "payment", "charge", "receipt"],
    "shipping": ["parcel", "courier", "delivery", "tracking", "warehouse"],
    "login": ["password", "account", "username", "token", "passphrase"],
}
FILLERS = ["hello", "please", "today", "again", "help", "with", "my", "the", "about", "problem", "since", "thanks"]


def tickets(count, seed=0):
    """The text tells the team. The hours follow from the team and the size, and the region from nothing."""
    chance = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        place = int(chance.integers(3))
        team = list(TOPICS)[place]
        words = chance.permutation([*chance.choice(TOPICS[team], 2), *chance.choice(FILLERS, 5)])
        size = round(float(chance.random()), 3)
        region = str(chance.choice(["east", "west"]))
        rows.append(
            {"body": " ".join(words), "size": size, "region": region, "team": team, "hours": 10 * (place + size)}
        )
    return rows


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]
