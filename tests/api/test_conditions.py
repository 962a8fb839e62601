"""Conditional requests, content encodings, and numbers in a query string."""

import json
import zlib

import pytest

from tests.api.support import APPLE, FRUIT, ok, problem


@pytest.mark.parametrize("path", ["", "/rows", "/export", "/diagnostics"])
def test_a_read_of_the_version_that_the_caller_has_is_a_304(client, path):
    for tag, status in (('"1"', 304), ('"7", W/"1-br"', 304), ('"2"', 200)):
        response = client.get(f"/models/fruit{path}", headers={"If-None-Match": tag})
        assert (response.status_code, response.headers["etag"], bool(response.content)) == (
            status,
            '"1"',
            status == 200,
        )


def test_a_write_heeds_if_none_match(client):
    def put(name, tag):
        return client.put(f"/models/{name}", json=FRUIT | {"id": name}, headers={"If-None-Match": tag}).status_code

    assert [put("fruit", '"1"'), put("fruit", '"5"'), put("new", '"1"'), put("new", "*")] == [412, 200, 201, 412]
    problem(client.delete("/models/fruit", headers={"If-None-Match": '"2"'}), 412)


def test_a_body_may_be_deflated_within_the_limit(serve):
    client = serve(max_body=100_000)

    def send(data):
        return client.post("/models", content=data, headers={"Content-Encoding": "deflate"})

    whole = zlib.compress(json.dumps(FRUIT).encode())
    ok(send(whole), 201)
    assert "cut short" in problem(send(whole[:-6]), 422)
    problem(send(zlib.compress(b" " * 10**7)), 413)


def test_a_number_in_a_query_string_may_start_with_its_point(client):
    assert ok(client.post("/models/fruit/predict?coverage=.5", json=APPLE))["prediction_sets"] == [["apple"]]
