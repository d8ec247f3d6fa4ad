"""The plan that treats a table of orders, beside totals of visitors, as a main table."""

from dataclasses import replace

from bayeslift.errors import InputError
from bayeslift.query.binding import BoundTable
from bayeslift.query.labels import LabelEncoding, build_label_encoding
from bayeslift.query.plan import QueryPlan
from bayeslift.query.scan import TableScan


def build_orders_plan(plan: QueryPlan, table: BoundTable, scan: TableScan) -> QueryPlan:
    """Return the plan in which the orders are the main table, with the visitors' label codes."""
    indices = table.metric_indices
    spec = replace(plan.spec, metrics=tuple(plan.spec.metrics[index] for index in indices))
    spec = replace(spec, table=replace(spec.table, visitors=None, blanks="zero", start=None))
    encodings = {
        key: _align_encoding(scan, table, key, encoding) for key, encoding in plan.encodings.items()
    }
    scan = TableScan(
        scan.groups,
        metric_groups=dict(enumerate(scan.metric_groups[index] for index in indices)),
        layouts=dict(enumerate(scan.layouts[index] for index in indices)),
        spec=replace(scan.spec, metrics=tuple(scan.spec.metrics[index] for index in indices)),
    )
    table = table._replace(metric_indices=tuple(range(len(indices))))
    return QueryPlan(spec, (table,), (scan.encode_labels(encodings),), encodings)


def _align_encoding(
    scan: TableScan, table: BoundTable, key: str, visitors: LabelEncoding
) -> LabelEncoding:
    name = table.roles[key].name
    own = build_label_encoding(scan.groups, key, name)
    codes = []
    for label in own.names:
        if (code := visitors.find_code(label)) is None:
            raise InputError(
                f"Column {name!r} has {label!r} in {table.source.label}, but no visitors have it. "
                "Check that both tables cover the same experiment."
            )
        codes.append(code)
    return visitors._replace(
        code_by_value={value: codes[code] for value, code in own.code_by_value.items()},
        code_by_text={text: codes[code] for text, code in own.code_by_text.items()},
    )
