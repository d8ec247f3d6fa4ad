import pytest

import bayeslift as bl


@pytest.fixture(scope="session")
def simulated_users():
    return bl.simulate(baseline="10%", lift="25%", daily=1_000, order_value=40, order_cv=1, days=10)


@pytest.fixture
def users(run_command, simulated_users):
    """A simulated table with one row for each user, which is also saved as users.csv."""
    simulated_users.write_csv("users.csv")
    return simulated_users
