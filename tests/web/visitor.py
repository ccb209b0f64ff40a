"""What a person does on the page, and the pictures that they bring."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

OWN_MODEL = "<b>Ours & 写真"


def noise(width=24, height=16, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def file(name="picture.png", image=None, **saving):
    buffer = io.BytesIO()
    (image or noise()).save(buffer, Image.registered_extensions()["." + name.rpartition(".")[2]], **saving)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": buffer.getvalue()}


class Visitor:
    def __init__(self, context, url):
        self.page = page = context.new_page()
        self.faults, self.requests = [], []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        page.on("request", lambda request: self._note(request, url))
        page.on("filechooser", lambda _: None)  # Listening takes a moment to begin, and a key press does not wait.
        page.goto(url)
        self.rows, self.stage = page.get_by_role("listitem"), page.get_by_role("group", name="Picture")

    def _note(self, request, url):
        self.requests.append(request)
        if not request.url.startswith((url, "blob:")):
            self.faults.append(f"a request went to {request.url}")

    @property
    def uploads(self):
        return [request for request in self.requests if "/v1/upscale" in request.url]

    def job_path(self):
        """That of the job that the page asked after last."""
        url = next(request.url for request in reversed(self.requests) if "/v1/jobs/" in request.url)
        return "/v1/jobs/" + url.partition("/v1/jobs/")[2][:32]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def pick(self, *files):
        with self.page.expect_file_chooser() as chooser:
            self.button("Choose images").click()
        chooser.value.set_files(list(files))

    def wait_for_result(self):
        expect(self.page.get_by_alt_text("The enlarged picture")).to_be_visible()

    def enlarge(self, *files):
        self.pick(*files)
        self.wait_for_result()

    def expect_done(self, done, of):
        expect(self.page.get_by_role("heading", name=f"{done} of {of} done")).to_be_visible()

    def download(self, button="Download"):
        """The file's name and its image."""
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value.suggested_filename, Image.open(io.BytesIO(download.value.path().read_bytes()))

    def box(self):
        """Where the result lies, in CSS pixels."""
        return self.page.get_by_alt_text("The enlarged picture").bounding_box()

    def seen(self):
        """The screen's own pixels where the result lies."""
        ratio, box = self.page.evaluate("devicePixelRatio"), self.box()
        x, y, width, height = (round(box[key] * ratio) for key in ("x", "y", "width", "height"))
        screen = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
        return np.asarray(screen, int)[y : y + height, x : x + width]

    def show_only(self, side):
        self.page.get_by_role("slider").press({"before": "End", "after": "Home"}[side])
