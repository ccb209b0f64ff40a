"""Downloads: their names, the ZIP, and what the page says of them."""

import io
import zipfile
import zlib

from PIL import ExifTags
from playwright.sync_api import expect

from tests.web.visitor import PHONE, file, noise, write


def test_the_copy_with_the_location_cannot_pass_for_the_safe_one(user):
    photo = noise()
    photo.getexif().get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (52.0, 31.0, 0.0)
    user.enlarge(file("home.jpg", photo, exif=photo.getexif()))
    user.choose(Metadata="all")
    user.button("Apply options").click()
    user.expect_done(2, of=2)
    expect(user.rows).to_contain_text(["Without location", "Location kept"])
    assert user.download()[0] == "home-x4-with-location.jpg"
    located = {name: bool(image.getexif().get_ifd(ExifTags.IFD.GPSInfo)) for name, image in user.download_all().items()}
    assert located == {"home-x4.jpg": False, "home-x4-with-location.jpg": True}


def test_every_option_shows_in_the_row_and_in_a_name_that_a_disk_takes(user):
    user.page.get_by_label("×2").check()
    user.choose(Model="restore", Strength="0.5", Format="webp", Quality="80", DPI="300", Edges="wrap", Alpha="data")
    user.choose(Metadata="no-location")
    user.enlarge(file("写" * 70 + ".png"))
    expect(user.rows.locator(".traits")).to_have_text(
        "×2 · Restore 0.5 · WebP · Quality 80 · 300 DPI · Seamless · Alpha as data · Without location, captions kept"
    )
    name = user.download()[0]
    assert name.endswith("写-restore-0.5-q80-300dpi-seamless-alpha-data-with-captions.webp")
    assert len(name.encode()) <= 235


def test_one_zip_keeps_the_folders_and_a_bad_file_stops_nothing(user, tmp_path):
    names = ["red/front.png", "blue/front.png", "blue/Front.bmp", "blue/front", "写真: a?/é.png"]
    write(tmp_path / "shop", {name: file(image=noise(width, 4))["buffer"] for width, name in enumerate(names, 1)})
    write(tmp_path / "shop", {"bad.png": b"text"})
    user.pick_folder(tmp_path / "shop")
    user.expect_done(5, of=6)
    assert {name: image.width // 4 for name, image in user.download_all().items()} == {
        "shop/red/front-x4.png": 1,
        "shop/blue/front-x4 (3).png": 2,
        "shop/blue/Front-x4 (2).png": 3,
        "shop/blue/front-x4.png": 4,
        "shop/写真_ a_/é-x4.png": 5,
    }


def test_a_double_click_saves_once_and_clear_asks_all_the_same(user, stack):
    downloads, questions = [], []
    user.page.on("download", lambda download: downloads.append(download.suggested_filename))
    user.page.on("dialog", lambda question: questions.append(question.message) or question.dismiss())
    user.enlarge(file("a.png"))
    gone = user.job_path()
    user.pick(file("b.png"), file("c.png"))
    user.expect_done(3, of=3)
    for button in ("Download", "Download c.png"):
        user.button(button).dblclick(delay=150)  # The first download has begun before the second click.
    stack.client.delete(gone)
    assert list(user.download_all()) == ["b-x4.png", "c-x4.png"]
    expect(user.page.get_by_text("The ZIP lacks 1 picture")).to_be_visible()
    user.button("Clear").click()
    assert downloads == ["b-x4.png", "c-x4.png", "enlarged.zip"]
    assert ["deletes 2 results" in question for question in questions] == [True]
    expect(user.rows).to_have_count(3)


def test_on_a_phone_a_failed_download_shows_beside_its_button(visit):
    user = visit(**PHONE)
    user.enlarge(file())
    user.page.route("**/result", lambda route: route.fulfill(status=500))
    user.button("Download").evaluate("button => button.scrollIntoView({block: 'center'})")
    user.button("Download").tap()
    expect(user.page.locator("#viewer").get_by_text("The download failed")).to_be_in_viewport()


class ArchiveInPage(io.RawIOBase):
    """Reads the blob `archive` in pieces."""

    def __init__(self, page):
        self.page, self.at, self.size = page, 0, page.evaluate("archive.size")

    def seek(self, offset, whence=0):
        self.at = offset + (0, self.at, self.size)[whence]
        return self.at

    def read(self, count=-1):
        span = [self.at, self.size if count < 0 else self.at + count]
        data = self.page.evaluate("async span => [...new Uint8Array(await archive.slice(...span).arrayBuffer())]", span)
        self.at += len(data)
        return bytes(data)


def test_a_zip_of_over_4_gb_can_be_read(user):
    """Results of that size would take too long, so the page's writer gets one megabyte many times."""
    user.page.evaluate(
        """async crc => {
            const {zip} = await import("./static/zip.js");
            const huge = new Blob(Array(4100).fill(new Blob([new Uint8Array(2 ** 20)])));
            const files = [{path: "huge", blob: huge, crc: 0}, {path: "last", blob: new Blob(["the end"]), crc}];
            window.archive = new Blob(await Array.fromAsync(zip(files)));
        }""",
        zlib.crc32(b"the end"),
    )
    with zipfile.ZipFile(ArchiveInPage(user.page)) as archive:
        assert [entry.file_size for entry in archive.infolist()] == [4100 * 2**20, 7]
        assert archive.read("last") == b"the end"
