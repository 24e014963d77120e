"""The page in real Chromium."""

import re
import time

import msgspec
import pytest
from playwright.sync_api import expect

from tests.gateway.browser import chromium
from tests.waiting import need, wait_for
from treadle_schemas.logs import Log

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium(need("chromium")) as launched:
        yield launched


@pytest.fixture
def page(browser, gateway):
    """Signed in. Every test also shows that nothing is thrown, refused by the policy, or fetched from elsewhere."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: is_harmless(line) or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(gateway.url) or faults.append(request.url))
        page.goto(gateway.listener.link)
        expect(page.get_by_role("navigation", name="Views")).to_be_visible()
        yield page
    assert faults == []


def is_harmless(line):
    return line.type != "error" or line.text.startswith("Failed to load resource")


def node(page, name):
    return page.locator(f'[data-node="{name}"]')


def tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def test_the_filter_follows_the_typing(page, gateway):
    expect(page.get_by_text("No nodes yet")).to_be_visible()
    beat = {"type": "heartbeat", "resources": {"cpu": 4}}
    gateway.publish(*[beat | {"node": f"n{n}", "rack": f"r{n % 3}", "labels": {"ram": n}} for n in range(30)])
    matching = page.locator("[data-node]:enabled")
    expect(matching).to_have_count(30)
    page.keyboard.press("/")
    page.keyboard.type("ram >= 20")
    expect(matching).to_have_count(10)
    page.keyboard.type(" & ")
    expect(page.locator("#matched")).to_contain_text("expected")
    expect(matching).to_have_count(10)
    page.keyboard.type("rack = r0")
    expect(page.get_by_text("3 of 30 nodes match")).to_be_visible()
    page.reload()
    expect(matching).to_have_count(3)


def test_work_moves_off_a_node_that_is_drained_by_keyboard(page, gateway):
    gateway.node("n1")
    gateway.node("n2")
    gateway.submit("web", "servers", count=2, prefer="node = n2", grace=0)
    expect(node(page, "n2")).to_contain_text("2 containers")
    page.get_by_label("Filter by label expression").focus()
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    panel = page.get_by_role("complementary", name="n2")
    expect(panel).to_be_focused()
    panel.get_by_label("Why it is drained").press_sequentially("bad fan")
    for key in ("Tab", "End", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(node(page, "n1")).to_contain_text("2 containers")
    expect(node(page, "n2")).to_contain_text("drained")
    expect(panel.get_by_role("listitem").filter(has_text="bad fan").first).to_contain_text("by admin")
    page.keyboard.press("Escape")
    expect(node(page, "n2")).to_be_focused()


def test_a_reason_is_read_and_a_label_mends_it(page, gateway):
    gateway.node("n1")
    gateway.submit("ml", "train", where="team = ml")
    tab(page, "Apps")
    expect(page.get_by_role("row").filter(has_text="ml/train")).to_contain_text("0 of 1 node: 1 fails team = ml")
    tab(page, "ml/train")
    expect(page.get_by_role("complementary")).to_contain_text("To start now")
    tab(page, "Nodes")
    node(page, "n1").click()
    page.get_by_label("New label").fill("rack = r9")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="rack")).to_be_visible()
    page.get_by_label("New label").fill("team = ml")
    page.keyboard.press("Enter")
    expect(page.get_by_role("complementary").get_by_role("table")).to_contain_text("ml/train")


def test_the_slider_takes_every_view_back(page, gateway):
    gateway.node("n1", cpu=2)
    gateway.publish({"type": "drain", "node": "n1", "start": "+1h", "end": "+2h"})
    then = int(gateway.submit("etl", "maps", count=3, grace=0)["time"]) + 1
    wait_for(lambda: time.time() > then + 0.05)
    gateway.publish({"type": "cancel", "app": "etl"}, {"type": "undrain", "node": "n1"})
    gateway.node("n2")
    expect(node(page, "n2")).to_be_visible()
    expect(node(page, "n1")).to_contain_text("0 containers")
    wait_for(lambda: int(page.get_by_role("slider").get_attribute("max")) > then)
    page.get_by_role("slider").fill(str(then))
    expect(node(page, "n1")).to_contain_text("2 containers")
    expect(node(page, "n2")).to_have_count(0)
    node(page, "n1").click()
    expect(page.get_by_role("complementary").get_by_role("row")).to_have_count(3)
    expect(page.get_by_role("button", name="Drain", exact=True)).to_have_count(0)
    for view, text in [("Apps", "lacks 1 core"), ("Queues", "2 running"), ("Plan", "1 maintenance window")]:
        tab(page, view)
        expect(page.get_by_role("main")).to_contain_text(text)
    page.get_by_role("button", name="Back to live").click()
    expect(page.get_by_text("Nothing is planned")).to_be_visible()


def test_names_and_logs_stay_text(page, gateway):
    evil = "<script>alert(1)</script><img src=x onerror=alert(2)>#?&%"
    gateway.node(evil, rack=evil, labels={"note": evil})
    gateway.submit(evil, evil, command=[evil], note=evil)
    [held] = gateway.rows("containers")
    fields = {name: held[name] for name in ("container", "app", "request", "index", "attempt", "node")}
    log = msgspec.json.encode(Log(time=time.time(), stream="stdout", text=f"printed {evil}", **fields))
    gateway.on_bus(lambda bus: bus.send("logs", [(held["container"], log)]))
    page.locator("[data-node]").click()
    panel = page.get_by_role("complementary")
    expect(panel).to_contain_text(f"note = {evil}")
    panel.get_by_role("table").get_by_role("link").click()
    expect(panel.locator("pre")).to_have_text(f"printed {evil}")
    for view in ("Apps", "History"):
        tab(page, view)
        expect(page.get_by_role("heading", level=1)).to_have_text(view)
        expect(page.get_by_role("main")).to_contain_text(f"{evil}/{evil}")
    expect(page.locator("#root script, #root img[src=x]")).to_have_count(0)


def test_it_says_when_it_is_cut_off_and_comes_back(page, gateway):
    gateway.node("n1")
    expect(node(page, "n1")).to_be_visible()
    gateway.service.stop()
    expect(page.get_by_role("status")).to_contain_text("Disconnected")
    expect(node(page, "n1")).to_be_visible()
    gateway.start(demo=True)
    expect(page.get_by_text("Simulated fleet")).to_be_visible()
    expect(page.get_by_role("status")).to_be_empty()


def test_signing_in_and_out(page, gateway, home):
    gateway.node("n1")
    expect(page).to_have_url(re.compile("#/nodes$"))
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    page.get_by_label("Token").fill((home / "read-token").read_text().strip())
    page.keyboard.press("Enter")
    node(page, "n1").click()
    expect(page.get_by_role("complementary")).to_contain_text("Nothing runs here")
    expect(page.get_by_role("complementary").get_by_role("button")).to_have_count(0)
