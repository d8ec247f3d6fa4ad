"""Builders of the `ReportDocument`: what each output says, before any markup."""
