"""The messages of the inference protocol."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, Strict, StrictBool

from knn_service.api.schemas.requests import Fields
from knn_service.model import K, Weights
from knn_service.tables import MAX_FEATURES

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
Size = Annotated[int, Strict(), Field(ge=0, lt=2**40)]


class Parameters(BaseModel):
    """Clients add parameters of their own, such as `content_type`, which are passed over."""

    binary_data_size: Size | None = Field(None, description="On an input: how many of the bytes after the JSON it has.")
    binary_data: StrictBool | None = Field(None, description="On an output: send it as bytes.")
    binary_data_output: StrictBool = Field(False, description="On the request: send every output as bytes.")
    k: K | None = None
    weights: Weights | None = None


class Input(Fields):
    name: str
    shape: list[Size] = Field(min_length=1, max_length=2)
    datatype: Datatype
    parameters: Parameters = Parameters()
    data: list[Any] | None = Field(None, description="Flat in row-major order, or nested.")


class RequestedOutput(Fields):
    name: str
    parameters: Parameters = Parameters()


class InferRequest(Fields):
    id: str | None = None
    parameters: Parameters = Parameters()
    inputs: Annotated[list[Input], Field(fail_fast=True)] = Field(min_length=1, max_length=MAX_FEATURES)
    outputs: Annotated[list[RequestedOutput], Field(fail_fast=True)] | None = None

    def wanted(self, default: list[str]) -> dict[str, bool]:
        """The outputs, and whether each is to be sent as bytes."""
        named = {output.name: output.parameters.binary_data for output in self.outputs or ()} or dict.fromkeys(default)
        return {
            name: self.parameters.binary_data_output if binary is None else binary for name, binary in named.items()
        }


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any]


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] = {}
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Liveness(BaseModel):
    live: bool


class Readiness(BaseModel):
    name: str | None = None
    ready: bool
