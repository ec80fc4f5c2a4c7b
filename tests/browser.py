"""Open a report in the system's browsers. The benchmark and the manual's screenshot use this too."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_TIMEOUT = 120


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def firefox(profile):
    """Start Debian's Firefox, which Playwright cannot drive, and yield a function that sends it WebDriver commands."""
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "BiDi listening" in line).split()[-1]
            with connect(f"{address}/session", proxy=None, max_size=None, open_timeout=_TIMEOUT) as socket:
                numbers = count()

                def send(method, **params):
                    socket.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
                    answer = json.loads(socket.recv(_TIMEOUT))
                    assert answer["type"] == "success", answer
                    return answer["result"]

                send("session.new", capabilities={})
                yield send
        finally:
            process.terminate()
