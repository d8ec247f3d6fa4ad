import pytest

from bayeslift import io
from bayeslift.spec.source import SourceSpec
from bayeslift.spec.table import TableSpec


@pytest.fixture
def save_file(tmp_path):
    """Write text or bytes to a new file, and return its path."""

    def save_file(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file


@pytest.fixture(scope="session")
def open_table():
    """Return the main table of a source that needs no open connection."""

    def open_table(data, *, numbers=(), sheet=None, **options):
        source = SourceSpec(data=data, sheet=sheet)
        with io.open_tables(source, TableSpec(**options), numbers) as tables:
            return tables.data

    return open_table


@pytest.fixture(scope="session")
def read_columns():
    """Return the columns `labels` and `numbers` of a source as lists, by name."""

    def read_columns(data, labels=(), numbers=(), *, sheet=None, table=None, **options):
        spec = TableSpec(by=labels, **options)
        with io.open_tables(
            SourceSpec(data=data, sheet=sheet, table=table), spec, numbers
        ) as opened:
            columns = {name: opened.data.get_column(name, "by") for name in [*labels, *numbers]}
            parsed = io.parse_numbers(opened.data, [columns[name] for name in numbers], spec)
            if opened.data.variant_column:
                columns["variant"] = opened.data.variant_column
            rows = io.collect(parsed.frame.select({column.key for column in columns.values()}))
        return {
            name: (rows[c.key] if name in numbers else io.normalize_labels(rows[c.key])).to_list()
            for name, c in columns.items()
        }

    return read_columns
