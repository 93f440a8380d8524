"""Signing in, retries, redirects, and the secrets that requests carry."""

import time
from base64 import b64encode
from email.utils import formatdate
from itertools import count
from types import SimpleNamespace

import pytest
from api_server import Reply, api_server
from relay import relay_to

from easyfabric.sources.connections import credentials

ONE = {"items": [{"sku": "A", "qty": 1}]}
LINK = {"Type": "link", "Path": "$.next"}
SECRET = "ZQX/s3cr+et&value"
BEARER = {"Type": "bearer", "Token": "${SHOP_SECRET}"}


@pytest.fixture(autouse=True)
def secret_in_the_environment(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", SECRET + "\n")


def basic(text):
    return "Basic " + b64encode(text.encode()).decode()


def two_pages(request):
    return {"items": [{"sku": "B", "qty": 2}]} if request.query.get("at") else ONE | {"next": "stock?at=1"}


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        (BEARER, "Authorization", f"Bearer {SECRET}"),
        ({"Type": "bearer", "Token": "shop-secret"}, "Authorization", f"Bearer {SECRET}"),
        ({"Type": "bearer", "Token": "SHOP_SECRET"}, "Authorization", f"Bearer {SECRET}"),
        ({"Type": "basic", "User": "zoë", "Password": "path"}, "Authorization", basic("zoë:path")),
        ({"Type": "header", "Name": "X-Key", "Value": "Key ${SHOP_SECRET}"}, "X-Key", f"Key {SECRET}"),
        (None, "Authorization", None),
    ],
)
def test_a_request_has_our_credentials_and_never_those_of_netrc(shop, monkeypatch, auth, header, value):
    monkeypatch.setenv("NETRC", str(shop.project.write("netrc", "machine 127.0.0.1 login other password other")))
    table = {"Query": {"b": "x & y"}, "Headers": {"X-Own": "2"}}
    shop.define(lambda _: ONE, table=table, Auth=auth, Query={"a": "1", "b": "2"}, Headers={"X-Shared": "1"})
    shop.load()
    (request,) = shop.server.requests
    assert [request.headers[name] for name in (header, "X-Shared", "X-Own")] == [value, "1", "2"]
    assert (request.path, request.query) == ("/v2/stock", {"a": "1", "b": "x & y"})


def test_a_name_is_looked_up_in_the_vault_and_never_quoted(shop, monkeypatch):
    vault = SimpleNamespace(getSecret=lambda url, name: {"token": SECRET}[name])
    monkeypatch.setattr(credentials, "notebookutils", lambda: SimpleNamespace(credentials=vault))
    shop.project.write("metadata/config.yaml", {"KeyVault": shop.server.url})
    shop.define(lambda _: ONE, Auth={"Type": "bearer", "Token": "token"})
    shop.load()
    assert shop.server.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
    shop.define(Auth={"Type": "bearer", "Token": "ZQXliteral"})
    assert "the secret that Token names" in (message := shop.refusal()) and "ZQX" not in message


@pytest.mark.parametrize("takes_form", [True, False])
def test_a_token_is_renewed_when_the_server_has_dropped_it(shop, takes_form):
    numbers, valid = count(), []

    def answer(request):
        if request.path == "/v2/token":
            by_header = request.headers["Authorization"] == basic("us:ZQX%2Fs3cr%2Bet%26value")
            if not (request.form.get("client_secret") == SECRET if takes_form else by_header):
                return Reply({"error": "invalid_client"}, 401)
            assert (request.form["grant_type"], request.form["scope"]) == ("client_credentials", "a b")
            valid.append(f"token{next(numbers)}")
            return {"access_token": valid[-1], "token_type": "bearer", "expires_in": "3600", "scope": "a"}
        is_valid = valid and request.headers["Authorization"] == f"Bearer {valid.pop()}"
        return two_pages(request) if is_valid else Reply(status=401)

    client = {"ClientId": "us", "ClientSecret": "${SHOP_SECRET}", "Scope": "a b"}
    shop.define(answer, Paging=LINK, Auth={"Type": "oauth", "TokenUrl": shop.server.url + "token"} | client)
    # A first load reads its two pages twice.
    assert shop.load() == ["A", "B"] and next(numbers) == 4


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"message": f"{SECRET} is wrong"}, 401),
        Reply({"message": f"{SECRET[:9]}... is wrong"}),
        Reply("ZQX%2Fs3cr%2Bet%26value, ZQX\\/s3cr+et&amp;value", 403),
        Reply({"items": [], "error": "no", "self": "/v2/stock?signature=ZQXSIGNED"}),
        Reply({"items": [SECRET]}),
        Reply("the signature ZQXSIGNED has expired", 410),
    ],
)
def test_an_echoed_secret_is_masked(shop, reply):
    first = ONE | {"next": "stock?signature=ZQXSIGNED"}
    shop.define(lambda request: reply if request.query else first, Paging=LINK, Auth=BEARER)
    assert "***" in (message := shop.refusal()) and "ZQX" not in message and "s3cr" not in message


@pytest.mark.parametrize("way", ["link", "redirect"])
def test_credentials_go_to_no_other_server(shop, way):
    with api_server() as other:
        own = shop.server.url
        for url in (other.url, own.replace("http:", "https:"), own.replace("127.0.0.1", "localhost"), other.url[5:]):
            reply = ONE | {"next": url} if way == "link" else Reply(status=302, headers={"Location": url})
            shop.define(lambda _, reply=reply: reply, Paging=LINK, Auth=BEARER)
            assert "another host, port or scheme" in shop.refusal()
            assert len(shop.server.requests) == 1
        assert not other.requests


@pytest.fixture
def relay(shop):
    with relay_to(shop.server.server_port) as relay:
        shop.define(two_pages, Paging=LINK, Auth=BEARER, BaseUrl=f"http://127.0.0.1:{relay.port}/v2")
        yield relay


def test_retry_after_is_followed_in_seconds_and_as_a_date(shop, relay, monkeypatch):
    waits = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=waits.append))
    relay.fail("at=1", 502, times=1, retry_after="7")
    relay.fail("at=1", 429, times=4, retry_after="7")
    relay.fail("at=1", 503, times=1, retry_after=formatdate(time.time() + 600, usegmt=True))
    assert shop.load() == ["A", "B"]
    assert waits[:5] == [7] * 5 and 500 < waits[5] <= 600


def test_a_broken_connection_is_tried_again_and_then_refused(shop, relay):
    relay.cut = "at=1"
    assert "page 2: no whole answer came" in shop.refusal()
    assert relay.requests.count("GET /v2/stock?at=1") == 4
    relay.cut, relay.cut_answer = None, "at=1"
    assert "page 2: " in shop.refusal()


def test_a_redirect_on_the_same_server_is_followed_unless_it_repeats_a_page(shop, relay):
    relay.fail("stock$", 307, times=1, location="/v2/moved")
    assert shop.load() == ["A", "B"]
    relay.fail("at=1", 302, location="/v2/stock")
    assert "sent a page again" in shop.refusal()
