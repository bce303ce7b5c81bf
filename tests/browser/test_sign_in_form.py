from playwright.sync_api import expect


def test_a_visitor_is_asked_for_the_token_and_lands_on_the_link(app, visit):
    page = visit(app, "/?from=a%20colleague", signed_in=False)
    for typed in ("wrong", app.token):
        page.get_by_label("Token").fill(typed)
        with page.expect_response(lambda response: response.request.method == "POST") as answer:
            page.get_by_role("button", name="Sign in").click()
        if typed == "wrong":
            expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    assert answer.value.headers["location"] == "./?from=a%20colleague"
    expect(page.get_by_test_id("stHeading").first).to_be_visible()
    assert app.token not in page.url
