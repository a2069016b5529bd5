"""Which web pages and host names may use the server."""

import pytest
from support.running import read_until, refusal, start
from support.serving import KEY, Scripted, error_of, serve, serve_here

from streamers.protocols import ChatInfo

ASK = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
PAGE = {"Origin": "https://page.example"}
PREFLIGHT = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,x-stainless-os",
    "Access-Control-Request-Private-Network": "true",
}


@pytest.fixture(scope="module")
def client():
    allowed = {"origins": ["https://page.example", "moz-extension://*"], "hosts": ["*.lan"]}
    with serve_here([Scripted(ChatInfo("toy", 100, 100))], **allowed) as started:
        yield started


def reply_to(client, headers, method="POST"):
    with client.send(ASK, headers=headers, method=method) as connection:
        reply = connection.getresponse()
        return reply.status, reply.headers


@pytest.mark.parametrize(
    ("headers", "flag"),
    [
        ({"Host": "page.example:80"}, "--allow-host page.example"),
        (PAGE, "--allow-origin https://page.example"),
        (PAGE | PREFLIGHT, "--allow-origin https://page.example"),
        ({"Origin": "null"}, "--allow-origin null"),
    ],
)
def test_by_default_a_page_is_refused_and_told_the_flag(headers, flag):
    method = "OPTIONS" if PREFLIGHT.keys() <= headers.keys() else "POST"
    with serve_here() as closed:
        status, _, message = error_of(closed.ask(ASK, headers=KEY | headers, method=method))
    assert (status, message.endswith(flag)) == (403, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (PAGE, 200),
        ({"Origin": "moz-extension://7f3a"}, 200),
        ({"Host": "Desk.LAN:8080"}, 200),
        ({"Origin": "https://page.example.org"}, 403),
        ({"Origin": "https://page-example"}, 403),
        ({"Origin": "http://page.example"}, 403),
        ({"Host": "desk.lan.example"}, 403),
        ({"Host": "page.example"}, 403),
    ],
    ids=str,
)
def test_only_what_was_allowed_gets_in(client, headers, status):
    found, sent = reply_to(client, KEY | headers)
    may_read = headers.get("Origin") if status == 200 else None
    assert (found, sent["Access-Control-Allow-Origin"]) == (status, may_read)


def test_a_preflight_needs_no_key_but_the_request_does(client):
    status, sent = reply_to(client, PAGE | PREFLIGHT, "OPTIONS")
    assert (status, sent["Access-Control-Allow-Origin"]) == (200, PAGE["Origin"])
    assert sent["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    assert sent["Access-Control-Allow-Private-Network"] == "true"
    status, sent = reply_to(client, PAGE)
    assert (status, sent["Access-Control-Allow-Origin"]) == (401, PAGE["Origin"])


def test_the_flags_repeat_and_take_what_people_paste(toy):
    origins = ("--allow-origin", "HTTPS://Page.example:443/", "--allow-origin", "file://")
    with serve("-m", toy, *origins, "--allow-host", "desk.lan:80") as client:
        for headers in (PAGE, {"Origin": "file://"}, {"Host": "desk.lan"}):
            assert reply_to(client, KEY | headers)[0] == 200


def test_allowing_every_page_without_a_key_is_warned_of(toy):
    with start("serve", "-m", toy, "--port", 0, "--allow-origin", "*") as server:
        assert "any web page" in read_until(server.stderr, "/v1\n")


@pytest.mark.parametrize(
    "flags",
    [
        ("--allow-origin", "localhost:3000"),
        ("--allow-origin", "http://a.example,http://b.example"),
        ("--allow-host", "http://desk.lan"),
    ],
)
def test_a_value_that_could_never_match_is_refused(flags):
    assert repr(flags[1]) in refusal("serve", *flags, status=2)
