"""The cluster page, the timeline and the frame around them, in one browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard import eventful_lab
from tests.dashboard.eventful_lab import LONG_NAME, START
from tests.dashboard.served import Served, browser_page
from tests.harness import Cluster

pytestmark = pytest.mark.full
expect.set_options(timeout=30_000)

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 640}
ROW = 22
MODEST_WAITS = "2027-01-15T08:11:00Z"
PAINTED = """([canvas, name]) => {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const wanted = getComputedStyle(probe).color.match(/\\d+/g).map(Number), found = [];
  probe.remove();
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  for (let at = 0; at < data.length; at += 4)
    if (data[at + 3] > 50 && wanted.every((value, part) => Math.abs(data[at + part] - value) < 4))
      found.push([((at / 4) % width) / width, Math.floor(at / 4 / width)]);
  return found;
}"""
WITH_FIVE_TABS = """() => {
  while (tabs.children.length < 5) tabs.append(tabs.children[1].cloneNode(true));
  return [...document.querySelectorAll(".brand, #tabs a, #status")].map((one) =>
    ({ ...one.getBoundingClientRect().toJSON(), cut: one.scrollWidth > one.clientWidth }));
}"""
CUT = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.textContent)"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eventful")
    eventful_lab.write(folder / "lab.jsonl")
    with Cluster(folder / "home") as nowhere:
        served = Served(nowhere, folder / "lab.jsonl")
        served.file, served.nowhere = folder / "lab.jsonl", nowhere
        yield served


@pytest.fixture(scope="module")
def page(served):
    with browser_page(timezone_id="Asia/Tokyo") as page:
        page.goto(served.link)
        yield page


@pytest.fixture
def visit(served, page):
    def visit(address, size=WIDE):
        page.set_viewport_size(size)
        page.goto(f"http://127.0.0.1:{served.port}/#/nowhere")
        expect(page.locator("main")).to_contain_text("no view called nowhere")
        page.evaluate("address => (location.hash = address)", f"/{address}")
        expect(page.locator("main")).not_to_contain_text("nowhere")

    return visit


def lanes(page, node):
    return page.get_by_role("img", name=f"Jobs on {node}", exact=True)


def painted(page, node, colour):
    """Where a node's picture has a colour: the rows, and the last place along it from 0 to 1."""
    points = page.evaluate(PAINTED, [lanes(page, node).element_handle(), colour])
    return {y // ROW for _, y in points}, max((round(x, 1) for x, _ in points), default=None)


def point_at(page, node, along, row):
    width = lanes(page, node).bounding_box()["width"]
    lanes(page, node).hover(position={"x": along * width, "y": row * ROW})
    return page.locator(".tip")


def test_a_share_is_drawn_as_that_part_of_its_gpu(visit, page):
    visit("timeline")
    heights = {}
    for job in ("whole", "quarter"):
        colour = page.evaluate("async job => (await import('./format.js')).tone(job)", job)
        points = page.evaluate(PAINTED, [lanes(page, "gpu-1").element_handle(), colour])
        heights[job] = len({y for _, y in points})
    assert heights == pytest.approx({"whole": ROW, "quarter": ROW / 4}, abs=1.5)
    expect(point_at(page, "gpu-1", 0.5, 1.1)).to_contain_text("25% of gpu 1")
    expect(point_at(page, "gpu-1", 0.5, 1.7)).to_be_hidden()


def test_a_failure_is_marked_where_and_when_it_happened(visit, page):
    visit("timeline")
    assert painted(page, "gpu-10", "failed") == ({0}, 0.4)
    expect(point_at(page, "gpu-10", 0.2, 0.5)).to_contain_text(re.compile(r"task \d: exit code 3"))
    expect(point_at(page, "gpu-10", 0.2, 1.5)).to_contain_text("succeeded")
    assert painted(page, "gpu-4", "failed") == ({0}, 0.8)
    visit(f"timeline?end={START + 700}")
    assert painted(page, "gpu-4", "failed") == (set(), None)


def test_preemptions_and_resizes_have_signs_of_their_own(visit, page):
    visit("timeline")
    assert painted(page, "gpu-2", "waiting") == ({0}, 0.6)
    assert painted(page, "gpu-3", "accent") == ({0, 1}, 0.6)
    assert not painted(page, "gpu-2", "failed")[0] | painted(page, "gpu-3", "failed")[0]
    expect(point_at(page, "gpu-2", 0.595, 0.2)).to_contain_text("pre-empted for job urgent")
    expect(point_at(page, "gpu-3", 0.595, 0.5)).to_contain_text("gave 1 slot to job rival")


def test_a_job_that_runs_again_tells_of_its_earlier_attempt(visit, page):
    visit("jobs/elastic")
    expect(page.locator("ol.queue .title small")).to_have_text(["2 ranks", "1 rank"])
    visit(f"jobs?at={MODEST_WAITS}", PHONE)
    row = page.locator("tbody tr", has_text="modest")
    expect(row).to_contain_text("pre-empted for job urgent")
    assert row.bounding_box()["height"] < 3 * ROW
    visit(f"jobs/modest?at={MODEST_WAITS}")
    expect(page.locator(".callout")).to_contain_text("Place 1")
    expect(page.locator("main")).not_to_contain_text(re.compile("null|undefined"))
    expect(page.locator("#output")).to_contain_text("Attempt 2 has not started")
    page.get_by_role("link", name="Read the output of attempt 1").click()
    expect(page.locator("main")).to_contain_text("Ranks of attempt 1")


def test_output_that_does_not_come_holds_up_no_other(visit, page):
    page.route(silent := "**/api/jobs/crash/output*", lambda route: None)
    with page.expect_request(silent):
        visit("jobs/crash")
    page.evaluate("location.hash = '/jobs/fine'")
    expect(page.locator("#output")).to_contain_text("This export has no output")
    page.unroute(silent)


def test_a_crowded_row_opens_down_to_its_last_slot(visit, page):
    visit("timeline")
    for row, hidden, shown in ((4, 295, 100), (100, 199, 200), (100, 99, 299)):
        expect(point_at(page, LONG_NAME, 0.5, row + 0.5)).to_contain_text(f"{hidden} slots")
        page.mouse.down()
        page.mouse.up()
        expect(page.locator(".pager")).to_contain_text(f"{shown} of 299")
    expect(point_at(page, LONG_NAME, 0.5, 98.5)).to_contain_text("crowd simulate (alan)")


def test_the_tip_leaves_with_the_timeline(visit, page):
    visit("cluster")
    page.get_by_role("link", name="timeline", exact=True).click()
    expect(point_at(page, "gpu-1", 0.5, 0.5)).to_contain_text("pretrain")
    page.go_back()
    expect(page.locator(".stats")).to_be_visible()
    expect(page.locator(".tip")).to_be_hidden()


@pytest.mark.parametrize("size", [WIDE, PHONE])
def test_no_label_is_cut_and_no_tab_hides_another(visit, page, size):
    visit("timeline", size)
    assert page.locator(".tracks h3, .tracks li, html").evaluate_all(CUT) == []
    visit("cluster", size)
    assert page.locator(".stat, .stat small, .share small, html").evaluate_all(CUT) == []
    boxes = page.evaluate(WITH_FIVE_TABS)
    assert len(boxes) >= 7 and not any(one["cut"] for one in boxes)
    for at, one in enumerate(boxes):
        for other in boxes[:at]:
            beside = one["x"] >= other["x"] + other["width"]
            assert beside or abs(one["y"] - other["y"]) >= min(one["height"], other["height"])


def test_totals_leave_out_lost_nodes_and_link_to_what_they_count(visit, page):
    visit("cluster")
    expect(page.locator(".stat").first).to_contain_text("4.25of 10")
    expect(page.locator(".stat").first).to_contain_text("4 more on lost nodes")
    crowded = page.locator(".node", has_text=LONG_NAME)
    expect(crowded.locator(".gauge").first).to_have_text("CPU held99%")
    page.get_by_role("link", name="1 succeeded").click()
    expect(page.locator("tbody .job b")).to_have_text(["fine"])


def test_a_node_names_all_that_holds_it(visit, page):
    visit("cluster")
    tiles = page.locator(".node", has_text="pretrain").locator(".device")
    expect(tiles).to_have_text(["0whole pretrainada", "1quarter notebook25% grace"])
    expect(page.locator(".on-cores")).to_have_text("crowdsimulatealan")


def test_a_search_finds_nodes_by_their_gpus_and_holders(visit, page):
    visit("cluster")
    for words, node, marked in (
        ("gpu-1", "gpu-1", []),
        ("Grace", "gpu-1", ["1"]),
        ("alan", LONG_NAME, []),
        ("pretrain", "gpu-1", ["0"]),
        ("urgent", "gpu-2", ["0"]),
        ("GPU-gpu-4-u2", "gpu-4", ["2"]),
    ):
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".node .title a")).to_have_text([node])
        expect(page.locator(".found .number")).to_have_text(marked)
    visit("timeline?q=gpu-1")
    expect(page.locator(".tracks h3")).to_have_text(["gpu-1"])


def test_back_returns_to_the_same_place(visit, page):
    visit("cluster", PHONE)
    (link := page.locator(".share", has_text="rival")).scroll_into_view_if_needed()
    link.hover()
    place = page.evaluate("new Promise(done => requestAnimationFrame(() => done(scrollY)))")
    link.click()
    expect(page.locator("h1")).to_contain_text("rival")
    page.go_back()
    expect(link).to_be_in_viewport()
    assert page.evaluate("scrollY") == place > 300


def test_a_time_of_day_is_by_the_clock_that_the_page_shows(visit, page):
    visit("cluster?at=17:06:40")
    expect(page.locator("#clock")).to_have_text("15 Jan, 17:06:40")
    assert "at=2027-01-15T08:06:40" in page.url
    expect(page.locator(".stat").first).to_contain_text("of 14")


def test_a_bad_address_is_explained(visit, page):
    for address, told in (
        ("jobs?state=done", "must be one of"),
        ("jobs/whole?attempt=0", "attempt must be a whole number, from 1 on"),
        ("timeline?start=noon", "start must be a time in seconds"),
        ("cluster?at=banana", "an offset such as 462, 07:22:24"),
        ("cluster?at=25:00", "not a time of day"),
        ("cluster?at=18:00", "It goes from 15 Jan, 17:00:00 to 15 Jan, 17:16:40"),
        ("cluster?page=x", "The address has page=x, but page must be a whole number"),
    ):
        visit(address)
        expect(page.locator(".empty")).to_contain_text(told)
    page.get_by_role("link", name="Show this view as it is now").click()
    expect(page.locator(".stats")).to_be_visible()


def test_a_page_outlives_its_dashboard(served, page):
    first = Served(served.nowhere, served.file)
    page.goto(first.link)
    expect(page.locator("#status")).to_have_text("lab.jsonl")
    first.process.terminate()
    first.process.wait()
    expect(page.locator("#outage")).to_contain_text("out of date")
    second = Served(served.nowhere, served.file, port=first.port)
    expect(page.locator("#outage")).to_contain_text("Open the link that it printed")
    page.request.get(second.link)
    expect(page.locator("#status")).to_have_text("lab.jsonl")
    expect(page.locator("#outage")).to_be_hidden()


def test_a_page_says_that_an_export_is_being_indexed_until_it_is(served, page, tmp_path):
    (file := tmp_path / "large.jsonl").write_bytes(served.file.read_bytes() + b" " * (17 << 20))
    early = {"offset": 0, "start": 0, "end": START, "file": file.name, "indexing": "1% is done"}
    # The real indexing is over too soon to be seen. The page reconnects once it has its icon.
    held_back = {"content_type": "text/event-stream", "body": f"data: {json.dumps(early)}\n\n"}
    page.route("**/api/stream", lambda route: route.fulfill(**held_back), times=1)
    page.route("**/icon.svg", lambda route: None)
    page.goto(Served(served.nowhere, file).link, wait_until="commit")
    expect(page.locator(".notice")).to_have_text("1% is done")
    expect(page.locator(".device")).to_have_count(14)
    page.unroute("**/icon.svg")
    expect(page.locator(".notice")).to_be_hidden()
    page.get_by_role("link", name="timeline", exact=True).click()
    expect(lanes(page, "gpu-1")).to_be_visible()
