"""The page in Chromium, from planted runs whose labels try to be anything but text."""

import contextlib
import io
import json
import re
from pathlib import Path

import plotly.graph_objects as go
import polars as pl
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import Select

from browser import CHROMIUM, DRIVER, chromium, draw_charts, requests, wait
from harness import ROOT, read_csv, require
from kernelsweep.analysis.history import COLUMNS
from kernelsweep.report import page
from kernelsweep.report.build import build_report
from kernelsweep.report.csv_text import write_csv, write_table
from stored_runs import Entrant, write_run

pytestmark = pytest.mark.xdist_group("page")

LIBRARY = "=<a href='x'>L</a> %{x} &lt; $y$"
SOLUTION = '</script><img src=x onerror="window.pwned=1"><!-- <b>S</b>'
INIT = "<i>I</i>%{y}"
CHARTS = ["gains", "roofline", "axes", "inits", "statuses", "trends"]
CSS = "css selector"


def entrants(day):
    for dtype, speed in (("f32", 1), ("bf16", 8)):
        for n in (16, 64, 256, 1024):
            key, time_us = f"gemm 1024x{n}x1024 NN {dtype}", 4 + n / speed
            cliff = 3 if (n, dtype) == (256, "f32") and day >= 4 else 1
            for init, factor in (("Uniform", 1), (INIT, 0.9)):
                row = {"init": init, "library": LIBRARY}
                status = "wrong" if (n, dtype) == (16, "bf16") else "ok"
                yield Entrant(key, f"tile_{cliff}", time_us * factor * cliff, status, **row)
                yield Entrant(key, SOLUTION, time_us * factor / (1 + n / 1000), **row)


def write_history():
    for day in range(8):
        version, bounds = f"<u>{day // 4}</u>", ("Disable", "NaN")
        run = write_run(f"n{day}", list(entrants(day)), day=day, version=version, bounds=bounds)
    build_report(run)
    return run


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("page")):
        return write_history().report.resolve()


@pytest.fixture(scope="module")
def browser(report):
    require(CHROMIUM and DRIVER, "chromium and chromedriver are not on PATH")
    with chromium() as browser:
        browser.get("about:blank")
        requests(browser)
        browser.get((report / "index.html").as_uri())
        yield browser


def texts(parent, selector):
    return [each.get_attribute("textContent") for each in parent.find_elements(CSS, selector)]


def test_plotly_accepts_every_figure(report):
    text = (report / "index.html").read_text()
    figures = re.findall('<script type="application/json">(.*?)</script>', text)
    assert len(figures) > len(CHARTS)
    for figure in figures:
        go.Figure(json.loads(figure))


def test_charts_are_drawn_when_reached_with_no_error_and_no_request(browser, report):
    assert not browser.find_elements(CSS, "#chart-trends svg")
    draw_charts(browser)
    charts = browser.find_elements(CSS, "figure.chart")
    assert [chart.get_attribute("id").removeprefix("chart-") for chart in charts] == CHARTS
    assert all(chart.find_elements(CSS, ".point, .hm image") for chart in charts)
    assert texts(browser, "#chart-axes .legendtext") == ["best", "default", "cliff"]
    assert "wrong: 1 of 8" in texts(browser, "#chart-statuses .heatmap-label text")
    assert "step" in texts(browser, "#chart-trends .legendtext")

    Select(browser.find_element(CSS, "#chart-trends select")).select_by_index(5)
    wait(browser, lambda: browser.find_elements(CSS, "#chart-trends [data-drawn='6']"))
    assert "step" not in texts(browser, "#chart-trends .legendtext")
    assert browser.get_log("browser") == []
    outside = [url for url in requests(browser) if not url.startswith(("data:", "blob:"))]
    assert outside == [(report / "index.html").as_uri()]


def test_text_stays_text(browser):
    draw_charts(browser)
    assert texts(browser, "#chart-gains .legendtext") == [LIBRARY, "the default failed"]
    assert texts(browser, "#chart-inits .ytick") == [INIT]
    assert f"{INIT}, NaN" in texts(browser, "#chart-statuses .ytick")
    point = browser.find_element(CSS, "#chart-gains .point")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", point)
    ActionChains(browser, duration=0).move_to_element(point).perform()
    [shown] = wait(browser, lambda: texts(browser, "#chart-gains .hovertext"))
    assert LIBRARY in shown
    assert SOLUTION in shown
    assert SOLUTION in texts(browser, "#gains td")
    assert "version changed from <u>0</u> to <u>1</u>" in texts(browser, "#steps td.detail")[0]
    assert not browser.find_elements(CSS, "img, u, i, svg a")


def test_a_script_that_is_not_ours_does_not_run(browser):
    add = "document.body.appendChild(document.createElement('script')).text = 'window.ran = 1'"
    assert browser.execute_script(f"{add}; return window.ran") is None
    assert "Content Security Policy" in browser.get_log("browser")[0]["message"]


def test_tables_sort_and_filter(browser):
    def times_us():
        cells = texts(browser, "#gains tbody tr:not([hidden]) td:nth-child(4)")
        return [float(x) * {"us": 1, "ms": 1000}[unit] for x, unit in map(str.split, cells)]

    before, head = times_us(), browser.find_element(CSS, "#gains th:nth-child(4)")
    assert max(before) > 1000
    head.click()
    assert times_us() == sorted(before) != before
    head.click()
    assert times_us() == sorted(before, reverse=True)

    box = browser.find_element("xpath", "//*[@id='gains']/../preceding-sibling::p[1]/input")
    box.send_keys("BF16 x256x uniform")
    assert times_us() == [pytest.approx(36, rel=0.01)]
    assert f"1 of {len(before)} rows" in texts(browser, ".filter output")


def test_a_narrow_page_does_not_scroll_sideways(browser):
    screen = {"width": 380, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    draw_charts(browser)
    wait(browser, lambda: browser.execute_script("return document.body.scrollWidth") <= 380)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_history_csv(report):
    rows = read_csv(report / "history.csv")
    assert list(rows[0]) == COLUMNS
    manual = (ROOT / "docs" / "history.md").read_text()
    assert [name for name in rows[0] if f"`{name}`" not in manual] == []
    assert len(rows) == 8 * 16 * 2
    steps = [row for row in rows if row["step"]]
    assert [(row["run"], row["subject"], round(float(row["step"]))) for row in steps] == [
        ("n4", "default", 3)
    ] * 2
    assert (steps[0]["library"], steps[0]["measured_at"]) == (f"'{LIBRARY}", "2030-01-05 00:00:00")


def test_a_table_is_written_as_a_query_is():
    cells = ["=1", "+1", "-1", "@a", "\ta", "\ra", "a\rb", 'a,"b"\n=c', "", None, "\u00e9=1"]
    table = pl.DataFrame({"text": cells, "number": -1.5, "flag": True})
    write_table(Path("table.csv"), table)
    write_csv(expected := io.StringIO(), table.columns, table.rows())
    assert Path("table.csv").read_bytes().decode() == expected.getvalue()


def test_a_page_with_nothing_to_draw_has_no_plotly_and_the_plain_one_shrinks_to_fit(monkeypatch):
    monkeypatch.setattr(page, "MOST_PLAIN_BYTES", 30_000)
    run = write_run("one", [Entrant("gemm 1x1x1 NN f32", f"s{n}", 1.0 + n) for n in range(3)])
    build_report(run)
    assert (run.report / "index.html").stat().st_size < 30_000
    assert read_csv(run.report / "history.csv") == []

    run = write_run("many", [Entrant(f"gemm {m}x1x1 NN f32", "s", m) for m in range(1, 41)])
    build_report(run)
    plain = (run.report / "tables.html").read_text()
    assert len(plain) < 30_000
    assert re.search(r"Only \d+ problems are shown", plain)
    assert "problems are shown" not in (run.report / "index.html").read_text()
