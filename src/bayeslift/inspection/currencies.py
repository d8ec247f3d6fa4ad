"""Amounts in several currencies, which cannot be added up."""

import unicodedata
from collections.abc import Iterable

from bayeslift.errors import format_list
from bayeslift.inspection.choices import (
    make_choice,
    make_filter_choices,
    make_request,
)
from bayeslift.inspection.profile import TableProfile
from bayeslift.inspection.structure import (
    count_labels,
    is_constant,
    list_unused_columns,
)
from bayeslift.io import Column, InputTable
from bayeslift.messages import Option
from bayeslift.query.binding import get_moments_request, reads_numbers
from bayeslift.query.values import build_row_values
from bayeslift.spec import ExperimentSpec

# ISO 4217, without funds and metals.
_CURRENCY_CODES = frozenset(
    """AED AFN ALL AMD AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN
    BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS
    GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW
    KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN
    NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK
    SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES
    VND VUV WST XAF XCD XOF XPF YER ZAR ZMW""".split()  # noqa: SIM905
)


def check_currencies(profile: TableProfile, spec: ExperimentSpec, index: int) -> None:
    """Request clarification if the amounts of metric `index` are in several currencies."""
    metric, table = spec.metrics[index], profile.plan.get_table(index)
    request = get_moments_request(metric)
    if not reads_numbers(metric) or request.is_indicator or request.is_integer:
        return
    columns = [
        *list_unused_columns(table.source, spec),
        *(table.roles[key] for key in table.segment_keys),
    ]
    for column in columns:
        if column.name in spec.table.ignore or not _may_hold_codes(table.source, column):
            continue
        value = build_row_values(table, metric, spec.table)["value"]
        codes = list(count_labels(table.source, table.frame.filter(value != 0), column, 200))
        if len({code.upper() for code in codes}) > 1 and _are_mostly_currencies(codes):
            choices = make_filter_choices(column.name, codes, metric_index=index)
            if not (metric.per or metric.agg or profile.plan.has_totals):
                # Everyone stays in the denominator, since only buyers may have another currency.
                as_zero = Option("agg", "sum", index)
                choices = [
                    choice._replace(options=(*choice.options, as_zero)) for choice in choices
                ]
            raise make_request(
                f"Column {column.name!r} has several currencies beside {metric.column!r}: "
                f"{format_list(codes)}. Amounts in different currencies cannot be added up.",
                *choices,
                last=make_choice("The amounts are converted already", "ignore", column.name),
            )


def _may_hold_codes(table: InputTable, column: Column) -> bool:
    if column.type != "text":
        return False
    examples = table.count_examples(column)
    return _are_mostly_currencies(examples) if len(examples) > 1 else not is_constant(table, column)


def _are_mostly_currencies(labels: Iterable[str]) -> bool:
    codes = {label.upper() for label in labels}
    matches = [c for c in codes if c in _CURRENCY_CODES or unicodedata.category(c[0]) == "Sc"]
    return 2 * len(matches) >= len(codes)
