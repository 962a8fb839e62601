"""Run as a module, this writes the examples' answers anew."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import polars as pl
import pytest

from tests.servers import Server, environment, require

EXAMPLES = Path(__file__).parents[1] / "openapi_examples"
VARYING = {"created_at", "updated_at", "elapsed_s", "memory_bytes"}
SHOWN_CANDIDATES = 2


def play(folder):
    """The folder of the answers, and the server's OpenAPI schema."""
    (answers := folder / "answers").mkdir()
    with Server(folder, key="example-key") as server:
        command = ["sh", EXAMPLES / "play.sh", server.url, answers]
        done = subprocess.run(command, env=environment(KNN_API_KEY="example-key"), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert server.client.get("/models").json()["models"] == []
        return answers, server.client.get("/openapi.json").json()


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    require("curl")
    return play(tmp_path_factory.mktemp("examples"))


def comparable(value, number=lambda each: each):
    if isinstance(value, dict):
        # Tuning's candidates come in an order that rounding can change, so only their form is compared.
        shown = value | ({"candidates": list(value["candidates"][0])} if "candidates" in value else {})
        return {name: name if name in VARYING else comparable(each, number) for name, each in shown.items()}
    if isinstance(value, list):
        return [comparable(each, number) for each in value]
    return number(value) if isinstance(value, float) else value


def content(path, number=lambda each: each):
    if path.suffix == ".json":
        return comparable(json.loads(path.read_text()), number)
    if path.suffix == ".parquet":
        return pl.read_parquet(path).to_dicts()
    return re.findall(r"^# TYPE (\w+(?<!_created) \w+)", path.read_text(), re.MULTILINE)


@pytest.mark.parametrize("kept", sorted(EXAMPLES.glob("*.response.*")), ids=lambda path: path.name)
def test_a_real_server_gives_the_answer_that_is_shown(played, kept):
    assert content(played[0] / kept.name) == content(kept, lambda each: pytest.approx(each, rel=1e-6, abs=1e-9))


def test_every_route_has_an_example_and_the_schema_shows_it(played):
    answers, schema = played
    operations = {each["operationId"]: each for methods in schema["paths"].values() for each in methods.values()}
    for folder in (answers, EXAMPLES):
        assert {path.name.partition(".")[0] for path in folder.glob("*.response.*")} == set(operations)
    for name, operation in operations.items():
        if "requestBody" in operation:
            assert any("example" in media for media in operation["requestBody"]["content"].values()), name
        if (kept := EXAMPLES / f"{name}.response.json").exists():
            success = operation["responses"]["201" if name == "create_model" else "200"]
            assert success["content"]["application/json"]["example"] == json.loads(kept.read_text())


def keep(answer):
    kept = EXAMPLES / answer.name
    if answer.suffix == ".json":
        value = json.loads(answer.read_text())
        value |= {"candidates": value["candidates"][:SHOWN_CANDIDATES]} if "candidates" in value else {}
        kept.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n")
    elif answer.suffix == ".txt":
        lines = answer.read_text().splitlines(keepends=True)
        shown = [line for line in lines if "_created" not in line and ("route=" not in line or "/predict" in line)]
        kept.write_text("".join(shown))
    else:
        kept.write_bytes(answer.read_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for each in play(Path(scratch))[0].iterdir():
            keep(each)
