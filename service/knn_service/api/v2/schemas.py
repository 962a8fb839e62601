"""The messages of the inference protocol."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Strict, StrictBool

from knn_service.model import K, Weights
from knn_service.tables import MAX_FEATURES
from knn_service.validation import Frozen

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
Size = Annotated[int, Strict(), Field(ge=0, lt=2**40)]


class Message(Frozen):
    """Clients add fields of their own, such as `model_name` and `content_type`, which are passed over."""

    model_config = ConfigDict(extra="ignore")


class Parameters(Message):
    """Those of a request, an input or an output."""

    binary_data_size: Size | None = Field(None, description="On an input: how many of the bytes after the JSON it has.")
    binary_data: StrictBool | None = Field(None, description="On an output: send it as bytes.")
    binary_data_output: StrictBool = Field(False, description="On the request: send every output as bytes.")
    k: K | None = None
    weights: Weights | None = None


class Input(Message):
    """A tensor of rows, or of one feature."""

    name: str
    shape: list[Size] = Field(min_length=1, max_length=2)
    datatype: Datatype
    parameters: Parameters = Parameters()
    data: list[Any] | None = Field(None, description="Flat in row-major order, or nested.")


class RequestedOutput(Message):
    """A tensor that the caller wants back."""

    name: str
    parameters: Parameters = Parameters()


class InferRequest(Message):
    """Tensors to predict from."""

    id: str | None = None
    parameters: Parameters = Parameters()
    inputs: Annotated[list[Input], Field(fail_fast=True)] = Field(min_length=1, max_length=MAX_FEATURES)
    outputs: Annotated[list[RequestedOutput], Field(fail_fast=True)] | None = None

    def wanted(self, default: list[str]) -> dict[str, bool]:
        """The outputs, and whether each is to be sent as bytes."""
        as_bytes = self.parameters.binary_data_output
        wanted = {}
        for output in self.outputs or ():
            own = output.parameters.binary_data
            wanted[output.name] = as_bytes if own is None else own
        return wanted or dict.fromkeys(default, as_bytes)


class TensorMetadata(BaseModel):
    """A tensor's name, type and shape, in which -1 is any number of rows."""

    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    """A tensor of an answer, flat in row-major order."""

    data: list[Any]


class InferResponse(BaseModel):
    """The tensors that were asked for."""

    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] = {}
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    """The server and the extensions that it speaks."""

    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    """A model's current version, inputs and outputs."""

    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Liveness(BaseModel):
    """Whether the process is alive."""

    live: bool


class Readiness(BaseModel):
    """Whether the server, or the model of this name, can answer."""

    name: str | None = None
    ready: bool
