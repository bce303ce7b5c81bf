import pickle

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import batchviz

HTML = {"accept": "text/html"}
PATHS = [
    "/",
    "/slices",
    "/_stcore/health",
    "/_stcore/host-config",
    "/static/x.js",
    "/media/x",
    "/api/upload?name=x",
    "/api/plotly.min.js",
    "/api/figures.js",
    "/api/changes",
    "/api/downloads/report?seq_lens=2",
    "/api/entries/x/original",
]


@pytest.fixture
def stranger(app):
    with httpx.Client(base_url=app.url, trust_env=False) as client:
        yield client


def handshake(app, **options):
    url = app.url.replace("http", "ws") + "/_stcore/stream"
    try:
        with connect(url, subprotocols=["streamlit"], proxy=None, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_every_route_needs_the_token(stranger):
    for headers in ({}, {"authorization": "Bearer wrong"}, HTML):
        for method in ("GET", "POST"):
            statuses = {stranger.request(method, p, headers=headers).status_code for p in PATHS}
            assert statuses == {401}
    assert stranger.get("/?token=wröng").status_code == 401


def test_a_pickled_recorder_can_upload_and_do_nothing_else(app, stranger):
    pickled = pickle.dumps(batchviz.Recorder(app.link))
    assert app.token.encode() not in pickled
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    copy.record({"rewards": [1.0]})
    assert copy.flush()
    assert copy.delivered == 1
    headers = {"authorization": "Bearer " + copy.target.partition("token=")[2]}
    assert {stranger.get(path, headers=headers).status_code for path in PATHS} == {401}


def test_the_websocket_needs_the_token_and_our_origin(app):
    bearer = {"authorization": f"Bearer {app.token}"}
    assert handshake(app) == 403
    assert handshake(app, additional_headers=bearer, origin="http://other.test") == 403
    assert handshake(app, additional_headers=bearer, origin=app.url) == 101
    proxied = bearer | {"x-forwarded-host": "hub.test"}
    assert handshake(app, additional_headers=proxied, origin="https://hub.test") == 101
    assert handshake(app, additional_headers=proxied, origin="https://other.test") == 403


def test_the_link_becomes_a_cookie_and_leaves_the_address(app, stranger):
    response = stranger.get(f"/slices?batch=a%20b&token={app.token}&size=3")
    assert (response.status_code, response.headers["location"]) == (
        303,
        "./slices?batch=a%20b&size=3",
    )
    assert "HttpOnly" in response.headers["set-cookie"]
    assert app.token not in response.headers["set-cookie"]
    assert stranger.get("/_stcore/health").status_code == 200


def test_the_form_lands_on_the_address_that_was_asked_for(app, stranger):
    asked = "/timesteps?batch=1&step=96"
    assert "<form" in stranger.get(asked, headers=HTML).text
    wrong = stranger.post(asked, data={"token": "wrong"}, headers=HTML)
    assert (wrong.status_code, "not this server's token" in wrong.text) == (401, True)
    for typed in (app.token, app.link):
        right = stranger.post(asked, data={"token": typed}, headers=HTML)
        assert (right.status_code, right.headers["location"]) == (303, f".{asked}")


def test_signing_in_never_leads_to_another_host(app, stranger):
    for path in ("//other.test/", "/%5Cother.test/"):
        location = stranger.get(f"{app.url}{path}?token={app.token}").headers["location"]
        assert location == "./"


@pytest.mark.parametrize("origin", ["http://other.test", "null", "http://127.0.0.1:1"])
def test_a_foreign_origin_is_refused_even_with_the_token(app, origin):
    response = app.http.post("/api/upload?name=x", content=b"x", headers={"origin": origin})
    assert response.status_code == 403
