"""The page in English and Chinese."""

from playwright.sync_api import expect

from icdserve.rules import exclusion_reasons as reasons


def test_a_chinese_browser_gets_the_page_and_the_model_in_chinese(open_page):
    coder = open_page(locale="zh-CN")
    expect(coder["#model"]).to_have_value("small_zh")
    coder.wait_for_result(coder["#examples >> text=出院小结"].click)
    expect(coder["#text h3"]).to_have_text(["入院情况", "入院诊断", "出院情况", "出院诊断"])
    coder.select_code("K76.000")
    assert set(coder.get_highlights()) == {"脂肪肝"}
    coder.add_code("甲状腺", "E04.101")
    expect(coder["#tally"]).to_contain_text("已采纳 1")

    coder["#language"].click()
    expect(coder["#tally"]).to_contain_text("1 accepted")
    assert coder.page.evaluate("localStorage.getItem('icdserve.language')") == "en"


def test_both_languages_have_every_message(coder):
    english, chinese, used = coder.page.evaluate(
        """async () => {
            const {MESSAGES} = await import("./static/messages.js");
            const used = [...document.querySelectorAll("*")].flatMap(
                ({dataset}) => [dataset.t, dataset.tLabel, dataset.tPlaceholder]);
            return [Object.keys(MESSAGES.en), Object.keys(MESSAGES.zh), used.filter(Boolean)];
        }"""
    )
    assert english == chinese
    assert set(used) < set(english)
    phrases = [phrase for name, phrase in vars(reasons).items() if name.isupper()]
    translated = coder.page.evaluate(
        """async phrases =>
            phrases.map((await import("./static/messages.js")).MESSAGES.zh.reason)""",
        phrases,
    )
    assert phrases
    assert not any(map(str.isascii, translated))


def test_a_note_in_another_language_switches_to_its_model(coder):
    coder.code_text("患者有高血压。")
    expect(coder["#model"]).to_have_value("small_zh")
    expect(coder.get_row("I10.x00")).to_be_visible()


def test_a_note_in_a_language_without_a_model_is_refused_with_that_cause(coder):
    coder["#whole"].fill("Пациент жалуется на сильную боль в груди и одышку.")
    coder.press("Control+Enter")
    expect(coder["#error:visible"]).to_contain_text("No model of this server reads")
