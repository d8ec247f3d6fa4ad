"""Whole tasks in Chromium. Any script error, policy violation or foreign request fails a test."""

import importlib.util
import shutil
from pathlib import Path

import pytest
from flask import render_template
from web_server import TIMEOUT_SECONDS, Server

import bayeslift as bl
from bayeslift.web.app import create_app
from bayeslift.web.security import AccessPolicy
from bayeslift.web.services import Services

CALCULATOR_QUERY = "&".join(
    f"variant.{index}.visitors=9000&variant.{index}.conversions={count}"
    for index, count in enumerate([450, 570])
)


@pytest.fixture(scope="module")
def browser(require_dependency):
    program = importlib.util.find_spec("playwright") and shutil.which("chromium")
    require_dependency(program, "Playwright or Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=arguments)


@pytest.fixture
def page(browser, server):
    problems = []

    def record_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def record_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            problems.append(request.url)

    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_SECONDS * 1_000)
        page.on("console", record_message)
        page.on("request", record_request)
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(server.printed_url)
        yield page
    assert not problems


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose_files(page, files):
    payloads = [{"name": name, "mimeType": "text/csv", "buffer": files[name]} for name in files]
    page.set_input_files("[type=file]", payloads)


def upload_files(page, files):
    choose_files(page, files)
    page.get_by_role("heading", name="Set up the analysis").wait_for()


def select_options(page, entries):
    for label, text in entries.items():
        page.get_by_label(label, exact=True).last.select_option(label=text)


def get_decision(page):
    return page.locator("article h1").inner_text()


def download_text(page, label):
    with page.expect_download() as download:
        page.get_by_role("link", name=label, exact=True).click()
    return Path(download.value.path()).read_text(encoding="utf-8")


def save_result(page, name):
    page.get_by_text("Save as an experiment").click()
    page.get_by_label("Name").fill(name)
    click_button(page, "Save")


def encode_rows(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]).encode()


def test_sample_is_one_click_away(page, server):
    assert page.url == f"{server.origin}/"
    click_button(page, "Try sample data")
    assert get_decision(page) == "Ship B"
    assert page.get_by_text("simulated data", exact=True).is_visible()
    assert "<svg" in download_text(page, "Report")
    assert download_text(page, "CSV").count("\n") > 4


def test_users_with_a_clarification(page, make_users, get_observed):
    upload_files(page, {"users.csv": make_users(blue=200, red=100)})
    select_options(page, {"Variant column": "group", "Metric": "converted"})
    click_button(page, "Analyse")
    assert "The variants are 'blue', 'red'" in page.locator("#problems").inner_text()
    click_button(page, "'red' is the control")
    assert get_decision(page) == "Ship blue"
    assert get_observed(download_text(page, "JSON")) == {"red": 0.05, "blue": 0.1}


def test_totals_by_clicks(page, get_observed):
    upload_files(page, {"totals.csv": b"arm,people,orders\nold,9000,450\nnew,9000,630\n"})
    assert not page.get_by_label("Visitors column").is_visible()
    page.get_by_role("radio", name="Totals").check()
    entries = {"Variant column": "arm", "Control": "old", "Visitors column": "people"}
    select_options(page, entries | {"Metric": "orders"})
    click_button(page, "Analyse")
    assert get_observed(download_text(page, "JSON")) == {"old": 0.05, "new": 0.07}


def test_exposures_with_events_by_clicks(page, get_observed):
    exposures = encode_rows("person,arm", [(user, "AB"[user % 2]) for user in range(2_000)])
    orders = [(user, 10 + 10 * (user % 2)) for user in range(200)]
    orders += [(user, 4 + 4 * (user % 2)) for user in range(100)]
    upload_files(page, {"orders.csv": encode_rows("person,spend", orders), "seen.csv": exposures})
    select_options(page, {"User column": "person", "Metric": "spend"})
    click_button(page, "Analyse")
    assert get_observed(download_text(page, "JSON")) == pytest.approx({"A": 1.2, "B": 2.4})


def test_single_log_by_clicks(page, get_observed):
    rows = [(user, "AB"[user % 2], "view") for user in range(2_000)]
    rows += [(user, "AB"[user % 2], "buy") for user in [*range(200), *range(201, 301, 2), 5_000]]
    upload_files(page, {"log.csv": encode_rows("person,arm,event", rows)})
    page.get_by_role("radio", name="One log").check()
    select_options(page, {"User column": "person", "Exposure rows": "event is view"})
    select_options(page, {"Metric": "event", "Value that counts": "buy"})
    click_button(page, "Analyse")
    assert get_observed(download_text(page, "JSON")) == {"A": 0.1, "B": 0.15}


def test_entries_survive_an_error_and_back(page):
    users = bl.simulate(baseline="5%", lift="80%", daily=500, days=10, order_value=60)
    upload_files(page, {"users.csv": users.write_csv().encode()})
    select_options(page, {"Date column": "date", "Metric": "converted"})
    click_button(page, "Add a metric")
    select_options(page, {"Metric": "revenue"})
    guardrail = page.get_by_label("Guardrail").last
    guardrail.fill("20")
    click_button(page, "Analyse")
    page.locator("[name='metric.1.guardrail'][aria-invalid]:focus").wait_for()
    assert guardrail.input_value() == "20"

    guardrail.fill("20%")
    guardrail.press("Enter")
    assert get_decision(page) == "Ship B"
    page.go_back()
    assert guardrail.input_value() == "20%"
    assert page.get_by_label("Date column", exact=True).input_value() == "date"
    assert page.get_by_label("Metric", exact=True).last.input_value() == "revenue"


def test_calculator_by_keyboard(page, server):
    page.goto(f"{server.origin}/calculator")
    page.get_by_label("Control", exact=True).first.focus()
    # The last Tab reaches "Add a variant", which moves the focus to the new row.
    for text in ("old", "9,000", "450", "new", "9000", "460"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for text in ("bold", "9000", "600"):
        page.keyboard.type(text)
        page.keyboard.press("Enter" if text == "600" else "Tab")
    assert get_decision(page) == "Ship bold"
    bookmark = page.url
    assert "token" not in bookmark
    page.goto(server.origin)
    page.goto(bookmark)
    assert get_decision(page) == "Ship bold"
    assert page.get_by_label("Visitors", exact=True).first.input_value() == "9,000"


def test_planner_shows_the_plan_and_its_plot(page):
    page.get_by_role("link", name="Planner").click()
    for label, text in {
        "Baseline": "5%",
        "Visitors a day": "2000",
        "Lift to detect": "20%",
    }.items():
        page.get_by_label(label, exact=True).fill(text)
    click_button(page, "Plan")
    expected_days = bl.plan(baseline="5%", daily=2000, lift="20%").days
    assert f"{expected_days} days" in get_decision(page)
    assert page.locator("article figure polyline").count()


def test_progress_page_leads_to_the_result(page, server):
    # The first reply is that of a task that outlasts the server's wait.
    url = f"{server.origin}/planner?baseline=5%25&daily=2000&lift=30%25&runs=200"
    services = Services(None, None, None, None, 1)
    with create_app(services, AccessPolicy("", 0)).test_request_context():
        body = render_template("progress.html", title="Simulating tests", back_url="/")
    page.route(
        url, lambda route: route.fulfill(status=202, content_type="text/html", body=body), times=1
    )
    page.goto(url, wait_until="commit")
    assert "days" in get_decision(page)


def test_cancelled_upload_leaves_nothing(page, server, make_users):
    earlier_files = server.list_temporary_files()
    session = page.context.new_cdp_session(page)
    conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": 50_000})
    choose_files(page, {"large.csv": b"A,0\n" * 1_000_000})
    page.locator(".upload-progress progress:not([value='0'])").wait_for()
    click_button(page, "Cancel")
    assert page.get_by_role("alert").inner_text() == "The upload was cancelled."
    assert server.list_temporary_files() == earlier_files

    session.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": -1})
    upload_files(page, {"users.csv": make_users(A=100, B=200)})
    assert [path.name for path in server.list_temporary_files() - earlier_files] == ["users.csv"]


def test_refused_uploads_get_their_reason(page, tmp_path):
    (tmp_path / "large.csv").write_bytes(bytes(8_000_001))
    page.set_input_files("[type=file]", tmp_path / "large.csv")
    assert "limit of 8 MB" in page.get_by_role("alert").inner_text()
    choose_files(page, {"empty.csv": b""})
    page.get_by_text("'empty.csv' is empty").wait_for()


def test_save_restart_and_refresh(page, tmp_path, make_users):
    with Server(tmp_path) as server:
        page.goto(server.printed_url)
        upload_files(page, {"users.csv": make_users(A=100, B=105)})
        select_options(page, {"Metric": "converted"})
        click_button(page, "Analyse")
        assert get_decision(page) == "Keep running"
        draft_url = page.url
        save_result(page, "New checkout")
        page.get_by_text("Saved New checkout").wait_for()
        page.goto(draft_url)
    assert not list(server.temporary_directory.iterdir())

    with Server(tmp_path, "--port", str(server.port)) as server:
        assert page.reload().status == 403
        page.goto(server.printed_url)
        assert page.goto(draft_url).status == 404
        page.get_by_role("link", name="Experiments").click()
        page.get_by_text("keep running", exact=True).wait_for()
        page.get_by_role("link", name="New checkout").click()
        page.get_by_text("Refresh with a newer export").click()
        choose_files(page, {"users (1).csv": make_users(A=100, B=200)})
        click_button(page, "Upload")
        click_button(page, "Replace the saved data")
        page.get_by_text("ship", exact=True).wait_for()


def test_names_and_values_stay_text(page):
    markup = "<i id=injected>'&amp;{{7*7}}</i>"
    rows = [(variant, int(index < 50)) for index in range(500) for variant in ("control", markup)]
    upload_files(page, {"a&amp;.csv": encode_rows(f"{markup},{markup} converted", rows)})
    select_options(page, {"Metric": f"{markup} converted"})
    assert page.locator("#injected").count() == 0
    click_button(page, "Analyse")
    assert markup in page.locator("article").inner_text()
    assert page.locator("#injected").count() == 0
    save_result(page, "a&amp;b")
    page.get_by_role("listitem").filter(has_text=markup).wait_for()
    assert page.get_by_role("link", name="a&amp;b").is_visible()
    assert page.locator("#injected").count() == 0


def test_pages_fit_a_phone_in_dark_mode(page, server, make_users):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    form_path = server.upload({"long_name_" * 9 + ".csv": make_users(A=100, B=200)})
    result_path = f"{form_path}/result?variant=group&metric.0.column=converted"
    server.post_form(result_path, name="long_name_" * 9)
    paths = ["/", form_path, result_path, f"/calculator?{CALCULATOR_QUERY}", "/planner"]
    for path in [*paths, "/experiments", "/experiments/" + "long_name_" * 9]:
        server.get(path)
        page.goto(server.origin + path)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
        background = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        assert max(map(int, background[4:-1].split(","))) < 64, path
        unlabelled_names = page.locator("input:not([type=hidden]), select").evaluate_all(
            "(all) => all.filter((c) => !c.labels.length && !c.ariaLabel).map((c) => c.name)"
        )
        assert not unlabelled_names, path


def test_analysis_works_without_scripts(browser, server, make_users):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_SECONDS * 1_000)
        page.goto(server.printed_url)
        choose_files(page, {"users.csv": make_users(A=100, B=200)})
        click_button(page, "Upload")
        select_options(page, {"Metric": "converted"})
        click_button(page, "Analyse")
        assert get_decision(page) == "Ship B"
