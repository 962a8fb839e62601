"""The bytes on a socket, served by uvicorn through our connection to an application that echoes."""

import json
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from knn_service.api.output.encoding import Reply
from knn_service.api.server.connection import Connection

from tests.servers import free_port, wait_until

LARGE = 2**26


async def echo(scope, receive, send):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    if scope["path"] == "/stream":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"first event", "more_body": True})
        await receive()
    else:
        await Reply([bytes(LARGE) if scope["path"] == "/large" else b"<%b>" % body])(scope, receive, send)


@contextmanager
def connected():
    config = uvicorn.Config(echo, port=free_port(), http=Connection, ws="none", lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        wait_until(lambda: server.started)
        with socket.create_connection(("127.0.0.1", config.port), timeout=30) as caller:
            wait_until(lambda: server.server_state.connections)
            yield caller, server
    finally:
        server.should_exit = True
        thread.join(30)


def made_impatient(server, seconds):
    (connection,) = server.server_state.connections
    connection.patience = seconds
    connection.loop.call_soon_threadsafe(connection._watch, None)
    return connection


@pytest.fixture
def caller():
    with connected() as (connection, _):
        yield connection


def request(body=b"", *headers, line=b"POST /"):
    return b"\r\n".join([line + b" HTTP/1.1", b"Content-Length: %d" % len(body), *headers, b"", body])


def read(caller, until=None):
    received = bytearray()
    while not (until and until in received) and (piece := caller.recv(2**20)):
        received += piece
    return bytes(received)


@pytest.mark.parametrize("cut", [0, 3, 20])
def test_a_request_that_offers_an_upgrade_keeps_its_body(caller, cut):
    sent = request(b"hello", b"Connection: Upgrade, HTTP2-Settings", b"Upgrade: h2c", b"HTTP2-Settings: AA")
    for _ in range(2):
        caller.sendall(sent[: len(sent) - cut])
        caller.sendall(sent[len(sent) - cut :])
        assert read(caller, b">").endswith(b"<hello>")


def test_pipelined_requests_are_answered_in_order_and_the_last_before_closing(caller):
    caller.sendall(request(b"one") + request(line=b"HEAD /") + request(b"two", b"Connection: close"))
    answers = read(caller).split(b"HTTP/1.1 200 OK")[1:]
    assert [answer.partition(b"\r\n\r\n")[2] for answer in answers] == [b"<one>", b"", b"<two>"]


def test_a_caller_that_expects_continue_is_told_to(caller):
    caller.sendall(request(b"hello", b"Expect: 100-continue")[:-5])
    assert read(caller, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    caller.sendall(b"hello")
    assert read(caller, b">").endswith(b"<hello>")


def test_an_event_is_sent_before_its_stream_ends(caller):
    caller.sendall(request(line=b"GET /stream"))
    assert b"first event" in read(caller, b"first event")


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (request(line=b"DELETE /?" + b"id=1&" * 14_000), 414),
        (b"GET / HTTP/1.1\r\nEndless: " + b"a" * 600_000, 431),
    ],
    ids=["tls", "connect", "url", "header"],
)
def test_what_reaches_no_route_is_refused_as_a_problem_too(caller, sent, status):
    caller.send(sent)
    head, _, body = read(caller, b"}").partition(b"\r\n\r\n")
    assert b"application/problem+json" in head and json.loads(body)["status"] == int(head.split()[1]) == status


def test_a_large_body_does_not_count_as_headers(caller):
    caller.sendall(request(bytes(2**21)) + request(b"last", b"Connection: close"))
    assert read(caller).count(b"200 OK") == 2


def test_a_slow_reader_holds_back_the_answer_and_gets_all_of_it_through_a_shutdown():
    with connected() as (caller, server):
        caller.sendall(request(line=b"GET /large"))
        (connection,) = server.server_state.connections
        wait_until(lambda: connection.flow.write_paused)
        assert connection.transport.get_write_buffer_size() < LARGE / 16
        server.should_exit = True
        assert len(read(caller).partition(b"\r\n\r\n")[2]) == LARGE


@pytest.mark.parametrize("sent", [b"", b"GET / HT", request(b"hello")[:-2], request(line=b"GET /large")])
def test_a_caller_that_stops_sending_or_reading_is_dropped(sent):
    with connected() as (caller, server):
        caller.sendall(sent)
        made_impatient(server, 0.25)
        wait_until(lambda: not server.server_state.connections and not server.server_state.tasks, 10)


def test_a_caller_that_waits_for_its_answer_is_kept():
    with connected() as (caller, server):
        caller.sendall(request(line=b"GET /stream"))
        read(caller, b"first event")
        connection, timers = made_impatient(server, 0.01), []
        wait_until(lambda: timers.append(connection._watchdog) or len(set(map(id, timers))) > 4, 10)
        assert not connection.transport.is_closing()
