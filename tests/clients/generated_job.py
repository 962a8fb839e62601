"""Uploads, predicts, corrects and judges through a client from openapi-python-client."""

import io
import sys

from generated import Client, models
from generated.api.judging import evaluate
from generated.api.models import change_settings, create_model, delete_model, describe_model, list_models
from generated.api.predictions import predict
from generated.api.rows import add_rows, edit_rows, list_rows
from generated.types import File

client = Client(sys.argv[1])
table = File(io.BytesIO(b"grams,kind\n150,apple\n170,apple\n120,lemon\n112,lemon\n"), "fruit.csv", "text/csv")
upload = models.CreateModelFilesBody(file=table, id="uploaded", label_column="kind", k=1)
assert create_model.sync(client=client, body=upload).n_rows == 4
request = models.FitRequest(id="python", rows=[[150], [170], [120], [112]], labels=["apple", "apple", "lemon", "lemon"])
assert create_model.sync(client=client, body=request).p == 2
assert change_settings.sync("python", client=client, body=models.Choices(k=1, p="inf")).p == "inf"
assert describe_model.sync("python", client=client).k == 1
assert "python" in [each.id for each in list_models.sync(client=client).models]
assert predict.sync("python", client=client, body=models.PredictRequest(rows=[[115]])).predictions == ["lemon"]
assert add_rows.sync("python", client=client, body=models.AddRequest(rows=[[114]], labels=["lime"])).row_ids == [4]
assert edit_rows.sync("python", client=client, body=models.Edit(ids=[4], label="kiwi")).n_changed == 1
where = models.PredictRequestWhereType0.from_dict({"x0": {"lt": 118}})
asked = models.PredictRequest(rows=[[115]], explain=True, probabilities=True, where=where)
assert predict.sync("python", client=client, body=asked).explanations[0].neighbors[0].label == "kiwi"
assert len(list_rows.sync("python", client=client, where='{"label": "apple"}').rows) == 2
assert evaluate.sync("python", client=client, body=models.EvaluateRequest()).n_rows == 5
assert delete_model.sync_detailed("python", client=client).status_code == 204
print("done")
