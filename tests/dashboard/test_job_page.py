"""The jobs list and a job's page, in a browser."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from tests.dashboard import troubled_jobs
from tests.dashboard.busy_lab import MARKUP
from tests.dashboard.served import Served, browser_page
from tests.harness import Cluster

pytestmark = pytest.mark.full
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


@pytest.fixture(scope="module")
def nowhere(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("nowhere") / "home") as nowhere:
        yield nowhere


@pytest.fixture(scope="module")
def troubled(nowhere, tmp_path_factory):
    troubled_jobs.write(path := tmp_path_factory.mktemp("troubled") / "log.jsonl")
    return Served(nowhere, path).link


@pytest.fixture(scope="module")
def live(cluster):
    served = Served(cluster)
    yield served.link
    served.process.terminate()
    served.process.communicate()


def panel(page, title):
    return page.locator("section.panel", has=page.get_by_role("heading", name=title))


def test_each_attempt_has_its_own_cause_and_one_red_rank(page, troubled):
    page.goto(f"{troubled}#/jobs/twice")
    callout, ranks = page.locator(".callout"), panel(page, "Ranks of")
    expect(callout).to_contain_text(re.compile("Rank 1 .* code 7.*Traceback of attempt 2"))
    expect(ranks.locator(".badge")).to_have_text(["stopped", "exit 7", "stopped"])
    page.get_by_role("link", name="Attempt 1").click()
    expect(callout).to_contain_text(re.compile("Rank 2 .* out of memory.*Traceback of attempt 1"))
    expect(callout).not_to_contain_text("code 7")
    expect(ranks.locator(".badge.failed")).to_have_text(["out of memory"])
    expect(ranks.locator("[aria-current] a")).to_have_text("rank 2")


def test_every_failed_task_is_reached_with_its_cause_and_line(page, troubled):
    page.goto(f"{troubled}#/jobs/sweep")
    tasks = panel(page, "Tasks")
    expect(tasks.locator(".badge")).to_have_text(["out of memory"] * 16)
    tasks.get_by_label("Next page").click()
    expect(tasks.locator(".pager")).to_contain_text("25 of 25")
    tasks.get_by_role("link", name="task 299").click()
    expect(tasks.locator("tr[aria-current]")).to_contain_text(troubled_jobs.NO_MEMORY)
    expect(page.locator("p.line code")).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0
    tasks.get_by_role("link", name="started").click()
    expect(tasks.locator(".pager")).to_contain_text("16 of 300")


def test_arrays_and_batch_jobs_read_truly(page, troubled):
    page.goto(f"{troubled}#/jobs/nearly")
    expect(page.locator(".story")).to_contain_text(re.compile("task 7 exited.*task 30 exited"))
    page.goto(f"{troubled}#/jobs/given-up")
    expect(panel(page, "Progress").locator(".badge")).to_have_text(["10 cancelled"])
    expect(panel(page, "Progress")).to_contain_text("0 of 10 tasks")
    expect(page.locator(".badge.waiting")).to_have_count(0)
    page.goto(f"{troubled}#/jobs/pairs")
    ranks = panel(page, "Ranks of task 4")
    expect(ranks.locator(".badge")).to_have_text(["ended with its task", "exit 3"])
    expect(ranks.locator("[aria-current] .badge.failed")).to_have_count(1)
    page.goto(f"{troubled}#/jobs/batch")
    expect(page.locator(".facts")).to_contain_text("2 nodes")
    expect(page.locator(".summary .badge")).to_have_text("running (held)")
    expect(panel(page, "Ranks of").locator(".badge")).to_have_text(["running", "held"])


def test_back_keeps_the_search_and_the_page(page, troubled):
    page.goto(f"{troubled}#/jobs")
    page.locator(".search").fill("user:anna")
    expect(page.locator(".pager")).to_contain_text("of 118")
    page.get_by_label("Next page").click()
    page.locator('a.job[href="#/jobs/30"]').click()
    expect(page.locator(".summary .labels a")).to_have_text(["lr=0.15", "team=computer vision"])
    page.go_back()
    expect(page.locator(".search")).to_have_value("user:anna")
    expect(page.locator(".pager")).to_contain_text("100 of 118")
    page.get_by_role("link", name="team=computer vision").first.click()
    expect(page.locator(".pager")).to_contain_text("of 120")


DRAWING = rf"""
import sys
print("10%\r\x1b[K\x1b[1;31m99%\x1b[0m\nold\n\x1b[Anew\nabcdef\rXY\na\tb\nwide 漢字\x1b[999999999L")
print("\x1b]0;title\a{MARKUP}", "x" * 700)
sys.exit("it broke")
"""
DRAWN = ["99%", "new", "XYcdef", "a       b", "wide 漢字", f"{MARKUP} {'x' * 700}"]


def test_output_reads_as_in_a_terminal_and_is_exported_only_on_request(
    page, cluster, live, nowhere, tmp_path
):
    job = cluster.covey("submit", "--", sys.executable, "-c", DRAWING).stdout.strip()
    lines = page.locator("#stdout .terminal div")
    page.goto(f"{live}#/jobs/{job}")
    expect(page.locator(".callout")).to_contain_text("Why it failed")
    expect(page.locator("#stderr .terminal")).to_have_text("it broke")
    assert lines.all_text_contents() == DRAWN
    expect(lines.locator(".bold")).to_have_css("color", "rgb(255, 111, 127)")
    assert page.locator("main img").count() == page.locator(".cut:visible").count() == 0

    plain = cluster.covey("export", "-").stdout.splitlines()
    assert json.loads(plain[0])["data"]["format"] == 1
    assert not any(json.loads(line)["type"] == "log.output" for line in plain)
    cluster.covey("export", tmp_path / "log", "--last-lines")
    page.goto(f"{Served(nowhere, tmp_path / 'log').link}#/jobs/{job}")
    expect(page.locator("#stderr .terminal")).to_have_text("it broke")
    assert lines.all_text_contents() == DRAWN


def test_following_keeps_the_reader_in_place_and_marks_a_cut(page, cluster, live, tmp_path):
    (source := tmp_path / "source").touch()
    job = cluster.covey("submit", "--", "tail", "-n+1", "-s.1", "-f", source).stdout.strip()
    box, selection = page.locator("#stdout .terminal"), "getSelection().toString().trim()"

    def write(first, last):
        with source.open("a") as file:
            file.write("".join(f"line {number}\n" for number in range(first, last + 1)))

    def line(number):
        return box.get_by_text(f"line {number}", exact=True)

    try:
        write(1, 100)
        page.goto(f"{live}#/jobs/{job}")
        expect(line(100)).to_be_attached()
        assert box.evaluate("box => box.scrollTop") > 1000
        line(20).click(click_count=3)
        place = box.evaluate("box => box.scrollTop")
        write(101, 200)
        expect(line(200)).to_be_attached()
        write(201, 900)
        expect(page.locator("#stdout")).to_contain_text("Paused")
        assert (page.evaluate(selection), box.evaluate("b => b.scrollTop")) == ("line 20", place)
        box.evaluate("box => { getSelection().empty(); box.scrollTo(0, box.scrollHeight) }")
        expect(line(900)).to_be_in_viewport()
        cut = len("".join(f"line {number}\n" for number in range(1, 401)))
        expect(page.locator("#stdout .cut")).to_have_text(
            f"The first {cut:,} bytes are not shown. All of it: covey logs {job}"
        )
    finally:
        cluster.covey("cancel", job)
