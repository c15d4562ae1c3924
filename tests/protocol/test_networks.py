"""Proxies, certificates and .netrc, the same for every client. Each server and proxy here is on loopback."""

import shutil
import socket
import ssl
import subprocess

import pytest
from stand_ins.canned import Canned, call

from luckproof.endpoints.attempt import Fault
from luckproof.errors import UnfinishedError
from luckproof.protocol import network
from luckproof.protocol.network import proxy_notes
from luckproof.records.registration.fetching import UnavailableError, fetch
from luckproof.tasks.publishing.deposit import Zenodo

BODY = {"id": 1, "choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}


def provider_trouble(url):
    attempt = call("hosted_vllm/m", url)[0]
    if isinstance(attempt.result, Fault):
        assert attempt.usage == (0, 0)
        return attempt.result.message
    return None


def calendar_trouble(url):
    """Explorers use the same function."""
    try:
        fetch(url)
    except UnavailableError as error:
        return str(error)
    return None


def zenodo_trouble(url):
    try:
        Zenodo(url, "token").create()
    except UnfinishedError as error:
        return str(error)
    return None


@pytest.fixture(params=[provider_trouble, calendar_trouble, zenodo_trouble])
def trouble(request, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(network, "_THIS_MACHINE", ())  # The servers here stand in for distant ones.
    return request.param


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"
    names = "-out cert.pem -subj /CN=stand-in -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{command} {names}".split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


@pytest.fixture
def secure(certificate):
    server = Canned(body=BODY)
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with server:
        yield server


@pytest.fixture
def plain():
    with Canned(body=BODY) as server:
        yield server


@pytest.fixture
def closed_port():
    """Ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_an_untrusted_certificate_is_named_and_can_be_trusted(trouble, secure, certificate, monkeypatch):
    assert "not trusted (self" in trouble(secure.url) and "SSL_CERT_FILE" in trouble(secure.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.with_name("absent.pem")))
    assert "SSL_CERT_FILE does not name" in trouble(secure.url)
    assert secure.requests == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert trouble(secure.url) is None


def test_a_proxy_that_wants_a_login_is_named_without_the_password(trouble, plain, secure, monkeypatch):
    with Canned(407, "Who are you?") as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url.replace("//", "//me:wrong-word@"))
        for server in (plain, secure):
            said = trouble(server.url)
            assert "asks for a login" in said and "wrong-word" not in said
        assert [method for method, _ in proxy.requests][-1] == "CONNECT"
        assert all(headers["Proxy-Authorization"] for headers in proxy.headers)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert trouble(plain.url) is None


def test_a_proxy_that_bars_the_server_is_named(trouble, secure, monkeypatch):
    with Canned(403, "Not on the list") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        assert "the proxy opens no connection to it (HTTP 403)" in trouble(secure.url)


def test_a_proxy_without_a_scheme_is_used_and_pointed_out(trouble, plain, closed_port, monkeypatch):
    with Canned(body=BODY) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removeprefix("http://"))
        assert trouble(plain.url) is None
        assert (len(proxy.requests), plain.requests) == (1, [])
    assert proxy_notes() == ["HTTP_PROXY has no scheme, so http:// is assumed."]
    monkeypatch.setenv("HTTP_PROXY", closed_port)
    assert "refused (by way of the proxy in HTTP_PROXY, which has no scheme" in trouble(plain.url)


@pytest.mark.parametrize("form", ["socks5://{}", "http://{}x", "http://"])
def test_an_unusable_proxy_is_named_and_not_passed_by(trouble, plain, closed_port, monkeypatch, form):
    monkeypatch.setenv("HTTP_PROXY", form.format(closed_port))
    assert "HTTP_PROXY is not an HTTP proxy's address" in trouble(plain.url)
    assert plain.requests == []


def test_a_default_login_in_netrc_is_never_sent(trouble, plain, tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("default login me password private\n")
    (tmp_path / ".netrc").chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    monkeypatch.setenv("HTTP_PROXY", plain.url)
    assert trouble(plain.url) is None
    assert "Basic" not in str(plain.headers[0])


def test_only_a_setting_stops_the_retries(secure, closed_port):
    refused, untrusted = (
        call("hosted_vllm/m", url)[0].result for url in (f"http://{closed_port}", secure.url)
    )
    assert (refused.kind, untrusted.kind) == ("transient", "network")
    assert untrusted.problem.way_out


def test_a_slow_call_may_be_billed(provider):
    provider.delay = 5
    attempt = call("hosted_vllm/m", provider.url, timeout_s=0.2)[0]
    assert (attempt.result.kind, attempt.usage) == ("timeout", None)


def test_zenodo_cannot_drive_the_terminal_and_a_block_is_not_blamed_on_the_token():
    with Canned(body={"id": 1, "doi": "10.1/\x1b[2Jx"}) as server:
        assert Zenodo(server.url, "token").create().doi.isprintable()
        assert server.headers[0]["User-Agent"].startswith("luckproof/")
        server.status, server.body = 403, "<html>Restricted</html>"
        assert "blocks this machine" in zenodo_trouble(server.url)


def test_a_calendars_reply_may_be_as_long_as_its_limit_and_no_longer():
    with Canned(body="x" * 10_000) as server:
        assert len(fetch(server.url)) == 10_000
        server.body += "x"
        assert calendar_trouble(server.url) == "its reply is too large"


def test_a_server_on_this_machine_is_reached_without_the_proxy(plain, monkeypatch):
    with Canned(body=BODY) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert provider_trouble(plain.url) is None
        assert (proxy.requests, len(plain.requests)) == ([], 1)
