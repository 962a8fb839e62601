"""A pretrained sentence model in ONNX, from a folder or from the Hugging Face Hub. It needs the extra `text`.

Each text is run alone, since the padding of a batch would change its vector.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from pydantic import Field

from knn_service import work
from knn_service.errors import Invalid, shorten
from knn_service.text.terms import MAX_CHARACTERS, as_bytes
from knn_service.validation import Frozen

MAX_TOKENS = 256
TEXTS_AT_ONCE = 128  # between reports of progress
RUNNING_BYTES = 16 << 20  # a thread
PROGRESS_SHARE = 0.7  # of a fit
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_LIMITS = "sentence_bert_config.json"

_loaded: WeakValueDictionary[str, "Pretrained"] = WeakValueDictionary()


class EncoderId(Frozen):
    """What a model records of its pretrained encoder. The `fingerprint` is of its files, wherever they came from."""

    name: str
    fingerprint: str
    width: int = Field(ge=1, le=8192)


def loaded(wanted: EncoderId) -> "Pretrained":
    """The encoder, if this process was told to load it. A model's own record never starts a download."""
    encoder = _loaded.get(wanted.fingerprint)
    if encoder is None or encoder.id.width != wanted.width:
        raise Invalid(
            f"The model's texts were encoded by {shorten(wanted.name, 100)}, and that very encoder is not loaded here; "
            "name it as --text-encoder (in Python, text_encoder), or fit the model again."
        )
    return encoder


class Pretrained:
    """The encoder that the operator, or the caller of `KNN`, names. Models find it for as long as they hold it."""

    @classmethod
    def load(cls, name: str) -> "Pretrained":
        known = next((each for each in list(_loaded.values()) if each.source == name), None)
        try:
            encoder = known or cls(name)
        except ImportError:
            raise Invalid("A text encoder needs its libraries; install knn-service with the extra [text].") from None
        except Invalid:
            raise
        except Exception as error:  # three libraries, with no root of errors among them
            cause = shorten(" ".join(str(error).split()), 200)
            raise Invalid(
                f"The text encoder '{shorten(name, 200)}' cannot be loaded ({cause}); check its name."
            ) from error
        return _loaded.setdefault(encoder.id.fingerprint, encoder)

    def __init__(self, name: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # which would otherwise report to its maker
        import onnxruntime
        import tokenizers

        self.source = name
        folder = _folder_of(name)
        graph = next((folder / each for each in _GRAPHS if (folder / each).is_file()), None)
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise Invalid(
                f"'{shorten(name, 200)}' lacks {_GRAPHS[0]} or {_TOKENIZER}; name an ONNX copy of that model."
            )
        self._takes_first_token = bool(_settings(folder / _POOLING).get("pooling_mode_cls_token"))
        n_tokens = min(MAX_TOKENS, _settings(folder / _LIMITS).get("max_seq_length") or MAX_TOKENS)
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER)).compile()
        self._truncation = tokenizers.Truncation(n_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        digest = hashlib.sha256(f"{self._takes_first_token} {n_tokens}".encode())
        for path in (graph, folder / _TOKENIZER):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        shown = folder.resolve().name if folder == Path(name) else name
        self.id = EncoderId(name=shown, fingerprint=digest.hexdigest(), width=len(self._vector("text")))

    def encode(self, texts: Sequence[str | None]) -> np.ndarray:
        """(texts, width) bytes."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        distinct = list(places)
        work.reserve((len(texts) + len(distinct)) * self.id.width)
        vectors = np.empty((len(distinct), self.id.width), np.uint8)
        with work.holding(RUNNING_BYTES * min(len(distinct), work.THREADS)):
            for some in work.slices(len(distinct), TEXTS_AT_ONCE):
                vectors[some] = as_bytes(np.array(work.in_parallel(self._vector_or_zeros, distinct[some])))
                work.report("encoding the texts", PROGRESS_SHARE * some.stop / len(distinct))
        return vectors[[places[text] for text in texts]]

    def _vector_or_zeros(self, text: str | None) -> np.ndarray:
        return self._vector(text) if text else np.zeros(self.id.width, np.float32)

    def _vector(self, text: str) -> np.ndarray:
        tokens = self._tokenizer.encode(text[:MAX_CHARACTERS], padding=None, truncation=self._truncation)
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        (found,) = self._session.run(
            [self._output], {name: np.array([given[name]], np.int64) for name in self._inputs}
        )[0]
        if found.ndim == 2:
            found = found[0] if self._takes_first_token else found.mean(axis=0)
        return found / np.linalg.norm(found)


def _folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars():
        return Path(snapshot_download(name, allow_patterns=[*_GRAPHS, _TOKENIZER, _POOLING, _LIMITS]))


def _settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
