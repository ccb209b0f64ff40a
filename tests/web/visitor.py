"""What a person does on the page, and the pictures that they bring."""

import io
import re
import zipfile
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.stack import eventually

OWN_MODEL = "<b>Ours & 写真"
ANN, BOB = "open sesame", "bob's key"
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True, "device_scale_factor": 3}


def noise(width=24, height=16, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def file(name="picture.png", image=None, **saving):
    buffer = io.BytesIO()
    (image or noise()).save(buffer, Image.registered_extensions()["." + name.rpartition(".")[2]], **saving)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": buffer.getvalue()}


def text_file(name):
    return {"name": name, "mimeType": "image/png", "buffer": b"Milk, eggs and bread"}


def write(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


class Visitor:
    def __init__(self, context, url, faults):
        self.page = page = context.new_page()
        self.url, self.faults, self.requests = url, faults, []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        page.on("request", lambda request: self._note(request, url))
        page.on("filechooser", lambda _: None)  # Listening takes a moment to begin, and a key press does not wait.
        page.goto(url)
        self.rows, self.stage = page.get_by_role("listitem"), page.get_by_role("group", name="Picture")
        self.names, self.banner = self.rows.locator(".name"), page.get_by_role("status")
        self.divider = page.get_by_role("slider", name="Divider")

    def new_tab(self):
        return Visitor(self.page.context, self.url, self.faults)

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

    def pick_folder(self, folder):
        with self.page.expect_file_chooser() as chooser:
            self.button("Choose a folder").click()
        chooser.value.set_files(folder)

    def choose(self, **options):
        """Takes the form's labels."""
        if not self.page.get_by_label("Metadata").is_visible():
            self.page.get_by_text("More options").click()
        for label, value in options.items():
            field = self.page.locator("#options").get_by_label(label)
            field.select_option(value) if field.evaluate("field => 'options' in field") else field.fill(value)
            field.blur()

    def give_key(self, key, remember=False):
        self.page.get_by_label("Remember on this device").set_checked(remember)
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def sign_in(self, key, remember=False):
        self.button("Enter key").click()
        self.give_key(key, remember)
        expect(self.button("Forget key")).to_be_visible()

    def until(self, condition):
        """Playwright hears from the browser only while it is asked something."""
        return eventually(lambda: self.page.wait_for_timeout(20) or condition(), pause=0)

    def is_warned_on_leaving(self):
        return not self.page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    def reload(self):
        """As one who heeds the page's warning."""
        self.until(lambda: not self.is_warned_on_leaving())
        self.page.reload()

    @contextmanager
    def cut_off(self):
        """The page can still be loaded, and learn whether it needs a key."""
        routes = re.compile("/(v1/(?!models)|livez|readyz)")
        self.page.route(routes, lambda route: route.abort("connectionrefused"))
        yield
        self.page.unroute(routes)

    def stored(self):
        """How many entries and files the browser's databases hold, whoever's they are."""
        return self.page.evaluate("""async () => {
            const answer = request => new Promise(resolve => request.onsuccess = () => resolve(request.result));
            const counts = {entries: 0, files: 0};
            for (const {name} of await indexedDB.databases()) {
                const database = await answer(indexedDB.open(name));
                for (const store of database.objectStoreNames)
                    counts[store] += await answer(database.transaction(store).objectStore(store).count());
                database.close();
            }
            return counts;
        }""")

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

    def download_all(self):
        """The images in the ZIP, by their paths."""
        with self.page.expect_download() as download:
            self.button("Download all").dblclick()
        with zipfile.ZipFile(download.value.path()) as archive:
            assert len(archive.namelist()) == len({name.lower() for name in archive.namelist()})
            return {name: Image.open(io.BytesIO(archive.read(name))) for name in archive.namelist()}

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
        self.divider.press({"before": "End", "after": "Home"}[side])
