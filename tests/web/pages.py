"""What a person does on the page, and sees there."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import Locator, Page, expect

in_both_browsers = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])

MARKUP = '<img src=x onerror=alert(1)> it\'s "$HOME" `id`'
"""A label that a careless page would parse, and a careless command would expand."""

FRUIT = {
    "rows": [[150, 7.0], [160, 7.4], [170, 7.6], [180, 7.9], [100, 5.2], [110, 5.6], [120, 5.9], [145, 6.8]],
    "labels": [MARKUP] * 4 + ["lemon"] * 4,
    "feature_names": ["grams", "<b>width</b>"],
}
"""The last lemon lies among the others, so that k = 1 and k = 3 disagree there."""


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def open_tab(page: Page, name: str) -> None:
    link = page.get_by_role("navigation", name="Model").get_by_role("link", name=name)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def choose(page: Page, name: str, data: bytes) -> None:
    page.goto("./")
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})


def drop(target: Locator, name: str, text: str) -> None:
    target.evaluate(
        """(element, [name, text]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], name));
            element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        [name, text],
    )


def announcement(page: Page) -> Locator:
    return page.locator("#announcement")


def verdict(page: Page) -> Locator:
    return page.locator(".verdict output")


def neighbor_ids(page: Page) -> Locator:
    return region(page, "Nearest neighbors").locator("tbody tr:not(.query) th")


def type_row(page: Page, *values: object) -> None:
    for field, value in zip(region(page, "Your row").locator("input").all(), values, strict=True):
        field.fill(str(value))
    press(page, "Predict")
    settle(page)


def typed_row(page: Page) -> list[str]:
    return [field.input_value() for field in region(page, "Your row").locator("input").all()]


def settle(page: Page) -> None:
    expect(verdict(page)).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def plotted(page: Page) -> dict[str, list[dict[str, float]]]:
    """The plot's points, each with its values `x` and `y` and its pixel `left` and `top`."""
    query, neighbors, rows = page.locator(".plot canvas").evaluate(
        """(canvas) => Chart.getChart(canvas).data.datasets.map(({ data }, set) => data.map(({ x, y }, place) => {
            const drawn = Chart.getChart(canvas).getDatasetMeta(set).data[place];
            return { x, y, left: drawn.x, top: drawn.y };
        }))"""
    )
    return {"query": query, "neighbors": neighbors, "rows": rows}


def pixel_of(page: Page, x: float, y: float) -> dict[str, float]:
    return page.locator(".plot canvas").evaluate(
        """(canvas, [x, y]) => {
            const { scales } = Chart.getChart(canvas);
            return { x: scales.x.getPixelForValue(x), y: scales.y.getPixelForValue(y) };
        }""",
        [x, y],
    )


def tint_at(page: Page, x: float, y: float) -> str:
    """Whether the plot is blue, the first class's color, or orange, the second's, at these values."""
    red, _, blue, _ = page.locator(".plot canvas").evaluate(
        "(canvas, { x, y }) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]", pixel_of(page, x, y)
    )
    return "none" if red == blue else "blue" if blue > red else "orange"


def copied_command(page: Page) -> str:
    page.get_by_role("button", name="Copy curl").first.click()
    expect(page.locator("#announcement")).to_have_text("Copied the command.")
    return page.evaluate("navigator.clipboard.readText()")


def run(command: str, folder: Path, **environment: str) -> dict:
    done = subprocess.run(
        ["sh", "-c", command], cwd=folder, env=os.environ | environment, capture_output=True, check=True
    )
    return json.loads(done.stdout)
