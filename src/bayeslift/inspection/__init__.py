"""What a table means: a spec is completed from its structure, or clarification is requested.

`resolve_columns` settles what must be known before any row is parsed, `profile_table` makes the
first pass, and `resolve_spec` completes the spec from that profile.
"""

from bayeslift.inspection.columns import resolve_columns
from bayeslift.inspection.profile import TableProfile, profile_table
from bayeslift.inspection.resolution import resolve_spec

__all__ = ["TableProfile", "profile_table", "resolve_columns", "resolve_spec"]
