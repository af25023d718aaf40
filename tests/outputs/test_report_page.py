"""`report.html` in headless Chromium."""

import shutil
import time
from dataclasses import replace

import numpy as np
import pytest

import jaxds
from jaxds.fitting import api

pytestmark = pytest.mark.slow
NAMES = "</script><img src=x onerror=alert(1)>", "<!--<script>", "${x} $y", "a&amp;b", '"q"'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML offline. A script error, a dialog or a request fails the test."""
    page, faults = browser.new_page(offline=True), []
    path = tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))

    def visit(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert not faults


def simulate(tasks, workers, depth):
    rng = np.random.default_rng(0)
    accuracy = np.linspace(0.95, 0.55, workers)
    rows = [
        (f"t{task}", f"w{worker}", "xy"[(task % 2) ^ (rng.random() > accuracy[worker])])
        for task in range(tasks)
        for worker in rng.choice(workers, depth, replace=False)
    ]
    return api.run(jaxds.read(rows), "em")


@pytest.fixture(scope="module")
def result():
    return simulate(300, 5, 3)


def column(page, section, number):
    return page.locator(f"#{section} .list tbody td:nth-child({number})").all_inner_texts()


def test_names_show_literally(show, result):
    tasks = tuple(f"<i>{task}</i>" for task in result.data.tasks)
    data = replace(result.data, tasks=tasks, workers=NAMES, classes=("<b>x</b>", "=1+1"))
    report = replace(result, data=data, warnings=(NAMES[0],), notes=(NAMES[1],)).report
    page = show(report.html())
    assert set(column(page, "workers", 1)) == set(NAMES)
    assert column(page, "classes", 1) == ["<b>x</b>", "=1+1"]
    assert page.inner_text("#warnings") == NAMES[0]
    assert page.inner_text("#explanation h3").startswith("Task <i>t")
    assert page.locator("b, img, i:not(:empty)").count() == 0
    framed = show(report._repr_html_()).frames[1]
    assert set(column(framed, "workers", 1)) == set(NAMES)


def test_workers_sort_and_open_their_matrix(show, result):
    page = show(result.report.html())
    assert column(page, "workers", 1) == result.to_polars("workers")["worker"].to_list()
    page.click("#workers th >> text=Accuracy")
    expected = [f"{x:.1%}" for x in np.sort(result.params.accuracy)]
    assert column(page, "workers", 3) == expected
    page.click("#workers th >> text=Accuracy")
    assert column(page, "workers", 3) == expected[::-1]
    page.click("#workers td >> text=w2")
    matrix = result.params.confusion[result.data.workers.index("w2")].T
    assert page.locator("#worker-map td").all_inner_texts() == [
        f"{100 * x:.0f}" for x in matrix.flat
    ]


def test_a_task_is_found_and_explained(show, result):
    page = show(result.report.html())
    page.fill("#task-list input", "t123")
    page.click("#task-list td >> text=t123")
    why = result.explain("t123")
    assert column(page, "explanation", 1) == why["worker"].to_list()
    assert column(page, "explanation", 3) == [f"{x:+.2f}" for x in why["weight"]]
    assert column(page, "relabel", 1) == result.to_polars("relabel")["task"].to_list()[:15]


def test_one_class_and_a_task_without_answers(show):
    matrix = np.array([[0, 0, 0, 0], [-1, -1, -1, -1], [0, 0, -1, 0]])
    page = show(api.run(jaxds.read(matrix), "vote").report.html())
    assert "undefined" in page.inner_text("#summary")
    page.click("#task-list td >> text='1'")
    assert "no answer" in page.inner_text("#explanation")
    assert "NaN" not in page.inner_text("main")


def test_5000_workers_stay_quick(show):
    html = simulate(12_000, 5000, 5).report.html()
    began = time.perf_counter()
    page = show(html)
    page.click("#workers th >> text=Worker")
    page.click("#workers button:text-is('Next')")
    assert column(page, "workers", 1) == [f"w{at}" for at in range(15, 30)]
    assert time.perf_counter() - began < 10  # a wide margin, for busy machines
    assert len(html) < 3_000_000
    assert page.locator("*").count() < 5000
