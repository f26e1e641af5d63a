"""The page in headless Chromium, with every request to a network stopped and recorded."""

import os
import shutil
from importlib.util import find_spec

import pyarrow as pa
import pytest

from fasttraj import plot

PLOT_VIEW = "Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name('map'))"
# The page position of the 10th point of the first line, once the map has been drawn.
POSITION = f"""() => {{
    const view = window.Bokeh?.documents[0]?.is_idle && {PLOT_VIEW}
    if (!view) return null
    const {{x, y}} = view.model.data_renderers[0].data_source.data
    const box = view.canvas_view.el.getBoundingClientRect()
    return [box.x + view.frame.x_scale.compute(x[9]), box.y + view.frame.y_scale.compute(y[9])]
}}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_spec("playwright")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs chromium on PATH, and the playwright package")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the map of some points, and puts the pointer on its first line."""
    page, requests, errors = browser.new_page(), [], []
    page.set_default_timeout(15_000)
    page.route("http*://**", lambda route: (requests.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: errors.append(error))

    def visit(points, **keywords):
        plot.save_map(points, tmp_path / "map.html", **keywords)
        page.goto((tmp_path / "map.html").as_uri())
        page.mouse.move(*page.wait_for_function(POSITION).json_value(), steps=2)
        return page, requests

    yield visit
    page.close()
    assert not errors


def facts(page):
    values = page.locator(".bk-tooltip-row-value")
    values.first.wait_for()
    return [text.strip() for text in values.all_inner_texts()[:4]]


def test_the_page_draws_offline_and_ids_stay_text(visit, crossing, awkward):
    page, requests = visit(crossing(awkward, awkward))
    assert facts(page) == [awkward, "0", awkward, "1970-01-01 00:00:00"]
    assert page.evaluate("window.ran") is None
    assert not requests


def test_it_zooms_and_asks_for_streets_only_when_told(visit, crossing):
    page, requests = visit(crossing())
    width = f"{PLOT_VIEW}.frame.x_range.end - {PLOT_VIEW}.frame.x_range.start"
    before = page.evaluate(width)
    assert 22_000 < before < 50_000  # metres, not the long way round
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"{width} < {before}")
    assert not requests
    with page.expect_request("https://tile.openstreetmap.org/**"):
        page.get_by_role("checkbox").click()


def test_planar_tracks_have_no_street_map(visit, crossing):
    points = crossing().drop_columns("behaviour").set_column(2, "lon", pa.array(range(40)))
    page, _ = visit(points, x="lon", y="lat")
    assert facts(page)[:2] == ["boat", "0"]
    assert page.get_by_role("checkbox").count() == 0
