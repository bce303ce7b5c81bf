"""Reading a language model's batch in the browser."""

from playwright.sync_api import expect

from tests.browser.screen import SAMPLES, address, choose, enter, settle, write_note
from tests.server.running import eventually
from tests.tokens.batches import TOKENS


def test_from_the_finding_to_its_token(app, visit):
    (entry,) = app.upload(SAMPLES / "silent_retokenized.pkl")
    page = visit(app, f"/?entry={entry}")
    settle(page)
    sidebar = page.get_by_test_id("stSidebar")
    expect(sidebar.get_by_role("link", name="Responses")).to_be_visible()
    expect(sidebar.get_by_role("link", name="Timesteps")).to_have_count(0)
    page.get_by_role("button", name="Show: Response 17").click()
    expect(page.locator(".bv-response .picked")).to_have_text(" great")
    settle(page)
    eventually(lambda: (address(page)["response"], address(page)["at_token"]) == ("17", "3"))
    choose(page, "Colour by", "gap")
    expect(page.locator(".bv-response .picked")).to_contain_class("amber4")
    enter(page, "Search the text", "tool_response")
    expect(page.locator("button.row")).to_have_count(3)
    assert page.errors == []


def test_dropping_a_tokenizer_turns_ids_into_text(app, visit):
    (entry,) = app.upload(TOKENS / "trl_tools_generation.pt.gz")
    page = visit(app, f"/timesteps?entry={entry}")
    expect(page.locator(".bv-rows")).to_be_visible()
    settle(page)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="choose it").click()
    chooser.value.set_files(TOKENS / "tokenizer.json")
    expect(page.locator(".bv-prompt")).to_contain_text("Be brief.")
    expect(page.get_by_text("a tokenizer of this workspace")).to_be_visible()
    refused = app.http.post("/api/upload", params={"name": "tokenizer.json"}, content=b"{}")
    assert (refused.status_code, refused.json()["error"][:23]) == (400, "It is no tokenizer.json")


def test_a_row_on_compare_leads_to_its_own_batch(app, visit):
    (before,) = app.upload(TOKENS / "trl_tools_generation.pt.gz")
    (after,) = app.upload(SAMPLES / "silent_retokenized.pkl")
    page = visit(app, f"/compare?entry={after}&other={before}")
    expect(page.locator(".bv-rows")).to_have_count(2)
    settle(page)
    page.locator("button.row").nth(2).click()
    expect(page.locator(".st-key-panel-response")).to_be_visible()
    eventually(lambda: (address(page)["entry"], address(page)["response"]) == (before, "2"))


def test_a_note_on_a_response_leads_a_colleague_to_it(app, visit):
    (entry,) = app.upload(SAMPLES / "silent_retokenized.pkl", name="noted.pkl")
    ana = visit(app, f"/share?entry={entry}&response=5")
    write_note(ana, "Ana", "A tool's reply is trained on")
    ben = visit(app, f"/share?entry={entry}")
    ben.locator(".bv-thread").get_by_role("button", name="response 5").click()
    eventually(lambda: address(ben).get("response") == "5")
