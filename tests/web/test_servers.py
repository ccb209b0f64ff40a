"""Servers that are busy, are away or lie behind a proxy."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.manual import example
from tests.programs import program
from tests.stack import Stack, free_port
from tests.web.visitor import file, noise


def test_a_full_queue_an_absent_worker_and_a_restart_are_waited_out(visit, tmp_path):
    with Stack(tmp_path, max_queued=2).start(workers=0) as stack:
        user = visit(stack.url)
        expect(user.banner).to_contain_text("not ready to enlarge")
        user.pick(*(file(f"{index}.png", noise(seed=index)) for index in range(8)))
        expect(user.rows.filter(has_text="The server is busy")).to_have_count(2)
        user.button("Cancel 7.png").click()
        expect(user.rows.last).to_contain_text("Canceled")

        user.page.evaluate("""() => new MutationObserver(() => window.silent ||= !trouble.textContent)
            .observe(trouble, {childList: true})""")
        stack.gateways[0].kill()
        expect(user.rows.first).to_contain_text("cannot be reached")
        expect(user.banner).to_contain_text("cannot be reached")
        assert user.page.evaluate("window.silent") is False
        stack.gateways[0].start().wait_for(lambda: stack.client.get("/livez"))
        user.reload()
        expect(user.banner).to_contain_text("not ready to enlarge")
        stack.add_worker()
        user.expect_done(7, of=8)
        expect(user.banner).to_be_empty()
        assert stack.metric("hdanet_jobs_total") == 7

        stack.redis.kill()
        user.page.reload()
        expect(user.banner).to_contain_text("out of order")
        expect(user.page.locator("#notice")).to_contain_text("out of order")
        assert "Redis" not in user.page.content()


def pass_time(user, condition):
    """Moves the page's clock on, ten seconds at a time."""
    user.until(lambda: user.page.clock.fast_forward(10_000) or user.page.wait_for_timeout(100) or condition())


def test_a_hung_gateway_is_reported_and_a_long_outage_is_outlasted(visit, stack):
    gateway = stack.add_gateway()
    user = visit(gateway.url, clock=True)
    user.enlarge(file("done.png"))
    notice = user.page.locator("#notice")

    gateway.popen.send_signal(signal.SIGSTOP)
    user.pick(file("new.png"))
    user.rows.first.locator(".open").click()
    user.button("Download").click()
    pass_time(
        user, lambda: all("does not answer" in part.inner_text() for part in (user.banner, user.rows.last, notice))
    )

    gateway.kill()
    tries = len(user.requests)
    pass_time(user, lambda: sum(request.url.endswith("/livez") for request in user.requests[tries:]) > 20)
    user.page.clock.fast_forward("03:00:00")
    for part in (user.banner, user.rows.last, notice):
        expect(part).to_contain_text("Trying again" if part != user.banner else "cannot be reached")

    with user.page.expect_download() as download:
        gateway.start().wait_for(lambda: stack.client.get(gateway.url + "/livez"))
        user.page.clock.fast_forward(10_000)
    assert download.value.suggested_filename == "done-x4.png"
    user.expect_done(2, of=2)
    user.wait_for_result()
    expect(user.page.get_by_text(re.compile("cannot be reached|does not answer")).filter(visible=True)).to_have_count(0)
    gateway.kill()


def test_an_upload_that_breaks_while_the_server_answers_is_given_up(visit):
    user = visit(clock=True)
    user.page.route("**/v1/upscale?*", lambda route: route.abort("connectionreset"))
    user.pick(file())
    pass_time(user, user.button("Retry picture.png").is_visible)
    expect(user.rows.first).to_contain_text("broke each time")


@pytest.mark.parametrize("then", ["wait", "clear", "reload and clear"])
def test_an_upload_whose_answer_is_lost_makes_one_job_which_the_page_finds(user, stack, then):
    jobs, unanswered = [], []

    def hold_back_the_first_answer(route):
        # Chromium does not hand a file's bytes to an interceptor.
        headers = {"Idempotency-Key": route.request.headers["idempotency-key"]}
        jobs.append(stack.client.post(route.request.url, files={"image": file()["buffer"]}, headers=headers).json())
        route.fulfill(status=202, json=jobs[-1]) if unanswered else unanswered.append(route)

    user.page.route("**/v1/upscale?*", hold_back_the_first_answer)
    user.page.on("dialog", lambda question: question.accept())
    user.pick(file())
    user.until(lambda: unanswered)
    with user.cut_off():
        user.page.reload() if "reload" in then else unanswered[0].abort("connectionreset")
        if "clear" in then:
            user.button("Clear").click()
            expect(user.rows.first).to_contain_text("Not removed yet")
    expect(user.rows).to_have_count(0) if "clear" in then else user.wait_for_result()
    assert [job["id"] for job in jobs] == 2 * [jobs[0]["id"]]
    assert stack.client.get(jobs[0]["urls"]["get"]).status_code == (404 if "clear" in then else 200)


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
    user.give_key("key")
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
    with user.cut_off():
        user.pick(file())
        expect(user.rows.first).to_contain_text("cannot be reached")
        assert user.is_warned_on_leaving()
    user.wait_for_result()
    assert not user.is_warned_on_leaving()
    assert user.download()[0] == "picture-x2.png"
