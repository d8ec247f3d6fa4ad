"""`python -m bayeslift`"""

import sys

from bayeslift.cli import run_program

sys.exit(run_program())
