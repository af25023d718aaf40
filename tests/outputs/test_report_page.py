"""`report.html` in headless Chromium, at the widths of a desktop and a phone, by keyboard."""

import csv
import re
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import jaxds
from experiments import designs
from jaxds.fitting import api
from jaxds.report.page import content

pytestmark = pytest.mark.slow
NAMES = "</script><img src=x onerror=alert(1)>", "<!--<script>", "${x} $y", "a&amp;b", '"q"'
URL = "https://storage.example.org/projects/labelling/batches"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module", params=[1280, 390], ids=["desktop", "phone"])
def tab(browser, request):
    page = browser.new_page(offline=True, viewport={"width": request.param, "height": 800})
    page.set_default_timeout(10_000)
    page.faults = faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url.endswith("report.html") or faults.append(asked.url))
    yield page
    page.close()


@pytest.fixture
def show(tab, tmp_path):
    """Open a result or HTML offline. A script error, a dialog or a request fails the test."""

    def visit(shown):
        path = tmp_path / "report.html"
        path.write_text(shown if isinstance(shown, str) else shown.report.html(), encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    tab.faults.clear()
    yield visit
    assert not tab.faults


def simulate(tasks, workers, depth, classes=2):
    rng = np.random.default_rng(0)
    accuracy = np.linspace(0.95, 0.55, workers)
    return [
        (
            f"t{n}",
            str(m),
            (n + (rng.random() > accuracy[m]) * int(rng.integers(1, classes))) % classes,
        )
        for n in range(tasks)
        for m in rng.choice(workers, depth, replace=False)
    ]


@cache
def crowd():
    """80 workers, and one who always answers 1."""
    rows = simulate(1800, 80, 3, classes=3) + [(f"t{n}", "701", 1) for n in range(60)]
    return api.run(replace(jaxds.read(rows), source="week <1>.csv"), "auto")


@cache
def panel():
    """Five judges on every task, of whom two are one. With gold, groups, costs and history."""
    rows = simulate(400, 4, 4)
    data = jaxds.read(rows + [(task, "twin", label) for task, m, label in rows if m == "2"])
    tasks = np.arange(400)
    groups = {task: ("old", "new")[at // 2 % 2] for at, task in enumerate(data.tasks)}
    return api.run(
        replace(data, groups=groups),
        "auto",
        gold=np.where(tasks < 150, tasks % 2, -1),
        gold_sample="random",
        accept=0.8,
        costs={(1, 0): 5},
        history=api.run(jaxds.read(simulate(30, 4, 4)), "auto"),
    )


def column(page, section, number):
    return page.locator(f"#{section} .list tbody td:nth-child({number})").all_inner_texts()


def press(page, section, text):
    page.locator(f"{section} button").get_by_text(text, exact=True).first.evaluate(
        "x => x.closest('button').focus()"
    )
    getattr(page, "page", page).keyboard.press("Enter")


def search(page, section, text):
    page.locator(f"#{section} input").focus()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type(text)


def save(page, section):
    with page.expect_download() as download:
        press(page, section, "Save as CSV")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def in_view(page, selector):
    """Whether these elements are all drawn, and lie within the screen's width."""
    return page.locator(selector).evaluate_all(
        "all => all.length > 0 && all.every(x => { const box = x.getBoundingClientRect();"
        " return box.width > 0 && box.left >= 0 && box.right <= innerWidth; })"
    )


def test_an_explanation_adds_up_against_the_runner_up_and_the_vote(show):
    result = crowd()
    page, report = show(result), result.report
    third = [
        n for n in report.overruled if report.votes[n].argmax() == result.probabilities[n].argmin()
    ]
    assert third
    for at in (*report.overruled[:2], third[0]):
        search(page, "task-list", result.data.tasks[at])
        p = np.sort(result.probabilities[at])[::-1]
        assert re.search(
            rf"\({p[0]:.1%}\), ahead of . \({p[1]:.1%}\)", page.inner_text("#explanation")
        )
        ledgers = page.locator(".ledger").all()
        assert len(ledgers) == 1 + (at in third)
        for ledger, other in zip(ledgers, p[1:], strict=False):
            *terms, total = map(float, ledger.locator("td.number").all_inner_texts())
            assert total == pytest.approx(np.log(p[0] / other), abs=0.006)
            assert sum(terms) == pytest.approx(total, abs=0.005 * (len(terms) + 1))
    assert {"Class share", "Mix with the vote"} < set(column(page, "explanation", 1))
    assert in_view(page, ".ledger td")
    press(page, "#explanation", "Log-odds")
    assert "evidence adds up" in page.inner_text("#words")


def test_a_tie_is_called_a_tie_and_identifiable_is_explained(show):
    rows = [("t", "a", "x"), ("t", "b", "y"), ("u", "a", "y"), ("u", "b", "y")]
    page = show(api.run(jaxds.read(rows), "vote"))
    assert "a tie between x and y, at 50.0% each" in page.inner_text("#explanation")
    assert "Identifiable means" in page.inner_text("#summary")


def test_it_opens_with_what_to_do_and_shows_counts_beside_estimates(show):
    page = show(crowd())
    assert page.title() == page.inner_text("h1") == "Label report: week <1>.csv"
    first = page.locator("section:first-of-type tbody tr").first
    assert first.locator("td").all_inner_texts() == [
        "701",
        "stop",
        "60",
        "Answers 1 whatever the task.",
    ]
    assert first.bounding_box()["y"] < 800
    press(page, "#actions", "701")
    assert page.inner_text("#worker-map .given") == "Answers given: 0 (0×), 1 (60×), 2 (0×)."
    counts = [int(x[:-1]) for x in page.locator("#worker-map small").all_inner_texts()]
    assert counts[1::3] == np.bincount(crowd().positions[:60]).tolist()
    assert page.locator("#worker-map .caption").all_inner_texts() == ["Answer →", "True ↓"]


def test_a_search_puts_the_exact_name_first_and_shows_its_matrix(show):
    page = show(crowd())
    page.locator("#workers th").get_by_text("Labels").press("Enter")
    search(page, "workers", "7")
    assert column(page, "workers", 1)[0] == "7"
    assert page.inner_text("#worker-map h3") == "Worker 7"
    matrix = crowd().params.confusion[crowd().data.workers.index("7")].T
    cells = page.locator("#worker-map td").all_inner_texts()
    assert [x.split()[0] for x in cells] == [f"{100 * x:.0f}" for x in matrix.flat]
    search(page, "workers", "spammer")
    assert in_view(page, "#workers .flag, #workers td[data-title='95% interval']")
    search(page, "workers", "nobody")
    assert page.inner_text("#worker-map") == "No worker matches"


def test_lists_show_whole_and_save_and_a_cut_is_told(show, monkeypatch):
    page, table = show(crowd()), crowd().to_polars("relabel")
    assert table.height > 500
    press(page, "#relabel", "Show all")
    assert column(page, "relabel", 1) == table["task"].to_list()
    saved = [(row["task"], row["worker"]) for row in save(page, "#relabel")]
    assert saved == table.select("task", "worker").fill_null("").rows()
    monkeypatch.setattr(content, "LISTED", 100)
    assert f"the first 100 of {table.height} rows" in show(crowd()).inner_text("#relabel")


def test_the_menu_moves_the_focus_stays_in_view_and_back_returns(show):
    page = show(crowd())
    page.keyboard.press("Tab")
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text(":focus") == page.inner_text("#workers h2")
    menu = page.locator("nav").bounding_box()
    assert menu["y"] == 0
    assert menu["height"] <= page.locator(":focus").bounding_box()["y"] < 200
    best = column(page, "workers", 1)[0]
    press(page, "#workers", best)
    assert page.inner_text(":focus") == f"Worker {best}"
    page.go_back()
    page.wait_for_selector("#workers td :focus")
    assert page.url.endswith("report.html#workers")
    page.go_back()
    page.wait_for_selector("nav :focus")


def test_long_names_stay_apart_and_in_view(show):
    result = crowd()
    tasks = tuple(f"{URL}/{n % 7}/{'deep/' * 70}{n // 7}/original/image.jpeg" for n in range(1800))
    workers = tuple(f"{URL}/people/{name}/profile/public/view" for name in result.data.workers)
    page = show(replace(result, data=replace(result.data, tasks=tasks, workers=workers)))
    for section in ("workers", "relabel"):
        if section == "workers":
            press(page, "#workers", "Show all")
        names = column(page, section, 1)
        assert len(set(names)) == len(names) >= 15
        assert max(map(len, names)) < 70
    assert in_view(page, ".list td:not(:empty):not(:has(.track))")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert {row["task"] for row in save(page, "#relabel")} < set(tasks)


def test_many_signed_classes_sort_by_value_and_keep_their_numbers(show):
    rows = [(task, m, label - 7) for task, m, label in simulate(150, 4, 4, classes=14)]
    page = show(api.run(jaxds.read(rows), "em"))
    expected = list(map(str, range(-7, 7)))
    for order in (expected, expected[::-1]):
        page.locator("#classes th button").first.press("Enter")
        assert column(page, "classes", 1) == order
    cells = page.locator("#crowd-map td").all_inner_texts()
    assert len(cells) == 14 * 14
    assert all(re.fullmatch(r"\d+\s+\d+×", cell) for cell in cells)


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_more_overlap_stands_out_more_in_either_theme(show, theme):
    page = show(crowd())
    page.emulate_media(color_scheme=theme)
    cells = page.locator("#overlap td.shade").evaluate_all(
        "all => all.slice(0, 99).map(x => [+x.textContent, getComputedStyle(x).backgroundColor])"
    )
    least, most = (sum(map(float, re.findall(r"[\d.]+", x[1]))) for x in (min(cells), max(cells)))
    assert (most > least) == (theme == "dark")


def test_a_panel_shows_copies_agreement_and_what_known_answers_add(show):
    result = panel()
    page = show(result)
    assert page.inner_text("#copies li") == "2, twin: these 2 are worth 1.0."
    assert "the 5 workers are worth 4.0" in page.inner_text("#copies")
    assert f"worth {result.report.gold.worth().independent:.1f} independent" in page.inner_text(
        "#copies"
    )
    assert page.locator("#copies .heat tbody tr").first.inner_text().split()[:2] == ["2", "100"]
    assert "Every two share 400 tasks" in page.inner_text("#overlap")
    assert not page.locator("#overlap .heat").count()
    gaps = [f"{100 * x:+.1f}" for x in result.to_polars("differences")["difference"]]
    assert column(page, "groups", 4)[-2:] == gaps
    assert "twin" in column(page, "changes", 1)
    tasks = save(page, "#task-list")
    assert sum(row["accepted"] == "true" for row in tasks) == result.accepted.sum() > 150
    search(page, "task-list", "t0")
    assert re.search(
        r"known answer. It is accepted.*least expected cost", page.inner_text("#explanation")
    )


def test_names_stay_text_on_the_page_and_in_its_csv(show):
    result = api.run(jaxds.read(simulate(100, 5, 3)), "em")
    tasks = tuple(f"<i>{task}</i>" for task in result.data.tasks)
    data = replace(result.data, tasks=tasks, workers=NAMES, classes=("<b>x</b>", "=1+1"))
    report = replace(result, data=data, warnings=(NAMES[0],), notes=(NAMES[1],)).report
    page = show(report.html())
    assert set(column(page, "workers", 1)) == set(NAMES)
    assert column(page, "classes", 1) == ["<b>x</b>", "=1+1"]
    assert page.inner_text("#warnings") == NAMES[0]
    assert page.inner_text("#explanation h3").startswith("Task <i>t")
    assert page.locator("b, img, i:not(:empty)").count() == 0
    assert [row["class"] for row in save(page, "#classes")] == ["<b>x</b>", "'=1+1"]
    assert {row["worker"] for row in save(page, "#workers")} == set(NAMES)
    framed = show(report._repr_html_()).frames[1]
    press(framed, "nav", "Workers")
    assert set(column(framed, "workers", 1)) == set(NAMES)


def test_one_class_and_a_task_without_answers(show):
    page = show(api.run(jaxds.read(np.array([[0, 0, 0, 0], [-1] * 4, [0, 0, -1, 0]])), "vote"))
    assert "undefined" in page.inner_text("#summary")
    press(page, "#task-list", "1")
    assert "no answer" in page.inner_text("#explanation")
    assert "NaN" not in page.inner_text("main")


def test_labelling_rules_get_their_table_and_a_crowd_does_not(show):
    fires = {"money": ("spam", range(40)), "link": ("spam", range(20, 50))}
    fires |= {"song": ("ham", range(45, 100))}
    rows = [(task, rule, label) for rule, (label, tasks) in fires.items() for task in tasks]
    page = show(api.run(jaxds.read(rows), "auto"))
    shown = zip(*(column(page, "rules", at) for at in range(1, 6)), strict=True)
    assert set(shown) == {
        ("money", "spam", "40.0%", "20.0%", "0.0%"),
        ("link", "spam", "30.0%", "25.0%", "5.0%"),
        ("song", "ham", "55.0%", "5.0%", "5.0%"),
    }
    assert not show(crowd()).locator("#rules").count()


@cache
def large_page():
    return api.run(jaxds.read(simulate(12_000, 5000, 5)), "em").report.html()


def test_5000_workers_make_a_small_page(show):
    page = show(large_page())
    press(page, "#workers", "Worker")
    press(page, "#workers", "Next")
    assert column(page, "workers", 1) == list(map(str, range(15, 30)))
    assert len(large_page()) < 3_000_000
    assert page.locator("*").count() < 8000


def test_ordered_groups_show_their_mean_grades(show):
    data, _, system, _ = designs.simulated()
    result = jaxds.fit(data, ordered=True, by=dict(enumerate(system.tolist())))
    shown = show(result).inner_text("#groups")
    assert f"{result.to_polars('groups')['mean'][0]:.2f}" in shown
    assert f"{-result.to_polars('differences')['difference'][2]:.2f}" in shown
    assert "mean grade minus the other's" in shown
