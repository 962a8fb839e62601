"""The keys that a server takes: those of its flags, and those of a file that may change while it runs."""

import asyncio
import logging
import re
import tomllib
from collections.abc import Callable, Sequence
from fnmatch import translate
from hashlib import blake2s
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, ValidationError

from knn_service.api.schemas.responses import Permission
from knn_service.errors import Invalid
from knn_service.settings import ServerSettings
from knn_service.validation import Frozen

log = logging.getLogger("knn_service")

REREAD_SECONDS = 1

Pattern = Annotated[str, Field(min_length=1)]


class Key(NamedTuple):
    """Who a caller is. `pattern` matches the ids of the models that it sees, and without one it sees all."""

    name: str
    role: Permission
    pattern: Callable[[str], object] | None = None

    def sees(self, model_id: str) -> bool:
        return self.pattern is None or bool(self.pattern(model_id))


NOBODY = Key("", "none")
ANYBODY = Key("", "write")  # on a server without keys


class _Entry(Frozen):
    name: str = Field(min_length=1, max_length=100)
    secret: str = Field(pattern=r"^[!-~]([ -~]*[!-~])?$")
    role: Literal["predict", "read", "write"]
    models: Pattern | Annotated[list[Pattern], Field(min_length=1)] = "*"

    @property
    def key(self) -> Key:
        patterns = [self.models] if isinstance(self.models, str) else self.models
        return Key(
            self.name, self.role, None if "*" in patterns else re.compile("|".join(map(translate, patterns))).match
        )


class _File(Frozen):
    key: list[_Entry]


class KeyRing:
    """Finds the key of a secret. Secrets go by their hashes, so that the time of a look tells nothing about them."""

    def __init__(self, settings: ServerSettings) -> None:
        self.are_required = settings.has_keys
        flags = ((settings.api_key, Key("api-key", "write")), (settings.read_key, Key("read-key", "read")))
        self._of_flags = [(secret.get_secret_value(), key) for secret, key in flags if secret]
        self._path = settings.keys_file
        self._keys = self._read(self._path) if self._path else _by_hash(self._of_flags)
        self._problem = ""

    def find(self, secret: bytes) -> Key:
        return self._keys.get(blake2s(secret).digest(), NOBODY)

    async def follow_file(self) -> None:
        """By its content, since a mounted Secret changes through a link and may keep its time."""
        while self._path:
            await asyncio.sleep(REREAD_SECONDS)
            try:
                self._keys = await asyncio.to_thread(self._read, self._path)
                self._problem = ""
            except Invalid as error:
                if error.detail != self._problem:
                    log.error("%s The keys from before stay in use.", error.detail)
                self._problem = error.detail

    def _read(self, path: Path) -> dict[bytes, Key]:
        """No error quotes the file."""
        try:
            entries = _File.model_validate(tomllib.loads(path.read_text("utf-8-sig"))).key
            return _by_hash([*self._of_flags, *((entry.secret, entry.key) for entry in entries)])
        except OSError as error:
            cause = f"cannot be read ({error.strerror})"
        except ValidationError as error:
            cause = f"is wrong {_place_and_cause(error)}"
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            cause = " ".join(["is not TOML in UTF-8", *re.findall(r"\(at line \d+, column \d+\)$", str(error))])
        raise Invalid(f"The keys file {path} {cause}.")


def _by_hash(keys: Sequence[tuple[str, Key]]) -> dict[bytes, Key]:
    found: dict[bytes, Key] = {}
    for secret, key in keys:
        other = found.setdefault(blake2s(secret.encode()).digest(), key)
        if other is not key:
            raise Invalid(f"The keys '{other.name}' and '{key.name}' have the same secret; give each its own.")
    return found


def _place_and_cause(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    number = next((f"in key {step + 1}" for step in first["loc"] if isinstance(step, int)), "at its top")
    if first["type"] == "extra_forbidden":
        return f"{number}: each [[key]] takes name, secret, role and models, and nothing else"
    return f"{number}, at {first['loc'][:3][-1]}: {first['msg'].lower()}"
