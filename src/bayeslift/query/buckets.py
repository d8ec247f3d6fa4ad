"""Hash buckets of one variant's units, from which re-randomised experiments can be merged."""

from dataclasses import replace

import narwhals as nw
import polars as pl

from bayeslift.io import add_hash_bucket
from bayeslift.query.labels import LabelEncoding
from bayeslift.query.plan import QueryPlan
from bayeslift.query.scan import scan_table


class _BucketEncoding(LabelEncoding):
    """The encoding of a column that already holds the codes."""

    def encode_column(self, key: str) -> nw.Expr:
        return nw.col(key)

    def encode_series(self, values: pl.Series) -> pl.Series:
        return values.cast(pl.Int32)


def split_into_buckets(plan: QueryPlan, variant: str, bucket_count: int) -> QueryPlan:
    """Return the plan whose variants are buckets of the clusters, users or rows of `variant`."""
    main, encoding = plan.tables[0], plan.encodings["variant"]
    code = encoding.encode_column("variant")
    rows = main.frame.with_columns(variant=code)
    # A row without a variant may be an event of one of these units.
    rows = rows.filter(
        nw.col("variant").is_null() | (nw.col("variant") == encoding.find_code(variant))
    )
    key = next(iter(main.filter_roles("cluster", "unit")), None)
    rows = add_hash_bucket(rows, key, bucket_count)
    rows = rows.with_columns(variant=nw.when(~nw.col("variant").is_null()).then("bucket"))

    spec = replace(plan.spec, table=replace(plan.spec.table, by=(), cluster=None))
    roles = {role: main.roles[role] for role in main.filter_roles("variant", "unit")}
    main = main.with_frame(rows)._replace(roles=roles)
    encodings = {"variant": _BucketEncoding(tuple(map(str, range(bucket_count))), {}, {}, None, ())}
    scan = scan_table(main, spec, is_main=True).encode_labels(encodings)
    tables, scans = (main, *plan.tables[1:]), (scan, *plan.scans[1:])
    return replace(plan, spec=spec, tables=tables, scans=scans, encodings=encodings)
