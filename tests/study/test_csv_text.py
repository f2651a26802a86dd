import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from jaxopt_meta.study.csv_text import format_csv


def parse_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_formulas_are_escaped_in_cells_header_and_index():
    cells = ["=1+1", "@SUM(A1)", "-A1", "+1", "-1", "-", "a\r=1", None]
    table = pd.DataFrame({"=x": cells, "class": pd.Categorical(cells), "value": -0.1}, pd.Index(cells, name="id"))
    header, *rows = parse_csv(format_csv(table, index=True))
    expected = ["'=1+1", "'@SUM(A1)", "'-A1", "+1", "-1", "-", "a\n=1", ""]
    assert header == ["id", "'=x", "class", "value"]
    assert rows == [[text, text, text, "-0.1"] for text in expected]


@given(st.lists(st.tuples(st.text('ab,"\n 差1', max_size=4), st.integers(0, 9), st.floats()), min_size=1))
def test_other_tables_match_pandas(rows):
    table = pd.DataFrame(rows, columns=["label", "count", "label"]).set_index("count", append=True)
    assert format_csv(table, index=True) == table.to_csv(lineterminator="\n")
