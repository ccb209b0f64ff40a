"""Servers that want a key, are busy, are away or lie behind a proxy."""

import pytest
from playwright.sync_api import expect

from tests.manual import example
from tests.programs import program
from tests.stack import Stack, free_port
from tests.web.visitor import file, noise


@pytest.fixture(scope="module")
def locked(stack):
    gateway = stack.add_gateway(api_keys="open sesame")
    yield gateway.url
    gateway.kill()


def give_key(user, key):
    user.page.get_by_label("API key").fill(key)
    user.page.keyboard.press("Enter")


def test_a_key_is_asked_for_once_and_kept_for_this_tab(visit, locked):
    user = visit(locked)
    user.pick(file("a.png"), file("b.png"), file("c.png"))
    give_key(user, "wrong")
    expect(user.page.get_by_role("dialog")).to_contain_text("not accepted")
    give_key(user, " open sesame ")
    user.expect_done(3, of=3)
    user.page.reload()
    user.wait_for_result()
    assert user.download()[1].size == (96, 64)
    assert not any("sesame" in request.url for request in user.requests)
    assert "sesame" not in user.page.evaluate("JSON.stringify(localStorage)")

    user.button("Forget key").click()
    user.page.reload()
    expect(user.page.get_by_role("dialog")).to_be_visible()


def test_a_declined_key_is_asked_for_again_on_a_retry_and_can_be_remembered(visit, locked):
    user = visit(locked)
    user.pick(*(file(f"{name}.png") for name in "abcd"))
    user.button("Not now").click()
    expect(user.rows.filter(has_text="needs an API key")).to_have_count(4)
    user.button("Retry a.png").click()
    user.page.get_by_label("Remember on this device").check()
    give_key(user, "open sesame")
    user.wait_for_result()
    other_tab = user.page.context.new_page()
    other_tab.goto(locked)
    expect(other_tab.get_by_alt_text("The enlarged picture")).to_be_visible()


def test_a_full_queue_an_absent_worker_and_a_restart_are_waited_out(visit, tmp_path):
    with Stack(tmp_path, max_queued=2).start(workers=0) as stack:
        user = visit(stack.url)
        user.pick(*(file(f"{index}.png", noise(seed=index)) for index in range(8)))
        expect(user.rows.filter(has_text="The server is busy")).to_have_count(2)
        expect(user.page.get_by_role("status")).to_contain_text("No worker is ready")
        user.button("Cancel 7.png").click()
        expect(user.rows.last).to_contain_text("Canceled")

        stack.gateways[0].kill()
        expect(user.rows.first).to_contain_text("cannot be reached")
        user.page.context.set_offline(True)
        stack.gateways[0].start().wait_for(lambda: stack.client.get("/livez"))
        user.page.context.set_offline(False)
        user.page.reload()
        stack.add_worker()
        user.expect_done(7, of=7)
        expect(user.page.get_by_role("status")).to_be_empty()
        assert stack.metric("hdanet_jobs_total") == 7


def test_an_upload_whose_answer_is_lost_makes_one_job(visit, stack):
    user, ids = visit(), []

    def lose_the_first_answer(route):
        # Chromium does not hand a file's bytes to an interceptor.
        headers = {"Idempotency-Key": route.request.headers["idempotency-key"]}
        answer = stack.client.post(route.request.url, files={"image": file()["buffer"]}, headers=headers)
        ids.append(answer.json()["id"])
        route.abort("connectionreset") if len(ids) == 1 else route.fulfill(status=202, json=answer.json())

    user.page.route("**/v1/upscale?*", lose_the_first_answer)
    user.enlarge(file())
    assert len(ids) == 2
    assert ids[0] == ids[1]


def test_a_proxys_own_refusal_is_put_in_words(user):
    user.page.route("**/v1/upscale?*", lambda route: route.fulfill(status=413, body="<h1>Too Large</h1>"))
    user.pick(file())
    expect(user.rows.first).to_contain_text("larger than the proxy")


@pytest.mark.parametrize("prefix", ["", "/upscaler"])
def test_it_works_behind_the_manuals_proxy(visit, stack, tmp_path, prefix):
    caddy, port = program("caddy"), free_port()
    gateway = stack.add_gateway(api_keys="key", root_path=prefix)
    site = example("caddyfile", prefix).replace("example.com", f"http://:{port}").replace(":8000", f":{gateway.port}")
    local = f"{{\nadmin off\ndefault_bind 127.0.0.1\nstorage file_system {tmp_path}\n}}\n"
    (tmp_path / "Caddyfile").write_text(local + site)
    home = f"XDG_CONFIG_HOME={tmp_path}"  # where it saves a copy of its configuration
    proxy = stack.run("caddy", ["env", home, caddy, "run", "--config", tmp_path / "Caddyfile"], port)
    proxy.wait_for(lambda: stack.client.get(f"{proxy.url}{prefix}/livez").is_success)
    user = visit(proxy.url + prefix)
    user.pick(file())
    give_key(user, "key")
    user.wait_for_result()
    assert user.download()[0] == "picture-x4.png"
    proxy.kill()
    gateway.kill()


def test_it_works_on_plain_http(visit, stack):
    user = visit(stack.url.replace("127.0.0.1", "office.lan"))
    assert not user.page.evaluate("isSecureContext")
    user.enlarge(file())
    assert user.download()[0] == "picture-x4.png"


def test_it_works_where_the_browser_forbids_storage(user):
    user.page.add_init_script("""for (const name of ["localStorage", "sessionStorage", "indexedDB"])
        Object.defineProperty(window, name, {get() { throw new DOMException("Forbidden", "SecurityError"); }});""")
    user.page.reload()
    user.page.get_by_label("×2").check()
    user.enlarge(file())
    assert user.download()[0] == "picture-x2.png"
