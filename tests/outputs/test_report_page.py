"""`report.html` in Chromium and Firefox, at the widths of a desktop and a phone, by keyboard."""

import csv
import re
import shlex
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from fits import quiet_fit

import jaxds
from experiments import designs
from jaxds._numerics.backend import on_numpy
from jaxds.cli import main
from jaxds.report.page import content

pytestmark = pytest.mark.slow
NAMES = "</script><img src=x onerror=alert(1)>", "<!--<script>", "${x} $y", "a&amp;b", '"q"'
PROGRAMS = {"chromium": ["chromium", "chromium-browser"], "firefox": ["firefox-esr", "firefox"]}
URL = "https://storage.example.org/projects/labelling/batches"


@pytest.fixture(scope="module")
def driver():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as started:
        yield started


@pytest.fixture(scope="module", params=["chromium 1280", "chromium 390", "firefox 1280"])
def tab(driver, request, tmp_path_factory):
    (name, width), downloads = request.param.split(), tmp_path_factory.mktemp("downloads")
    if not (path := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
        pytest.skip(f"needs the browser {name} on PATH")
    options = {"executable_path": path, "downloads_path": downloads}
    if name == "firefox":  # Debian's build lacks Playwright's patches, and tells it of no download
        wishes = {"dir": str(downloads), "folderList": 2, "alwaysOpenPanel": False}
        options["firefox_user_prefs"] = {f"browser.download.{x}": wishes[x] for x in wishes}
        options["channel"] = "moz-firefox"
    browser = getattr(driver, name).launch(**options)
    page = browser.new_page(offline=True, viewport={"width": int(width), "height": 800})
    page.set_default_timeout(30_000)
    page.downloads, page.faults = downloads, (faults := [])
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: "/report.html" in asked.url or faults.append(asked.url))
    yield page
    browser.close()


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
    return quiet_fit(replace(jaxds.read(rows), source="week <1>.csv"), "auto")


@cache
def panel():
    """Five judges on every task, of whom two are one. With gold, groups, costs and history."""
    rows = simulate(400, 4, 4)
    data = jaxds.read(rows + [(task, "twin", label) for task, m, label in rows if m == "2"])
    groups = {task: ("old", "new")[at // 2 % 2] for at, task in enumerate(data.tasks)}
    return quiet_fit(
        replace(data, groups=groups),
        "auto",
        gold={data.tasks[n]: n % 2 for n in range(150)},
        gold_sample="random",
        accept=0.8,
        costs={(1, 0): 5},
        history=quiet_fit(jaxds.read(simulate(30, 4, 4)), "auto"),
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


def expect(page, selector, text):
    page.locator(selector, has_text=text).wait_for()
    assert page.inner_text(selector) == text


def save(page, section, button="Save as CSV"):
    before = set(page.downloads.iterdir())
    press(page, section, button)
    for _ in range(300):
        page.wait_for_timeout(100)
        new = [x for x in set(page.downloads.iterdir()) - before if x.suffix in ("", ".csv")]
        if new and new[0].stat().st_size:
            break
    with open(new[0], encoding="utf-8-sig", newline="") as file:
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
    page = show(quiet_fit(jaxds.read(rows), "vote"))
    assert "a tie between x and y, at 50.0% each" in page.inner_text("#explanation")
    assert "Identifiable means" in page.inner_text("#summary")


def test_it_opens_with_what_to_do_and_shows_counts_beside_estimates(show, tmp_path):
    page = show(crowd())
    assert page.inner_text("h1") == "Label report: week <1>.csv"
    assert page.title() == f"{tmp_path.name}: 1,800 tasks of week <1>.csv"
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
    assert page.inner_text("#worker-map h3") == "No worker is named nobody"


def test_lists_show_whole_and_save_and_a_cut_is_told(show, monkeypatch):
    page, table = show(crowd()), crowd().to_polars("relabel")
    assert table.height > 100
    press(page, "#relabel", "Show all")
    assert column(page, "relabel", 1) == table["task"].to_list()
    saved = [(row["task"], row["worker"]) for row in save(page, "#relabel")]
    assert saved == table.select("task", "worker").fill_null("").rows()
    monkeypatch.setattr(content, "LISTED", 100)
    assert f"the first 100 of {table.height:,} rows" in show(crowd()).inner_text("#relabel")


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
    page.evaluate("history.back()")
    page.wait_for_selector("#workers td :focus")
    assert page.url.endswith("report.html#workers")
    page.evaluate("history.back()")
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
    page = show(quiet_fit(jaxds.read(rows), "em"))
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
    page.evaluate(f"document.documentElement.style.colorScheme = '{theme}'")
    cells = page.locator("#overlap td.shade").evaluate_all(
        "all => all.slice(0, 99).map(x => [+x.textContent, getComputedStyle(x).backgroundColor])"
    )
    least, most = (sum(map(float, re.findall(r"[\d.]+", x[1]))) for x in (min(cells), max(cells)))
    assert (most > least) == (theme == "dark")


def test_a_panel_shows_copies_agreement_and_what_known_answers_add(show):
    result = panel()
    page = show(result)
    assert page.inner_text("#copies li") == "2, twin: these 2 are worth 1.0."
    assert page.inner_text("#copies").count("votes are worth") == 1
    assert page.locator("h2").all_inner_texts()[:3] == ["Classes", "Groups", "What to do"]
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
    result = quiet_fit(jaxds.read(simulate(100, 5, 3)), "em")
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
    page = show(quiet_fit(jaxds.read(np.array([[0, 0, 0, 0], [-1] * 4, [0, 0, -1, 0]])), "vote"))
    assert "undefined" in page.inner_text("#summary")
    press(page, "#task-list", "1")
    assert "no answer" in page.inner_text("#explanation")
    assert "NaN" not in page.inner_text("main")


def test_labelling_rules_get_their_table_and_a_crowd_does_not(show):
    fires = {"money": ("spam", range(40)), "link": ("spam", range(20, 50))}
    fires |= {"song": ("ham", range(45, 100))}
    rows = [(task, rule, label) for rule, (label, tasks) in fires.items() for task in tasks]
    page = show(quiet_fit(jaxds.read(rows), "auto"))
    shown = zip(*(column(page, "rules", at) for at in range(1, 6)), strict=True)
    assert set(shown) == {
        ("money", "spam", "40.0%", "20.0%", "0.0%"),
        ("link", "spam", "30.0%", "25.0%", "5.0%"),
        ("song", "ham", "55.0%", "5.0%", "5.0%"),
    }
    assert not show(crowd()).locator("#rules").count()


@cache
def large_page():
    return quiet_fit(jaxds.read(simulate(12_000, 5000, 5)), "em").report.html()


def test_5000_workers_make_a_small_page(show):
    page = show(large_page())
    press(page, "#workers", "Worker")
    press(page, "#workers", "Next")
    assert column(page, "workers", 1) == list(map(str, range(15, 30)))
    assert len(large_page()) < 4_000_000
    assert page.locator("*").count() < 8000


def test_ordered_groups_show_their_mean_grades(show):
    data, _, system, _ = designs.simulated()
    result = jaxds.fit(data, ordered=True, by=dict(enumerate(system.tolist())))
    shown = show(result).inner_text("#groups")
    assert f"{result.to_polars('groups')['mean'][0]:.2f}" in shown
    assert f"{-result.to_polars('differences')['difference'][2]:.2f}" in shown
    assert "mean grade minus the other's" in shown


def test_a_search_explains_the_task_of_that_name_or_says_why_not(show, monkeypatch):
    page = show(crowd())
    for task in ("t17", crowd().to_polars("relabel")["task"][-1]):
        search(page, "task-list", task)
        assert page.inner_text("#explanation h3") == f"Task {task}"
    search(page, "task-list", "nothing")
    assert page.inner_text("#explanation h3") == "No task is named nothing"
    monkeypatch.setattr(content, "_TASKS", 600)
    with on_numpy():
        shown = content.page_content(crowd().report)["tasks"]["task"]
    missing = next(x for x in crowd().data.tasks[::-1] if x not in shown)
    search(page := show(crowd()), "task-list", missing)
    assert (
        page.inner_text("#explanation h3") == f"This page does not explain a task named {missing}"
    )


def test_an_address_holds_a_name_and_back_returns_to_the_searched_task(show):
    tasks = ("a&b=c #1+2%", *map(str, range(1799, 0, -1)))
    page = show(replace(crowd(), data=replace(crowd().data, tasks=tasks)))
    page.goto(page.url + "#task=139")
    expect(page, "#explanation h3", "Task 139")
    search(page, "task-list", tasks[0])
    page.locator("#explanation td button").first.press("Enter")
    assert "#worker=" in page.url
    page.evaluate("history.back()")
    expect(page, "#explanation h3", f"Task {tasks[0]}")
    page.reload()
    expect(page, "#explanation h3", f"Task {tasks[0]}")


def test_a_workers_link_tells_of_the_worker_and_saves_their_assignments(show):
    page, asked = show(crowd()), crowd().to_polars("relabel")
    press(page, "#actions", "701")
    row = crowd().to_polars("workers").filter(worker="701").row(0, named=True)
    told = page.inner_text("#worker-map")
    assert f"Gave 60 labels, with an accuracy of {row['accuracy']:.1%}" in told
    assert "Flags: spammer (constant)" in told
    assert "Stop: Answers 1 whatever the task." in told
    worker = min(asked["worker"].drop_nulls(), key=len)
    own = asked.filter(worker=worker)["task"].to_list()
    search(page, "workers", worker)
    saved = save(page, "#worker-map", f"Save the {len(own)} tasks to ask this worker")
    assert saved == [{"task": task, "worker": worker} for task in own]
    page.select_option("#relabel select", worker)
    assert save(page, "#relabel") == saved
    page.select_option("#relabel select", worker)
    assert [row["task"] for row in save(page, "#relabel")] == own


def test_back_after_a_search_stays_in_the_report(show):
    page = show(crowd())
    address = page.url
    search(page, "task-list", "t17")
    assert page.url == address + "#task=t17"
    page.evaluate("history.back()")
    page.wait_for_function("location.hash === ''")
    assert page.evaluate("location.href") == address


def test_a_search_by_flag_finds_the_flagged_worker(show):
    search(page := show(crowd()), "workers", "spammer")
    assert "701" in page.inner_text("#workers .list tbody")
    assert "No worker is named" not in page.inner_text("main")


def test_the_list_to_relabel_can_be_cut_to_its_first_rows(show):
    page = show(crowd())
    page.get_by_label("Keep the first N rows").fill("5")
    assert column(page, "relabel", 1) == crowd().to_polars("relabel")["task"].to_list()[:5]
    assert len(save(page, "#relabel")) == 5


def test_printing_shows_the_first_rows_of_each_list(show):
    page = show(crowd())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert column(page, "relabel", 1) == crowd().to_polars("relabel")["task"].to_list()[:30]
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert len(column(page, "workers", 1)) == 15


def test_a_link_is_large_enough_to_tap(show):
    sizes = (
        show(crowd())
        .locator(".link")
        .evaluate_all("all => all.map(x => Math.min(x.offsetWidth, x.offsetHeight))")
    )
    assert min(sizes) >= 24


def test_the_suggested_commands_work_as_they_stand(show, tmp_path, monkeypatch):
    rows = simulate(90, 9, 4) + [(f"t{n}", "701", 1) for n in range(90)]
    monkeypatch.chdir(tmp_path)
    lines = ["a,b,c,d", *(f"{task},{worker},{label},{1 - label}" for task, worker, label in rows)]
    (tmp_path / "my labels.csv").write_text("\n".join(lines))
    flags = "--task a --worker b --no-stream --label c --out=first"
    assert main(["fit", "my labels.csv", *flags.split()]) == 0
    page = show((tmp_path / "first" / "report.html").read_text("utf-8"))
    suggested = page.locator("code").all_inner_texts()
    assert len(suggested) == 3
    assert not any("--help" in command for command in suggested)
    for command in suggested:
        assert main(shlex.split(command)[1:]) == 0
    assert "701" not in jaxds.load("without-spammers").workers


def test_the_tasks_for_a_person_are_counted_where_others_can_be_relabelled(show):
    rows = [row for at, row in enumerate(simulate(200, 4, 4)) if at % 10]
    result = quiet_fit(jaxds.read(rows), "auto")
    nobody = result.to_polars("relabel")["worker"].null_count()
    assert 0 < nobody < result.to_polars("relabel").height
    page = show(result)
    assert f"Have a person check {nobody} of them" in page.inner_text("#actions")
    page.select_option("#relabel select", "a person to check")
    assert len(save(page, "#relabel")) == nobody


def test_a_full_panel_sends_its_unsure_tasks_to_a_person(show):
    result = quiet_fit(jaxds.read(simulate(200, 4, 4)), "auto")
    page = show(result)
    assert set(column(page, "relabel", 4)) == {"a person to check"}
    assert f"Have a person check {result.to_polars('relabel').height} tasks" in page.inner_text(
        "#actions"
    )


def test_ratings_get_their_raters_and_intervals_and_no_matrix(show):
    rng = np.random.default_rng(0)
    answers = rng.uniform(30, 60, (200, 1)) + rng.normal([0, 0, 0, 0, 0, 24], 5, (200, 6))
    answers[7] = 5, 5, 10, 95, 95, 100
    rows = [(f"t{n}", f"r{m}", answers[n, m]) for n, m in np.ndindex(answers.shape)]
    result = quiet_fit(jaxds.read(rows, ratings=True), "auto", ordered=True)
    page, task = show(result), result.to_polars().row(7, named=True)
    text = page.inner_text("main")
    assert not re.search("Accuracy|Confidence|Confusion|NaN|undefined", text)
    assert "Rates 20 points above the average rater" in page.inner_text("#actions")
    assert "check 1 task whose interval is wider" in page.inner_text("#actions")
    rater = result.to_polars("workers").row(0, named=True)
    assert column(page, "workers", 4)[0].split() == (
        "{bias:.1f} {bias_low:.1f} to {bias_high:.1f}".format(**rater).split()
    )
    press(page, "#relabel", "t7")
    given = ["5", "5", "10", "95", "95", "100"]
    assert column(page, "explanation", 2) == given
    assert f"expected rating is {task['expected_rating']:.2f}" in page.inner_text("#explanation")
    assert in_view(page, "#explanation td")


def test_a_models_own_parameters_are_columns(show):
    page = show(quiet_fit(jaxds.read(simulate(100, 5, 3)), "glad"))
    assert "Ability" in page.locator("#workers th").all_inner_texts()
    assert "Difficulty" in page.locator("#task-list th").all_inner_texts()
