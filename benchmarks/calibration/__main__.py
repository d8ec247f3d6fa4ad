"""Prints the tables of docs/calibration.md: `python benchmarks/calibration [TABLE...]`."""

import sys

import adjustments
import changing_effects
import coverage_table
import error_rates
import event_metrics
import incidents
import learned_priors
import programme
import returning_plans
import subgroups

TABLES = {
    tabulate.__name__.removeprefix("tabulate_"): tabulate
    for module in (
        error_rates,
        changing_effects,
        subgroups,
        coverage_table,
        learned_priors,
        adjustments,
        event_metrics,
        incidents,
        returning_plans,
        programme,
    )
    for tabulate in module.TABLES
}

for name in sys.argv[1:] or TABLES:
    print(f"\n<!-- {name} -->")
    for row_index, row in enumerate(TABLES[name]()):
        print(f"| {' | '.join(row)} |", flush=True)
        if row_index == 0:
            print("|:--|" + "--:|" * (len(row) - 1))
