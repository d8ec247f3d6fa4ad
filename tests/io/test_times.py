"""Times in any notation and zone. Expected values: Python's `datetime` and `zoneinfo`."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeslift.errors import ClarificationRequest, InputError
from bayeslift.io import collect, detect_time
from bayeslift.spec.table import TableSpec

DAYS = [date(2026, 3, 2), date(2026, 3, 13)]


@pytest.fixture(scope="module")
def read_times(open_table):
    """Return each row's day and seconds."""

    def read_times(source, allow_numbers=True, **options):
        table = open_table({"when": source} if isinstance(source, list) else source, **options)
        time = detect_time(table, table.find_column("when"), TableSpec(**options), allow_numbers)
        if isinstance(time, InputError):
            raise time
        days, seconds = collect(table.frame.select(day=time.day, seconds=time.seconds))
        return [None if day is None else time.to_time(day) for day in days], seconds.to_list()

    return read_times


@pytest.mark.parametrize(
    "values",
    [
        ["2026-03-02", " 2026/03/13 "],
        ["02/03/2026", "13/03/2026"],
        ["02/03/26", "13/03/26"],
        ["3/2/26 12:05 AM", "3/13/26 11:59 PM"],
        ["2.03.2026", "13.03.2026"],
        ["Mar 2, 2026", "13 March 2026"],
        ["Mon, 02 Mar 2026 00:00:00 GMT", "Sat Mar 14 2026 00:30:00 GMT+0100"],
        ["2026-03-01T23:30:00-01:00", "2026-03-13T23:59:59.999Z"],
        ["2026-03-02", "2026-03-13 23:59:59"],
        [20260302, 20260313],
        [2026030200, 2026031323],
        ["202603020000", "202603132359"],
        [20260302000000, 20260313235959],
        ["46083", "46094,75"],
        [1772409600, 1773446399],
        [1772409600_000, 1773446399_999],
        [1772409600_000_000_000, 1773446399_000_000_000],
    ],
)
def test_notation_of_days(read_times, values):
    assert read_times([*values, None])[0] == [*DAYS, None]


@given(
    st.lists(st.integers(1_600_000_000, 1_800_000_000), min_size=1, max_size=5),
    st.sampled_from(["%FT%T%z", "%F %T.%f%:z", "%d %b %Y %I:%M:%S %p %z", "%b %d, %Y, %T %z"]),
    st.sampled_from(["Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe", "UTC"]),
)
def test_instants_and_local_days(read_times, instants, time_format, zone):
    instants = [*instants, 1_700_000_001]  # so that not all are midnight
    times = [datetime.fromtimestamp(instant, ZoneInfo(zone)) for instant in instants]
    texts = [
        time.isoformat(" ") if ":z" in time_format else f"{time:{time_format}}" for time in times
    ]
    for values in (texts, times, instants):
        days, seconds = read_times(values, timezone=zone)
        assert days == [time.date() for time in times]
        assert seconds == pytest.approx(instants, abs=1e-3, rel=0)


def test_day_starts_at_local_midnight_around_a_transition(read_times):
    zone, start = ZoneInfo("America/Santiago"), datetime(2026, 4, 4, tzinfo=UTC)
    times = [
        start + timedelta(minutes=30 * index, seconds=-odd)
        for index in range(150)
        for odd in (0, 1)
    ]
    expected = [time.astimezone(zone).date() for time in times]
    assert read_times(times, timezone=zone.key)[0] == expected


def test_midnight_timestamps_are_dates_in_any_zone(read_times):
    times = [datetime(2026, 3, 2), datetime(2026, 3, 13)]
    assert read_times(times, timezone="America/New_York")[0] == DAYS


@pytest.mark.parametrize("clock", ["", " 23:59:59", "T23:59:59.5", "T23:59:59Z", " 23:59:59 UTC"])
@pytest.mark.parametrize(
    "late", ["2026-03-13{}", "13 March 2026", "13/03/2026", "03/13/2026", "13-03-26"]
)
def test_late_row_in_another_notation(save_file, read_times, clock, late):
    path = save_file("when,x\n" + f"2026-03-02{clock},1\n" * 2_000 + f"{late.format(clock)},0\n")
    assert read_times(path)[0] == [DAYS[0]] * 2_000 + [DAYS[1]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [(["Day 10", "Day 9"], [10, 9]), ([0.5, 1.0], [0.5, 1]), (["Jan 2", "Dec 30"], [4, 1])],
)
def test_day_numbers(read_times, values, expected):
    assert read_times(values) == (expected, [day * 86_400 for day in expected])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01/02/2026", "02/02/2026"], [date(2026, 2, 1), date(2026, 1, 2)]),
        (["26-03-25", "26-04-07"], [date(2026, 3, 25), date(2025, 3, 26)]),
        (["26-03-25 10:00", "26-04-07 11:30:05"], [date(2026, 3, 25), date(2025, 3, 26)]),
    ],
)
def test_ambiguous_dates_request_a_choice(read_times, values, expected):
    with pytest.raises(ClarificationRequest) as caught:
        read_times(values)
    options = [choice.options[0] for choice in caught.value.choices]
    assert [read_times(values, **{o.name: o.value})[0][0] for o in options] == expected


@pytest.mark.parametrize(
    "date_format", ["%y%m%d", "%d%m%Y", "%Y-%j", "%d.%m.%Y %H:%M", "%Y%m%d_%H"]
)
def test_stated_format(read_times, date_format):
    texts = [f"{day:{date_format}}" for day in DAYS]
    assert read_times(texts, date_format=date_format)[0] == DAYS


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["13/03/2026", "03/14/2026"], "one way"),
        (["2026-03-01"] * 2_000 + ["soon"], "'soon'"),
        (["1"] * 2_000 + ["soon"], "'soon'"),
        (["2026-03-01", "March 2026"], "'March 2026'"),
        (["2026-03-01", "2026-02-30"], "'2026-02-30'"),
        (["2026-03-01 10:00:00", "2026-03-01 25:00:00"], "25:00"),
        (["2026-03-01 10:00 CST"], "CST"),
        ([20260301, 20261301], "20261301"),
        ([2026030110, 2026030125], "2026030125"),
        ([0, 1772409600], "from 0 to 1772409600"),
        ([True, False], "not dates"),
        ([None, ""], "empty"),
    ],
)
def test_invalid_times_are_a_problem(read_times, values, message):
    with pytest.raises(InputError, match=message):
        read_times(values)


@pytest.mark.parametrize(
    "values", [[20260302], ["20260302"], ["1.2.3", "1.2.4"], ["10.0.0.1"], ["marketing 2"], ["1/2"]]
)
def test_other_content_is_no_time(read_times, values):
    with pytest.raises(InputError) as caught:
        read_times(values, allow_numbers=False)
    assert not caught.value.choices
