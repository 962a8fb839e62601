"""Predicts through KServe's own client, with JSON tensors and with binary ones."""

import asyncio
import sys

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def main(url):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        assert await client.is_server_ready(url) and await client.is_model_ready(url, "fruit")
        for binary in (False, True):
            rows = InferInput("input", [2, 2], "FP64")
            rows.set_data_from_numpy(np.array([[160, 7.0], [115, 5.8]]), binary_data=binary)
            answer = await client.infer(url, InferRequest("fruit", [rows]), model_name="fruit")
            print(answer.outputs[0].data)


asyncio.run(main(sys.argv[1]))
