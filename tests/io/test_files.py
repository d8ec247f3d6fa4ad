"""Files as people and programs save them. Expected values: the literal rows of each file."""

import gzip
import io
import json
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from bayeslift.errors import ClarificationRequest, InputError
from bayeslift.io import (
    build_key_id,
    collect,
    list_input_paths,
    open_tables,
    read_past_lifts,
    sources,
)
from bayeslift.messages import Option
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec

CLEAN = "arm,bought,spend\ncafé,1,1200.5\ncafé,0,0\nnew,1,30\nnew,1,4.25\nnew,0,0\n"
EXPECTED = {
    "arm": ["café", "café", "new", "new", "new"],
    "bought": [1, 0, 1, 1, 0],
    "spend": [1200.5, 0, 30, 4.25, 0],
}
ROWS = pl.read_csv(CLEAN.encode())
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
JSON_LINES = [json.dumps(row | {"extra": {"tags": [1]}}) for row in ROWS.to_dicts()]
SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "thousands and euros": SEMICOLONS.replace("1200,5", "1.200,50 €"),
    "dollars": CLEAN.replace("1200.5", '"$1,200.50"'),
    "tabs in utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "bom and quotes": ROWS.write_csv(quote_style="always").encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "appended gzip": gzip.compress(CLEAN.encode()[:30]) + gzip.compress(CLEAN.encode()[30:]),
    "title": f"Spend by arm\nExported 1 March, 2026\n\n{CLEAN}",
    "empty rows": CLEAN.replace("new,1,30", "\n,,\n  \nnew,1,30") + "\n\n",
    "long cell": CLEAN.replace("spend\n", "spend,note\n").replace("30\n", f"30,{'x' * 200_000}\n"),
    "trailing separators": CLEAN.replace("30\n", "30,,\n"),
    "total": CLEAN + "Total,3,1234.75\n",
    "total with an extra cell": CLEAN.replace("spend\n", "spend\n,3,1234.75,Grand total\n"),
    "words": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",FALSE,"),
    "spaces and case": CLEAN.replace("arm,b", " ARM , B").replace("new,0", ' "new" ,0 '),
    "json lines": "\n".join(JSON_LINES),
    "json array": f"[{','.join(JSON_LINES)}]",
}


@pytest.fixture
def read_clean_columns(read_columns):
    return lambda source, **options: read_columns(
        source, ["arm"], ["bought", "spend"], **{"variant": "arm", **options}
    )


@pytest.mark.parametrize("fits_in_memory", [True, False])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_form_gives_clean_rows(
    save_file, read_clean_columns, monkeypatch, form, fits_in_memory
):
    if not fits_in_memory:
        monkeypatch.setattr(sources, "_MAX_CACHED_BYTE_COUNT", 0)
    assert read_clean_columns(save_file(SAVED_FORMS[form])) == EXPECTED


def test_standard_input(monkeypatch, read_clean_columns):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SEMICOLONS.encode())))
    assert read_clean_columns("-") == EXPECTED


def test_footer_is_noted(save_file, open_table):
    (note,) = open_table(save_file(SAVED_FORMS["total"]), variant="arm").notes
    assert note.startswith("1 closing 'Total' row of ")


def test_total_label_above_footer_is_data(save_file, read_columns):
    path = save_file("scope,x\n" + "total,1\npage,2\n" * 20 + "total,3\n")
    assert len(read_columns(path, numbers=["x"])["x"]) == 41


@pytest.mark.parametrize("items", [['27" monitor', "pen"], ['size 27"', 'size 32"', '"a" b']])
def test_quote_in_unquoted_field_is_literal(save_file, read_columns, items):
    lines = [f"{item},1" for item in items]
    path = save_file("\n".join(["item,x", *lines, '"two\nlines, ""quoted""",1']))
    assert read_columns(path, ["item"])["item"] == [*items, 'two lines, "quoted"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("arm,bought,spend\n", "no rows"),
        (b"PAR1 and then nothing", "Could not read"),
        (b"PK\x03\x04 and then nothing", "Could not read"),
        (gzip.compress(CLEAN.encode())[:-20], "Could not read"),
        (bytes(range(256)), "Could not read"),
        ('{"arm": "A"}\n{"arm": \n', "line 2 of .* as JSON"),
        ('{"arm": "A"}\n[1]\n', "Line 2 .* not a JSON object"),
        (CLEAN.replace("spend", "spent"), "Did you mean 'spent'"),
        (CLEAN.replace("bought", "spend,bought"), "More than one column"),
        (CLEAN.replace("1200.5", "1,200.5"), "Line 2 of .* has more values"),
    ],
)
def test_malformed_file_is_refused(save_file, read_clean_columns, content, message):
    with pytest.raises(InputError, match=message):
        read_clean_columns(save_file(content))


@pytest.mark.parametrize("name", ["absent.csv", "absent/*.csv", "nul\0", "x" * 5_000])
def test_missing_file_is_refused(tmp_path, open_table, name):
    with pytest.raises(InputError, match="no data file"):
        open_table(f"{tmp_path}/{name}")


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize(
    ("last_line", "expected"),
    [
        ("B,2.5", 2.5),
        ("B,NA", None),
        ('B,"$1,200.50"', 1_200.5),
        ("B,7\nTotal,200007", 7),
        ("B,lots", "'lots' in data row 5,001"),
        ("B,1,000", "Line 5,002"),
        ("B,1,,000", "Line 5,002"),
        ('{"arm":"B","x":2.5}', 2.5),
        ('{"arm":"B","x":"$1,200.50"}', 1_200.5),
        ('{"x":true,"arm":"B"}', 1),
        ('{"arm":"B","x":NaN}', None),
        ('{"arm":"B","x":Infinity}', "line 5,001 .* Infinity is not a number"),
        ('{"arm":"B","x":"lots"}', "'lots' in data row 5,001"),
        ('{"arm":"B","x":[7]}', "not a number"),
    ],
)
def test_late_value_is_read_or_refused(save_file, read_columns, last_line, expected, is_compressed):
    rows = pl.DataFrame({"arm": ["A", "B"] * 2_500, "x": range(5_000)})
    text = (rows.write_ndjson() if "{" in last_line else rows.write_csv()) + last_line + "\n"
    path = save_file(gzip.compress(text.encode()) if is_compressed else text)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_columns(path, numbers=["x"])
    else:
        assert read_columns(path, numbers=["x"])["x"] == [*range(5_000), expected]


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["7", "007"], ["7", "+7"], ["7", "NA"]])
def test_labels_keep_their_spelling(save_file, read_columns, labels):
    path = save_file("arm,x\n" + f"{labels[0]},1\n" * 2_000 + f"{labels[1]},1\n")
    assert set(read_columns(path, ["arm"])["arm"]) == set(labels)


@pytest.mark.parametrize("last_label", ["C", "", "a"])
def test_label_that_first_occurs_late(save_file, read_columns, last_label):
    path = save_file("arm,x\n" + "A,1\nB,0\n" * 2_000 + f"{last_label},2.5\n")
    expected = {"arm": [*"AB" * 2_000, last_label or None], "x": [*[1, 0] * 2_000, 2.5]}
    assert read_columns(path, ["arm"], ["x"]) == expected


@pytest.mark.parametrize(
    ("last_id", "expected"),
    [
        ("u1", "u1"),
        (" u1", "u1"),
        ("u1\u00a0", "u1"),
        ("7.0", "7"),
        ("Ann@Shop.example", "ann@shop.example"),
        ("Null", None),
        ("\\N", None),
        ("", None),
        ("nancy", "nancy"),
    ],
)
def test_irregular_id_after_regular_ones(open_table, last_id, expected):
    table = open_table({"who": [*(f"U{index}" for index in range(20_000)), last_id]})
    ids = collect(table.frame.select(id=build_key_id(table, table.columns[0])))["id"]
    assert ids.tail(2).to_list() == ["U19999", expected]


def test_late_windows_character(save_file, read_columns):
    path = save_file(("arm,x\n" + "new,1\n" * 50_000 + "café,1\n").encode("cp1252"))
    assert read_columns(path, ["arm"])["arm"][-1] == "café"


def test_json_keys_that_appear_late_or_nested(save_file, read_columns):
    records = [{"event": "visit", "properties": {"arm": "A"}}] * 3_000
    records += [{"properties": {"arm": "B", "cart": {"value": 2.5}}, "^é.*$": "NaN x"}]
    path = save_file("\n".join(map(json.dumps, records)))
    columns = read_columns(path, ["properties.arm", "^é.*$"], ["properties.cart.value"])
    assert [values[-2:] for values in columns.values()] == [
        ["A", "B"],
        [None, "NaN x"],
        [None, 2.5],
    ]


@pytest.mark.parametrize("decimal", [None, ","])
def test_json_numbers_are_not_parsed_as_text(save_file, read_columns, decimal):
    path = save_file('{"x":2.125,"y":2.125}\n{"x":3,"y":"n/a"}\n')
    expected = {"x": [2.125, 3], "y": [2.125, None]}
    assert read_columns(path, numbers=["x", "y"], decimal=decimal) == expected


def test_json_strings_beside_numbers_are_parsed_as_text(save_file, read_columns):
    path = save_file('{"x":2.125}\n{"x":"2.125"}\n{"x":"1,5"}\n')
    assert read_columns(path, numbers=["x"], decimal=",") == {"x": [2.125, 2125, 1.5]}


def test_json_with_many_keys(save_file, read_columns):
    records = [{"x": i, f"key{i % 700}": "a", "map": {f"sku{i}": [[[i]]]}} for i in range(1_500)]
    path = save_file("\n".join(map(json.dumps, records)))
    assert read_columns(path, numbers=["x"])["x"] == list(range(1_500))


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_brackets_in_file_name(load_table, read_clean_columns, tmp_path, extension):
    path = load_table(extension, ROWS).rename(tmp_path / f"t[1].{extension}")
    load_table(extension, ROWS.head(1)).rename(tmp_path / f"t1.{extension}")
    assert read_clean_columns(path) == EXPECTED


def test_unsupported_column_fails_only_if_named(tmp_path, read_clean_columns, read_columns):
    prices = pa.array([Decimal(1)] * 5, pa.decimal256(76, 38))
    table = ROWS.with_columns(tags=[1]).to_arrow().append_column("price", prices)
    pq.write_table(table, tmp_path / "t.parquet")
    for source in (tmp_path / "t.parquet", table):
        assert read_clean_columns(source) == EXPECTED
        for name in ("price", "tags"):
            with pytest.raises(InputError, match=f"'{name}' holds lists or another unsupported"):
                read_columns(source, numbers=[name])


def test_directory_with_partitions(tmp_path, read_clean_columns, open_table):
    directory = tmp_path / "date=2026-04-01" / "users"
    ROWS.drop("arm").head(2).write_parquet(directory / "arm=caf%C3%A9/0.parquet", mkdir=True)
    ROWS.drop("arm").tail(3).write_parquet(directory / "arm=new/0.parquet", mkdir=True)
    (directory / "_SUCCESS").touch()
    for source in (directory, f"{directory}/*/*.parquet", sorted(directory.glob("*/*"))):
        assert read_clean_columns(source) == EXPECTED
        assert open_table(source).find_column("date") is None


def test_file_that_is_reached_twice_is_read_once(tmp_path, save_file, read_clean_columns):
    path = save_file(CLEAN, "d/monday.csv")
    (tmp_path / "d/latest.csv").symlink_to(path)
    assert read_clean_columns(tmp_path / "d") == EXPECTED
    assert read_clean_columns([path, f"{tmp_path}/d/../d/m*.csv"]) == EXPECTED


def test_partition_values_stay_text(tmp_path, save_file, read_columns):
    for value in ("1.1", "1.10", "__HIVE_DEFAULT_PARTITION__"):
        save_file("x\n1\n", f"d/arm={value}/0.csv")
    assert read_columns(tmp_path / "d", ["arm"])["arm"] == ["1.1", "1.10", None]


def test_files_of_different_formats_and_column_orders(tmp_path, save_file, read_columns):
    save_file("X;Arm;note\n1,5;A;-\n", "day1.csv")
    pl.DataFrame({"arm": ["B"], "x": [2.125]}).write_parquet(tmp_path / "day2.parquet")
    columns = read_columns(f"{tmp_path}/day*", ["arm"], ["x"], variant="arm", decimal=",")
    assert columns == {"arm": ["A", "B"], "x": [1.5, 2.125]}
    with pytest.raises(InputError, match=r"no column 'note' in .*day2"):
        read_columns(f"{tmp_path}/day*", ["note"], variant="arm")


def test_directory_with_other_extensions(tmp_path, save_file, open_table):
    save_file(CLEAN, "d/a.csv")
    save_file("Exported on Monday", "d/README.md")
    assert "1 file in" in open_table(tmp_path / "d").notes[0]
    save_file(CLEAN, "d/b.txt")
    with pytest.raises(InputError, match=r"b\.txt' starts like the data files"):
        open_table(tmp_path / "d")


@pytest.mark.parametrize("marker", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/x"])
@pytest.mark.parametrize("pattern", ["t", "t/data", "t/**/*.parquet"])
def test_table_format_with_deleted_files_is_refused(
    tmp_path, save_file, open_table, marker, pattern
):
    ROWS.write_parquet(tmp_path / "t/data/0.parquet", mkdir=True)
    save_file("{}", f"t/{marker}")
    with pytest.raises(InputError, match="include deleted rows"):
        open_table(f"{tmp_path}/{pattern}")


def test_input_paths(tmp_path, save_file):
    paths = [save_file(CLEAN, name) for name in ("d/x/a.csv", "b.csv", "c.csv", "e.db")]
    data = [tmp_path / "d", f"{tmp_path}/b*", {"A": paths[2], "B": ROWS}, "-", "absent.csv"]
    assert list_input_paths(SourceSpec(data=data, events=f"sqlite://{paths[3]}")) == paths


def test_file_sheet_or_frame_for_each_variant(tmp_path, read_columns):
    parts = {arm: rows.drop("arm") for (arm,), rows in ROWS.group_by("arm", maintain_order=True)}
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        workbook.add_worksheet("Read me").write(0, 0, "Exported on Monday")
        for arm, rows in parts.items():
            rows.write_excel(workbook, arm, position="B3")
            rows.write_csv(tmp_path / f"spring_test_{arm}.csv")
        rows.write_excel(workbook, "draft")
        workbook.get_worksheet_by_name("draft").hide()
    for source in (parts, tmp_path / "book.xlsx", sorted(tmp_path.glob("*.csv"))):
        columns = read_columns(source, numbers=["spend"])
        assert columns == {"spend": EXPECTED["spend"], "variant": EXPECTED["arm"]}


def test_columns_for_each_variant(save_file, read_columns):
    path = save_file("day,visitors_A,buyers_A,visitors_B,buyers_B\n1,5000,250,4000,290\n")
    assert read_columns(path, ["day"], ["visitors", "buyers"]) == {
        "day": ["1", "1"],
        "visitors": [5000, 4000],
        "buyers": [250, 290],
        "variant": ["A", "B"],
    }


def test_two_sheets_with_same_columns_request_a_choice(tmp_path, read_clean_columns):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        ROWS.head(3).write_excel(workbook, "Draft")
        ROWS.write_excel(workbook, "Final")
    with pytest.raises(ClarificationRequest) as caught:
        read_clean_columns(path)
    assert caught.value.choices[1].options == (Option("sheet", "Final"),)
    assert read_clean_columns(path, sheet="final") == EXPECTED


@pytest.mark.parametrize("decimal", [None, ","])
def test_numeric_cells_are_not_parsed_as_text(tmp_path, read_columns, decimal):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["x", 2.125, 3.125, 1 / 3e5])
        sheet.write_column("B1", ["y", 2.125, "n/a", 4])
    columns = read_columns(path, numbers=["x", "y"], decimal=decimal)
    assert columns["x"] == pytest.approx([2.125, 3.125, 1 / 3e5], rel=1e-14)
    assert columns["y"] == [2.125, None, 4]


def test_events_with_same_columns_are_concatenated():
    orders, views = {"user": [1], "amount": [5]}, {"user": [2], "page": ["home"]}
    source = SourceSpec(data=ROWS, events=[orders, views, {"Amount": [2.5], "user": [3]}])
    with open_tables(source, TableSpec()) as tables:
        assert [table.head.rows() for table in tables.events] == [
            [(1, 5), (3, 2.5)],
            [(2, "home")],
        ]


def test_past_lifts(save_file):
    source = SourceSpec(data=save_file("Lift,std error\n2%,0.01\n-0.03,1.5 %\n"))
    lifts, standard_errors = read_past_lifts(source)
    assert (lifts.tolist(), standard_errors.tolist()) == ([0.02, -0.03], [0.01, 0.015])
    assert read_past_lifts(SourceSpec(data=ROWS)) is None
    with pytest.raises(InputError, match="Data row 2 has an empty"):
        read_past_lifts(SourceSpec(data={"lift": [0.1, 0.2], "se": [0.1, None]}))
