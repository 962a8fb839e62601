"""Small requests that wait together are predicted together, and each gets what it would get alone."""

import asyncio

import httpx
import pytest
from knn_service.model import Model

ASKED = [[[160, 7.0]], [[115, 5.8], [165, 7.4]], [{"width": 6.1, "grams": 125}]]


def together(client, route, bodies):
    async def in_company(scope, receive, send):
        await client.app(scope | {"tasks": bodies}, receive, send)

    async def ask_all():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(in_company), base_url="http://localhost") as many:
            return await asyncio.gather(*(many.post(f"/models/fruit/{route}", json=body) for body in bodies))

    return [(answer.status_code, answer.json()) for answer in client.portal.call(ask_all)]


def alone(client, route, bodies):
    answers = [client.post(f"/models/fruit/{route}", json=body) for body in bodies]
    return [(answer.status_code, answer.json()) for answer in answers]


@pytest.mark.parametrize(
    ("route", "options"), [("predict", {}), ("predict", {"explain": True, "probabilities": True}), ("neighbors", {})]
)
def test_requests_with_the_same_options_share_one_search(client, monkeypatch, route, options):
    bodies = [{"rows": rows, **options} for rows in ASKED]
    expected = alone(client, route, bodies)
    searched = []
    search = Model.search

    def counting(model, points, *arguments, **keywords):
        searched.append(len(points))
        return search(model, points, *arguments, **keywords)

    monkeypatch.setattr(Model, "search", counting)
    assert together(client, route, bodies) == expected
    assert searched == [4]


@pytest.mark.parametrize(
    "odd",
    [{"rows": [[160]]}, {"rows": [[None, 7.0]]}, {"rows": []}, {"rows": [[1, 2]], "k": 1}, {"rows": [[1, 2]], "k": 99}],
)
def test_one_request_with_an_error_a_warning_or_other_options_changes_no_other_answer(client, odd):
    bodies = [{"rows": ASKED[0]}, odd, {"rows": ASKED[1]}]
    assert together(client, "predict", bodies) == alone(client, "predict", bodies)
