"""The web page against the library and the command: `python benchmarks/web.py`.

It starts a real server on 127.0.0.1, and all data is simulated.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bayeslift as bl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from web_server import Server

QUERY = {"variant": "variant", "metric.0.column": "converted"}
CONCURRENT_COUNT = 10


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def render_totals(successes):
    totals = {"A": bl.BinomialData(100_000, 5_000), "B": bl.BinomialData(100_000, successes)}
    return bl.compare(totals).to_html()


def request_totals(server, successes):
    query = {f"variant.{index}.visitors": 100_000 for index in range(2)}
    query |= {"variant.0.conversions": 5_000, "variant.1.conversions": successes}
    reply = server.get("/calculator", query)
    assert f"{successes / 100_000:.2%}" in reply.text, reply.text


def analyze_upload(server, content, **query):
    reply = server.get(server.upload({"users.csv": content}) + "/result", QUERY | query)
    assert reply.status == 200, reply.text
    return reply.body


def run_command(path):
    options = ["--variant", "variant", "--metric", "converted", "--report", f"{path}.html"]
    command = [sys.executable, "-m", "bayeslift", "analyze", path, *options]
    subprocess.run(command, check=True, capture_output=True)


def is_correct(server, users):
    record = json.loads(analyze_upload(server, users.write_csv().encode(), download="json"))
    observed = record["metrics"][0]["variants"][1]["observed"]
    return abs(observed - users.filter(variant="B")["converted"].mean()) < 1e-9


def print_table(server, directory):
    print("| Work | Page | Reference | Ratio |\n|:--|--:|--:|--:|")
    page, library = (
        statistics.median(times)
        for times in zip(
            *(
                (measure_seconds(request_totals, server, k), measure_seconds(render_totals, k))
                for k in range(5_000, 5_500, 10)
            ),
            strict=True,
        )
    )
    print(f"| Calculator | {page * 1e3:.1f} ms | {library * 1e3:.1f} ms | {page / library:.2f} |")

    path = directory / "users.csv"
    bl.simulate(baseline="5%", daily=150_000, days=30).write_csv(path)
    content = path.read_bytes()
    pairs = [
        (measure_seconds(analyze_upload, server, content), measure_seconds(run_command, path))
        for _ in range(3)
    ]
    page, command = map(min, zip(*pairs, strict=True))
    size = f"{len(content) / 1e6:.0f} MB of CSV"
    print(f"| {size} | {page:.2f} s | {command:.2f} s | {page / command:.2f} |")

    tables = [bl.simulate(baseline="5%", daily=20_000, seed=s) for s in range(CONCURRENT_COUNT)]
    with ThreadPoolExecutor(CONCURRENT_COUNT) as executor:
        futures = [executor.submit(is_correct, server, users) for users in tables]
        latencies = []
        while not all(future.done() for future in futures):
            latencies.append(measure_seconds(request_totals, server, 6_000 + 10 * len(latencies)))
    print(
        f"\nOf {CONCURRENT_COUNT} concurrent analyses, {sum(f.result() for f in futures)} were "
        f"correct. Meanwhile the calculator took {statistics.median(latencies) * 1e3:.0f} ms at "
        f"the median, and {max(latencies) * 1e3:.0f} ms at most."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, Server(Path(name), "--port", "0") as server:
        print_table(server, Path(name))
