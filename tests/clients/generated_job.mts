// Uploads, predicts, corrects and judges with the types from openapi-typescript, and with the smallest bodies.
import createClient from "openapi-fetch";
import type { paths } from "./schema.js";

declare const process: { argv: string[] };

function answer<T>(result: { data?: T; error?: unknown }): T {
  if (result.data === undefined) throw new Error(JSON.stringify(result.error));
  return result.data;
}

const client = createClient<paths>({ baseUrl: process.argv[2] });
const params = { path: { model_id: "typescript" } };

answer(await client.POST("/models", { body: { id: "typescript", rows: [[150], [170]], labels: ["apple", "apple"] } }));
answer(await client.PATCH("/models/{model_id}", { params, body: { k: 1 } }));
answer(await client.POST("/models/{model_id}/rows", { params, body: { rows: [[115]], labels: ["lime"] } }));
answer(await client.PATCH("/models/{model_id}/rows", { params, body: { where: { x0: { lt: 120 } }, label: "lemon" } }));
answer(await client.POST("/models/{model_id}/neighbors", { params, body: { ids: [0] } }));
answer(await client.POST("/models/{model_id}/evaluate", { params, body: {} }));
const inputs = [{ name: "input", shape: [1, 1], datatype: "FP64" as const, data: [160] }];
answer(await client.POST("/v2/models/{model_id}/infer", { params, body: { inputs } }));
const predicted = answer(await client.POST("/models/{model_id}/predict", { params, body: { rows: [[118]] } }));
console.log(JSON.stringify(predicted));
