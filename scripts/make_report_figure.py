"""Make docs/figures/report.png: the top of a report of the influenza data.

It needs Chromium, and Playwright from the `test` extra.
"""

import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import equichange as ec

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from browser import chromium  # noqa: E402

adata = ec.datasets.influenza()
adata = adata[adata.obs["outcome"] == "symptomatic"].copy()
ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
ec.tl.eci(adata)

with TemporaryDirectory() as folder, chromium() as browser:
    path = Path(folder, "report.html")
    ec.report(adata, path, title="Influenza in women and men")
    page = browser.new_page(viewport={"width": 1000, "height": 1200}, device_scale_factor=1.6)
    page.goto(path.as_uri())
    page.locator(".lead svg").wait_for()
    findings = page.locator(".lead").bounding_box()
    shot = page.screenshot(clip={"x": 0, "y": 0, "width": 1000, "height": findings["y"] + findings["height"] + 11})
Image.open(BytesIO(shot)).quantize(255, Image.Quantize.MAXCOVERAGE).save(
    ROOT / "docs/figures/report.png", optimize=True
)
