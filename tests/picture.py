"""A PNG of a report, or of the part that a CSS selector names.

python tests/picture.py reports/latest/index.html charts.png [.charts] [dark] [WIDTH]
"""

import base64
import sys
from pathlib import Path

from browser import chromium, draw_charts


def picture(browser, page, selector="body", scheme="light", width=1400):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    screen = {"width": int(width), "height": 1000, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(Path(page).resolve().as_uri())
    draw_charts(browser)
    clip = browser.find_element("css selector", selector).rect | {"scale": 1}
    shot = {"clip": clip, "captureBeyondViewport": True}
    return base64.b64decode(browser.execute_cdp_cmd("Page.captureScreenshot", shot)["data"])


if __name__ == "__main__":
    page, output, *options = sys.argv[1:]
    with chromium() as browser:
        Path(output).write_bytes(picture(browser, page, *options))
