import numpy as np
import pytest
from knn_service.errors import Invalid
from knn_service.tables import File, apply_schema
from knn_service.tables.readers.csv.chunks import CHUNK_BYTES
from knn_service.tables.readers.encoding import utf8_text

from tests.tables.reading import features, fit_column, fit_text, refusal, warned

CLEAN = "width,town,y\n1.5,Köln,a\n2,Zürich,b\n,Köln,a\n"
EXPECTED = {"width": [1.5, 2, None], "town": ["Köln", "Zürich", "Köln"]}
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "width  town y\n  1.5 Köln a\n2 Zürich  b \nNA Köln a\n",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Shells, by town\n\n" + CLEAN,
    "padded title": "Shells,,\n,,\n" + CLEAN,
    "title that is the label's name": "y\n" + CLEAN,
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "blank rows": CLEAN.replace("b\n", "b\n,,\n") + ",,\n",
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",Köln", ', "Köln"'),
    "all quoted": '"width","town","y"\n"1.5","Köln","a"\n"2","Zürich","b"\n"","Köln","a"\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "trailing separator on the header": CLEAN.replace("y\n", "y,\n"),
    "label in capitals": CLEAN.replace(",y", ",Y"),
    "separate accents": CLEAN.replace("ö", "o\u0308", 1),
    "pandas index": ",width,town,y\n0,1.5,Köln,a\n1,2,Zürich,b\n2,,Köln,a\n",
    "R row names": '"width","town","y"\n"1",1.5,"Köln","a"\n"2",2,"Zürich","b"\n"3",NA,"Köln","a"\n',
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(how):
    table = fit_text(SAVED[how])
    assert features(table) == EXPECTED
    assert table.labels.to_list() == ["a", "b", "a"]
    asked = apply_schema(File(_bytes(SAVED[how])), fit_text(CLEAN).schema, "predict")
    assert list(asked.skipped) == ([2] if how == "blank rows" else [])
    assert features(asked.take(np.delete(np.arange(len(asked)), list(asked.skipped)))) == EXPECTED


def _bytes(text):
    return text if isinstance(text, bytes) else text.encode()


@pytest.mark.parametrize(
    ("how", "said"),
    [("utf-16", "utf-16"), ("windows-1252", "windows-1252"), ("title", "line 1"), ("blank rows", "nothing in them")],
)
def test_what_was_guessed_or_passed_over_is_said(how, said):
    assert said in warned(fit_text(SAVED[how]))
    assert fit_text(CLEAN).warnings == []


@pytest.mark.parametrize("encoding", [None, "cp949", "EUC-KR"])
def test_korean_text_is_read(encoding):
    table = fit_text("무게,섬,y\n1,제주도,사과\n2,울릉도,레몬\n".encode("cp949"), encoding=encoding)
    assert features(table) == {"무게": [1, 2], "섬": ["제주도", "울릉도"]}


def test_a_declared_encoding_that_does_not_fit_names_the_line():
    assert "Line 2" in refusal(fit_text, CLEAN.encode("cp1252"), encoding="utf-8").detail
    assert "unknown" in refusal(fit_text, CLEAN, encoding="rot13").detail


def test_a_file_without_a_header_needs_feature_names():
    rows = CLEAN.partition("\n")[2]
    assert "feature_names" in refusal(fit_text, rows).detail
    for text in (rows, CLEAN):
        assert features(fit_text(text, feature_names=["width", "town", "y"])) == EXPECTED
    assert "Line 1 of the file has 3 cells for 2" in refusal(fit_text, rows, feature_names=["x", "y"]).detail


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("x,z,y\n1,2,a\n3,b\n4,5,c\n", "Line 3 of the file has 2 cells for 3"),
        ("y,x,z\na,1,2\n\nb,3\n", "Line 4 of the file has 2 cells for 3"),
        ("x,z,y\n1,2,a\n3,4,5,b\n4,5,c\n", "Line 3 of the file has 4 cells for 3"),
        ("x,z,y\n1,2,a\n3,4,5,\n4,5,c\n", "Line 3 of the file has 4 cells for 3"),
        ("x,y\n1,5,a\n3,5,b\n", "Line 2 of the file has 3 cells for 2"),
        ('x,y\n1,"two\nlines"\n2\n3,a\n', "Line 4 of the file has 1 cell for 2"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Line 3 of the file opens a quote"),
        ("x,y,y\n1,2,a\n", "More than one column is named 'y'"),
        ("x,kind\n1,a\n", "no column 'y' for label_column; the columns are x, kind"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, said):
    assert said in refusal(fit_text, text).detail


@pytest.mark.parametrize("cell", ['"c" d "e"', '"c"d', '"3"4"5"', ' "a ""b"" c" "d"', '"He said "hi" twice"'])
@pytest.mark.parametrize("separator", ",;\t|")
def test_text_after_a_closing_quote_is_refused_with_its_line(cell, separator):
    text = f'x,y\n1,"two\nlines" \r\n2,{cell}\n3,"b"\n'.replace(",", separator)
    assert "Line 4 of the file opens a quote that is followed by more text" in refusal(fit_text, text).detail


@pytest.mark.parametrize("header", [",Unnamed: 0", "Unnamed: 0.1,Unnamed: 0"])
def test_the_indexes_of_a_table_that_pandas_saved_twice_are_not_measured(header):
    table = fit_text(f"{header},x,y\n0,5,1.5,a\n1,7,2.5,b\n")
    assert (features(table), table.ids.to_list()) == ({"x": [1.5, 2.5]}, [0, 1])


def test_quotes_inside_cells_are_text():
    table = fit_text('x,y\n1,5" nail\n2,6" nail\n3,"say ""hi"", twice\nover"\n')
    assert table.labels.to_list() == ['5" nail', '6" nail', 'say "hi", twice\nover']


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1 234,5", "3"], [1234.5, 3]),
        (["1'234.5", "3"], [1234.5, 3]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["1.234", "2.5"], [1.234, 2.5]),
        (["\u22121.5", "(2.5)", "+3", "1e3", "007"], [-1.5, -2.5, 3, 1000, 7]),
        (["$5.50", "-$1,200.00"], [5.5, -1200]),
        (["1", "NA", "n/a", "#N/A", "NaN", "Null", "?", " "], [1, *[None] * 7]),
    ],
)
def test_numbers_are_read_as_they_are_written(cells, values):
    assert features(fit_column(cells)) == {"x": values}


def test_one_column_proves_the_decimal_mark_of_the_others():
    assert features(fit_text("x;z;y\n3.750;1,5;a\n")) == {"x": [3750], "z": [1.5]}


def test_a_comma_that_could_be_either_mark_is_refused_until_decimal_says():
    assert "Line 2" in refusal(fit_column, ["1,234", "2,500"]).detail
    assert features(fit_column(["1,234"], decimal=",")) == {"x": [1.234]}
    assert features(fit_column(["1,234"], decimal=".")) == {"x": [1234]}


def test_between_semicolons_a_dot_that_could_mark_thousands_is_refused_until_decimal_says():
    assert 'Line 3 of the file has "1.234"' in refusal(fit_column, ["999", "1.234"]).detail
    assert features(fit_column(["1.234"], decimal=",")) == {"x": [1234]}
    assert features(fit_column(["1.234"], decimal=".")) == features(fit_text("x\ty\n1.234\ta\n")) == {"x": [1.234]}
    assert features(fit_column(["1.250"] * 10_000 + ["2.5"]))["x"][0] == 1.25


def test_in_a_file_with_both_marks_each_column_must_prove_its_own():
    assert features(fit_text("x;z;y\n3.75;1,5;a\n")) == {"x": [3.75], "z": [1.5]}
    assert "\"3.750\" in column 'w'" in refusal(fit_text, "x;z;w;y\n3.75;1,5;3.750;a\n").detail


def test_a_later_file_that_proves_no_mark_is_read_by_the_training_file():
    schema = fit_text("x;z;y\n1,5;2;a\n").schema
    assert features(apply_schema(File(b"x;z\n1,250;2.000\n"), schema, "predict")) == {"x": [1.25], "z": [2000]}
    assert features(apply_schema(File(b"x,z\n1.250,2.000\n"), schema, "predict")) == {"x": [1.25], "z": [2]}


class TestFilesOfSeveralChunks:
    LINE = "1.25;2;" + "a" * 100 + "\n"
    COUNT = CHUNK_BYTES // len(LINE) + 1000

    def fit(self, last_line):
        return fit_text("x;z;y\n\n" + self.LINE * self.COUNT + last_line)

    def test_rows_keep_their_order_around_a_blank_line(self):
        numbers = self.fit("7;NA;b\n").numbers
        np.testing.assert_array_equal(numbers, [[1.25, 2]] * self.COUNT + [[7, np.nan]])

    def test_a_stray_in_the_last_line_is_named(self):
        assert f'Line {self.COUNT + 3} of the file has "2x"' in refusal(self.fit, "1;2x;b\n").detail


def test_a_decimal_comma_far_down_settles_the_rows_above_it():
    table = fit_text("x;z;y\n" + "1.250;2;a\n" * 10_000 + "1;2,5;b\n")
    assert table.numbers[[0, -1]].tolist() == [[1250, 2], [1, 2.5]]


def test_text_that_only_looks_like_something_else_stays_text():
    table = fit_text("x,ip,y\nx^2,192.168.100.200,a\nx^3,192.168.100.201,b\n")
    assert features(table) == {"x": ["x^2", "x^3"], "ip": ["192.168.100.200", "192.168.100.201"]}


def test_decimal_commas_in_a_comma_separated_file_are_pointed_out():
    assert "set decimal" in warned(fit_text('x,y\n"1,5",a\n'))


@pytest.mark.parametrize(
    ("name", "codec", "word"),
    [
        ("iso-8859-1", "cp1252", "5 €"),
        ("shift_jis", "cp932", "①髙橋"),
        ("euc-kr", "cp949", "똠방"),
        ("cp949", "cp949", "똠방"),
    ],
)
def test_an_encoding_is_named_as_browsers_or_as_python_name_it(name, codec, word):
    assert utf8_text(File(f"x,y\n1,{word}\n".encode(codec), encoding=name))[0].decode() == f"x,y\n1,{word}\n"


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize(
    ("codec", "word"), [("cp1252", "España"), ("cp1252", "Tromsø"), ("cp1252", "naïve"), ("cp1250", "Łódź")]
)
def test_a_few_accents_are_read_rightly_or_refused_with_both_readings(codec, word, repeats):
    text = "width,height,city\n" + f"1.5,7,{word}\n2.5,14,Paris\n3.5,21,Oslo\n" * repeats
    try:
        assert utf8_text(File(text.encode(codec)))[0].decode() == text
    except Invalid as error:
        assert "Line 2" in error.detail and word in error.detail and "set encoding" in error.detail


@pytest.mark.parametrize("padding", range(4))
def test_a_large_file_of_two_byte_characters_is_read_wherever_its_sample_ends(padding):
    text = "x" * padding + "x,city\n" + "1,서울특별시\n2,부산\n3,대구광역시\n4,경기도\n" * 30_000
    assert utf8_text(File(text.encode("cp949")))[0].decode() == text
