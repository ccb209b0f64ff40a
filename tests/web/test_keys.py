"""Keys, and two people in one browser."""

import pytest
from playwright.sync_api import expect

from tests.web.visitor import ANN, BOB, Visitor, file, noise


def expect_nothing_of(user, word):
    expect(user.page.locator("img[src^='blob:'], canvas")).to_have_count(0)
    assert word not in user.page.content()


def test_a_key_is_asked_for_once_and_kept_for_this_tab(visit, locked):
    user = visit(locked)
    user.pick(file("a.png"), file("b.png"), file("c.png"))
    user.give_key("wrong")
    expect(user.page.get_by_role("dialog")).to_contain_text("not accepted")
    user.give_key(f" {ANN} ")
    user.expect_done(3, of=3)
    user.reload()
    user.wait_for_result()
    assert user.download()[1].size == (96, 64)
    assert not any("sesame" in request.url for request in user.requests)
    assert "sesame" not in user.page.evaluate("JSON.stringify(localStorage)")

    other = user.new_tab()
    expect(other.button("Enter key")).to_be_visible()
    expect_nothing_of(other, "a.png")


def test_files_wait_for_a_declined_key_and_are_neither_sent_nor_stored(visit, locked):
    user = visit(locked)
    expect(user.button("Enter key")).to_be_visible()
    user.pick(*(file(f"{name}.png") for name in "abc"))
    user.button("Not now").click()
    expect(user.rows.first).to_contain_text("needs a key")
    assert (user.uploads, user.stored()) == ([], {"entries": 0, "files": 0})
    user.sign_in(ANN, remember=True)
    user.expect_done(3, of=3)
    user.until(lambda: not user.is_warned_on_leaving())
    user.new_tab().expect_done(3, of=3)


@pytest.mark.parametrize("host", ["127.0.0.1", "office.lan"])
def test_each_key_sees_only_its_own_pictures_and_loses_none_to_another(visit, locked, host):
    user = visit(locked.replace("127.0.0.1", host))
    user.sign_in(ANN)
    user.choose(Metadata="all")
    user.enlarge(file("passport.png"))
    user.button("Forget key").click()
    expect_nothing_of(user, "passport")
    expect(user.button("Enter key")).to_be_visible()
    user.reload()

    user.sign_in(BOB)
    user.enlarge(file("cat.png"))
    user.reload()
    user.wait_for_result()
    expect(user.names).to_have_text(["cat.png"])
    expect(user.rows.first).to_contain_text("Without location")
    assert "passport" not in user.page.content()
    user.page.once("dialog", lambda question: question.accept())
    user.button("Clear").click()
    expect(user.rows).to_have_count(0)
    user.button("Forget key").click()

    user.sign_in(ANN)
    user.wait_for_result()
    expect(user.names).to_have_text(["passport.png"])
    expect(user.page.get_by_alt_text("The original")).to_be_visible()


def test_a_forgotten_key_ends_in_every_tab_even_one_that_is_elsewhere(visit, locked):
    first = visit(locked)
    first.sign_in(ANN)
    first.enlarge(file("passport.png"))
    second, absent = first.new_tab(), first.new_tab()
    for tab in (second, absent):
        tab.sign_in(ANN)
        tab.wait_for_result()
    absent.page.goto(locked + "/static/icon.svg")

    first.button("Forget key").click()
    absent.page.goto(locked)
    for tab in (second, absent):
        expect(tab.button("Enter key")).to_be_visible()
        expect_nothing_of(tab, "passport")
        assert "sesame" not in tab.page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_what_is_removed_under_a_refused_key_goes_when_the_key_works_again(visit, locked, stack):
    user = visit(locked)
    user.sign_in(ANN)
    user.enlarge(file("old.png"))
    job = locked + user.job_path()

    def spoil_the_key(route):
        route.continue_(headers=route.request.headers | {"x-api-key": "wrong"})

    user.page.route("**/v1/**", spoil_the_key)
    user.button("Remove old.png").click()
    expect(user.page.get_by_role("dialog")).to_contain_text("no longer accepts")
    user.page.unroute("**/v1/**")
    assert stack.client.get(job, headers={"X-API-Key": ANN}).status_code == 200
    user.give_key(ANN)
    user.until(lambda: stack.client.get(job, headers={"X-API-Key": ANN}).status_code == 404)
    expect(user.rows).to_have_count(0)


def test_forgetting_a_key_asks_first_while_removals_wait(visit, locked):
    user, asked = visit(locked), []
    user.sign_in(ANN)
    user.enlarge(file("old.png"))
    user.page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    with user.cut_off():
        user.button("Remove old.png").click()
        user.button("Forget key").click()
        expect(user.rows).to_contain_text("Not removed yet")
    assert "not yet removed 1 picture" in asked[0]


def test_a_file_that_meets_a_refused_key_is_sent_with_the_next(visit, locked):
    user = visit(locked)
    user.sign_in(ANN)
    user.page.route("**/v1/upscale?*", lambda route: route.continue_(headers={"x-api-key": "wrong"}), times=1)
    user.pick(file())
    expect(user.page.get_by_role("dialog")).to_contain_text("no longer accepts")
    user.give_key(BOB)
    user.expect_done(1, of=1)


@pytest.mark.parametrize("key", [ANN, None])
def test_a_keys_pictures_cannot_be_read_from_the_browsers_files(launch, locked, stack, tmp_path, key):
    """Without a key they can, which shows that the search would find them."""
    original = file("Qz7wXk3Vb9.png", noise(48, 32))
    with launch(profile=tmp_path) as context:
        user = Visitor(context, locked if key else stack.url, faults=[])
        if key:
            user.sign_in(key)
        user.enlarge(original)
        user.until(lambda: user.stored() == {"entries": 1, "files": 1})
        result = stack.client.get(user.url + user.job_path() + "/result", headers={"X-API-Key": key or ""}).content
    disk = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    found = [trace in disk for trace in (b"Qz7wXk3Vb9", original["buffer"][2000:2032], result[2000:2032])]
    assert found == [not key, not key, False]
