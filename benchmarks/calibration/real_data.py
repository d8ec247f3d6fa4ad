"""Public experiments, which are kept beside the checkout because of their licences."""

from pathlib import Path

import polars as pl

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"


def read_table(file_name, **options):
    return pl.read_csv(DATA_DIRECTORY / file_name, infer_schema_length=None, **options)


def read_column(file_name, column):
    return read_table(file_name)[column].to_numpy().astype(float)
