"""The web page. It builds specs from forms, and shows the documents that `report` renders."""

from bayeslift.web.server import run_server

__all__ = ["run_server"]
