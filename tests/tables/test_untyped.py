import pickle

from knn_service.tables.untyped import UnusableColumn

from tests.tables.reading import fit_json, refusal


def test_the_error_of_an_unusable_column_survives_pickling():
    error = refusal(fit_json, [{"x": 1, "v": [[1], [2]]}])
    copy = pickle.loads(pickle.dumps(error))
    assert type(copy) is UnusableColumn
    assert (copy.name, copy.detail, copy.faults, str(copy)) == ("v", error.detail, error.faults, error.detail)
