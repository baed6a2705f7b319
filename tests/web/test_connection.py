"""Outages, timeouts, restarts and API keys."""

from playwright.sync_api import expect
from tests.web.pages import KEY


def test_a_failed_request_is_explained_and_can_be_retried(coder):
    coder.code_text("Gout.")
    coder.press("a")
    failures = []
    coder.page.route(
        "**/v1/code", lambda route: failures.pop()(route) if failures else route.fallback()
    )
    for failure, message in (
        (lambda route: route.fulfill(status=502, body="<h1>Bad gateway"), "Something went wrong"),
        (lambda route: route.fulfill(status=429, json={"error": "At <b>8."}), "At <b>8."),
    ):
        failures.append(failure)
        coder.press("Control+Enter")
        expect(coder["#error:visible"]).to_contain_text(message)
    coder.wait_for_result(coder["#retry"].click)
    expect(coder["#error"]).to_be_hidden()
    assert coder.get_decisions() == {"M10.9": "accepted"}


def test_the_review_continues_during_an_outage_and_the_banner_ends_with_it(open_page):
    coder = open_page()
    coder.page.clock.install()
    coder.code_text("Gout. Asthma.")
    coder.page.route("**/v1/**", lambda route: route.abort())
    coder['[value="inpatient"]'].click()
    expect(coder["#error:visible"]).to_contain_text("cannot be reached")
    expect(coder['[value="outpatient"]']).to_be_checked()
    coder["#edit"].click()
    coder["#close-editor"].click()
    coder.press("Shift+A")
    assert coder.download_records()[0]["setting"] == "outpatient"
    expect(coder["#error"]).to_be_visible()
    coder.page.unroute("**/v1/**")
    coder.page.clock.fast_forward(3_000)
    expect(coder["#error"]).to_be_hidden()


def test_an_input_error_ends_with_the_next_input(coder):
    coder.press("Control+Enter")
    expect(coder["#error:visible"]).to_contain_text("The note is empty")
    coder["#whole"].fill("Gout.")
    expect(coder["#error"]).to_be_hidden()


def test_a_server_that_never_answers_times_out(open_page):
    coder = open_page()
    coder.page.clock.install()
    held_routes = []
    coder.page.route("**/v1/code", lambda route: held_routes.append(route))
    coder["#whole"].fill("Gout.")
    with coder.page.expect_request("**/v1/code"):
        coder.press("Control+Enter")
    coder.page.clock.fast_forward(30_000)
    expect(coder["#error:visible"]).to_contain_text("did not answer in time")
    expect(coder["#whole"]).to_have_value("Gout.")


def test_the_model_list_follows_a_restart(coder):
    def remove_first_model(route):
        route.fulfill(json={"models": route.fetch().json()["models"][1:]})

    coder.code_text("Gout.")
    coder.press("a")
    coder.page.route("**/v1/models", remove_first_model)
    coder.press("Control+Enter")
    expect(coder["#error:visible"]).to_contain_text("no longer has this model")
    expect(coder["#model option"]).to_have_count(2)
    coder.choose_model("second_en")
    assert coder.get_decisions() == {"M10.9": "accepted"}
    coder.page.unroute("**/v1/models")
    coder["#model"].focus()
    expect(coder["#model option"]).to_have_count(3)


def test_only_a_key_that_the_server_accepts_is_stored(open_page):
    coder = open_page(key=None)
    expect(coder["#key"]).to_be_focused()
    coder.press("Escape")
    expect(coder["#error:visible"]).to_contain_text("needs a valid API key")
    coder["#enter-key"].click()
    coder["#key"].fill(f" {KEY} ")
    coder.press("Enter")
    expect(coder["#model option"]).to_have_count(3)
    expect(coder["#error"]).to_be_hidden()

    coder["#open-key"].click()
    coder.press("Enter")
    expect(coder["#key:invalid"]).to_be_visible()
    coder["#key"].fill("not-the-right-key")
    coder.press("Enter")
    expect(coder["#key-error:visible"]).to_contain_text("did not accept")
    assert coder.page.evaluate("({...sessionStorage})") == {"icdserve.key": KEY}


def test_a_revoked_key_does_not_take_the_focus_from_the_search(coder):
    coder.code_text("Gout.")
    coder.page.evaluate("sessionStorage.setItem('icdserve.key', 'a-revoked-key')")
    coder.press("/", "k", "i", "d")
    expect(coder["#error:visible"]).to_contain_text("needs a valid API key")
    coder.page.keyboard.type("ney")
    expect(coder["#query"]).to_have_value("kidney")
    expect(coder["#key"]).to_have_value("")


def test_server_errors_are_in_chinese_on_the_chinese_page(open_page):
    coder = open_page(locale="zh-CN")
    coder["#whole"].fill("高血压")
    for status in (400, 404, 413, 429, 500, 503, 504):
        reply = {"status": status, "json": {"error": f"English detail {status}."}}
        coder.page.route("**/v1/code", lambda route, _, reply=reply: route.fulfill(**reply))
        coder.press("Control+Enter")
        expect(coder["#error-detail"]).to_have_text(reply["json"]["error"])
        assert not any(each.isascii() and each.isalpha() for each in coder["#error"].inner_text())
