"""Numbers in any notation. Expected values: literals, and Python's own number formatting."""

import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeslift.errors import ClarificationRequest, InputError
from bayeslift.io import NonNumericColumnError, holds_numbers


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["$1,200.50", "0", "$ -", "-$3"], [1200.5, 0, 0, -3]),
        (["1.200,50 €", "1 234", "7"], [1200.5, 1234, 7]),
        (["12,34,567", "1'000.5", "1e3"], [1234567, 1000.5, 1000]),
        (["\N{MINUS SIGN}1.5", " 3 "], [-1.5, 3]),
        (["Yes", "no", "TRUE", "", "#DIV/0!", "NaN", None], [1, 0, 1, None, None, None, None]),
        (["1.250", "2,5"], [1250, 2.5]),
        ([True, False, None], [1, 0, None]),
        ([1.5, float("nan"), None, 2], [1.5, None, None, 2]),
        ([Decimal("2.125"), np.float32(0.5), 2**70], [2.125, 0.5, 2.0**70]),
        ([2.125, "n/a", 3], [2.125, None, 3]),
        ([None, None], [None, None]),
    ],
)
def test_values(read_columns, values, expected):
    for source in ({"x": values}, {"x": values[::-1]}, pd.DataFrame({"x": values}, dtype=object)):
        actual = read_columns(source, numbers=["x"])["x"]
        assert actual in (expected, expected[::-1])


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_formatted_amounts_round_trip(read_columns, cents, marks):
    texts = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert read_columns({"x": texts}, numbers=["x"])["x"] == [value / 100 for value in cents]


def test_ambiguous_decimal_mark_requests_a_choice(save_file, read_columns):
    path = save_file("arm;spend\nA;1.250\nB;300\n")
    with pytest.raises(ClarificationRequest, match=r"'1\.250'") as caught:
        read_columns(path, numbers=["spend"])
    results = [
        read_columns(path, numbers=["spend"], decimal=choice.options[0].value)["spend"]
        for choice in caught.value.choices
    ]
    assert results == [[1.25, 300], [1250, 300]]


@pytest.mark.parametrize("separator", ",;")
def test_counts_show_the_thousands_mark(save_file, read_columns, separator):
    path = save_file("n,sales\n10.500,1.250\n9.100,300\n".replace(",", separator))
    columns = read_columns(path, numbers=["n", "sales"], visitors="n")
    assert columns == {"n": [10_500, 9_100], "sales": [1250, 300]}


@pytest.mark.parametrize(
    ("values", "message"),
    [(["4.25", "30,5"], "decimal mark"), (["$30", "€4.25"], "mixes the currencies")],
)
def test_mixed_notation_is_refused(read_columns, values, message):
    with pytest.raises(InputError, match=message):
        read_columns({"x": values}, numbers=["x"])


@pytest.mark.parametrize("values", [["1", "about 30"], ["1", "inf"], [date(2026, 3, 1)]])
def test_non_number_names_its_column(read_columns, values):
    with pytest.raises(NonNumericColumnError) as caught:
        read_columns({"x": values}, numbers=["x"])
    assert pickle.loads(pickle.dumps(caught.value)).column.name == "x"


def test_holds_numbers(open_table):
    table = open_table({"a": [1, 2, 3], "b": ["yes", "1,5", "?"], "c": ["paid", "open", "7"]})
    assert [holds_numbers(table, column) for column in table.columns] == [True, True, False]
