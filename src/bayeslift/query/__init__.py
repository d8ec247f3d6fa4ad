"""From tables to aggregates, in Narwhals, so that each engine runs the queries itself.

`bind_tables` gives each column its role, `scan_table` makes the first pass, and `aggregate_table`
reduces the rows to one value for each unit and groups those. The terms of this package:

- A *bound table* is an input table with a column for each role, such as `variant` or `day`.
- *Groups* are the collected rows of a group-by. Nothing larger leaves the engine.
- A *scan* holds the groups of the first pass, by label and day.
- A *query plan* is a spec with its bound tables, their scans and the codes of their labels.
- A *layout* lists the sums that give a metric's moments. A *section* is one metric's share of the
  aggregations of a group-by that several metrics share.
- A *grid* maps groups to the cells of an array of shape (days, variants).
- A *horizon* is the end of a table's data, which decides whose window has closed.
"""
