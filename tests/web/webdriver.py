"""Just enough of W3C WebDriver for Debian's Firefox and WebKit. Playwright drives only its own builds of those."""

import base64
import re
from contextlib import contextmanager

import httpx

from tests.programs import program
from tests.stack import eventually, free_port

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class Session:
    """Elements are named by CSS selectors."""

    def __init__(self, client, downloads):
        self._client, self._downloads = client, downloads

    def command(self, path, **parameters):
        answer = self._client.post(path, json=parameters)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def run(self, script, *args):
        """Gives an expression's value, or what it promises."""
        return self.command("execute/sync", script=f"return {script}", args=args)

    def open(self, url):
        """As one who heeds the page's warning against leaving."""
        eventually(lambda: self.run("dispatchEvent(new Event('beforeunload', {cancelable: true}))"))
        self.run("window.left = true")
        self.command("url", url=url)  # WebKit answers before the page's scripts have run.
        eventually(lambda: self.run("!window.left && document.readyState === 'complete'"))

    def texts(self, selector):
        """Of the visible ones."""
        found = "[...document.querySelectorAll(arguments[0])].filter(one => one.getClientRects().length)"
        return self.run(f"{found}.map(one => one.textContent)", selector)

    def wait_for(self, selector, text=""):
        eventually(lambda: any(text in shown for shown in self.texts(selector)))

    def _element(self, selector):
        return "element/" + self.command("element", using="css selector", value=selector)[ELEMENT]

    def click(self, selector):
        self.wait_for(selector)
        self.command(self._element(selector) + "/click")

    def select(self, selector, value):
        self.command(self._element(f"{selector} [value={value}]") + "/click")

    def type(self, selector, text):
        self.command(self._element(selector) + "/value", text=text)

    def screenshot(self):
        return base64.b64decode(self._client.get("screenshot").json()["value"])

    def download(self, selector):
        """The name and the bytes of the file that a click saves."""
        if self._downloads:
            self.click(selector)
            # Firefox first makes an empty file, and writes beside it.
            path = eventually(lambda: [path for path in self._downloads.glob("*") if _is_whole(path)])[0]
            data = path.read_bytes()
            path.unlink()
            return path.name, data
        # WebKit's browser would ask where to save it, out of WebDriver's reach. So the file is taken from the link.
        self.run("""void (window.saved = new Promise(resolve => {
            const [blobs, addressOf] = [{}, URL.createObjectURL];
            URL.createObjectURL = blob => { const href = addressOf(blob); blobs[href] = blob; return href; };
            HTMLAnchorElement.prototype.click = async function () {
                resolve([this.download, [...new Uint8Array(await blobs[this.href].arrayBuffer())]]);
            };
        }))""")
        self.click(selector)
        name, data = self.run("saved")
        return name, bytes(data)


def _is_whole(path):
    return path.suffix != ".part" and path.stat().st_size


@contextmanager
def _session(stack, command, capabilities, downloads=None):
    port = free_port()
    driver = stack.run("webdriver", [*command, f"--port={port}"], port)
    try:
        with httpx.Client(base_url=driver.url, timeout=120, trust_env=False) as client:
            driver.wait_for(lambda: client.get("status").is_success)
            always = capabilities | {"proxy": {"proxyType": "direct"}}
            answer = client.post("session", json={"capabilities": {"alwaysMatch": always}})
            assert answer.is_success, answer.text + driver.log
            client.base_url = f"{driver.url}/session/{answer.json()['value']['sessionId']}"
            yield Session(client, downloads)
    finally:
        driver.kill()


def firefox(stack, folder):
    downloads = folder / "downloads"
    downloads.mkdir()
    preferences = {
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,  # that folder
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }
    options = {"binary": program("firefox-esr"), "args": ["-headless"], "prefs": preferences}
    command = ["env", f"HOME={folder}", program("geckodriver"), "--websocket-port=0", f"--profile-root={folder}"]
    return _session(stack, command, {"moz:firefoxOptions": options}, downloads)


@contextmanager
def webkit(stack, folder):
    driver = program("WebKitWebDriver")
    screen = stack.run("xvfb", [program("Xvfb"), "-displayfd", 1, "-screen", 0, "1280x900x24"])
    try:
        display = screen.wait_for(lambda: re.search(r"^\d+$", screen.log, re.MULTILINE))[0]
        with _session(stack, ["env", f"HOME={folder}", f"DISPLAY=:{display}", driver], {}) as session:
            yield session
    finally:
        screen.stop()
