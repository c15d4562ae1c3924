"""The way out of this machine, for providers, calendars, explorers and Zenodo alike.

Every request goes through aiohttp, in a session from `open_session` and by the route from `route_to`.
`cause_of` says why a connection failed. `.netrc` is never read.
"""

import os
import socket
import ssl
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi

if TYPE_CHECKING:
    import aiohttp

USER_AGENT = f"luckproof/{version('luckproof')}"
PROXY_LOGIN = (
    "the proxy asks for a login (HTTP 407). Put it in HTTPS_PROXY or HTTP_PROXY, as "
    "http://user:password@host:port. A .netrc file is not read"
)
_PROBE_EVERY_S = 30
_THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
"""This machine's own names. They skip the proxy, which would see the key and take the name for its own."""


class NetworkSettingError(OSError):
    """A variable that sets the proxy or the certificates cannot be used."""


class Cause(NamedTuple):
    text: str
    """The cause in words, without the address, since that may be private or have a password in it."""
    lasting: bool
    """Whether trying again is useless until the user changes something."""


def open_session(timeout: "aiohttp.ClientTimeout") -> "aiohttp.ClientSession":
    import aiohttp  # Most commands send nothing, and it is slow to import.

    connector = aiohttp.TCPConnector(limit=0, socket_factory=_socket_kept_alive)
    return aiohttp.ClientSession(timeout=timeout, connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def route_to(url: str) -> dict[str, Any]:
    """The proxy and the certificates, as arguments for a session's request.

    No redirect is followed: it could take a key elsewhere, lead past an allow-list, or make two sources one.
    """
    proxy = _proxy_for(url)
    route: dict[str, Any] = {"proxy": proxy, "allow_redirects": False}
    # Certificates take a while to load, so only where the server or its proxy speaks TLS.
    if any(address.startswith("https") for address in (url, proxy or "")):
        route["ssl"] = _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return route


async def read_at_most(response: "aiohttp.ClientResponse", most_bytes: int) -> bytes:
    """The body. One that is too large is cut off, a little past `most_bytes`."""
    body = bytearray()
    while len(body) <= most_bytes and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


def cause_of(error: BaseException, url: str) -> Cause:
    """Why no connection was made."""
    import aiohttp

    errors = list(_chain(error))
    for one in errors:
        if isinstance(one, NetworkSettingError):
            return Cause(str(one), True)
        # aiohttp wraps it in an error of the same class, without the reason.
        if isinstance(one, ssl.SSLCertVerificationError) and hasattr(one, "verify_message"):
            reason = one.verify_message.partition(",")[0]  # The rest can name the host.
            way_out = "If your network has its own authority, name its certificate file in SSL_CERT_FILE"
            return Cause(f"its certificate is not trusted ({reason}). {way_out}", True)
        if isinstance(one, aiohttp.ClientHttpProxyError):
            if one.status == 407:
                return Cause(PROXY_LOGIN, True)
            return Cause(f"the proxy opens no connection to it (HTTP {one.status})", one.status == 403)
    return Cause(_plain_cause(errors) + _through_proxy(url), False)


def proxy_notes() -> list[str]:
    addresses = ((scheme, getproxies().get(scheme)) for scheme in ("https", "http"))
    return [
        f"{scheme.upper()}_PROXY has no scheme, so http:// is assumed."
        for scheme, address in addresses
        if address and "://" not in address
    ]


def _proxy_for(url: str) -> str | None:
    if not (setting := _proxy_setting(url)):
        return None
    variable, address = setting
    proxy = address if "://" in address else f"http://{address}"  # As curl does.
    try:
        parts = urlsplit(proxy)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise NetworkSettingError(f"{variable} is not an HTTP proxy's address. Write it as http://host:port")
    return proxy


def _proxy_setting(url: str) -> tuple[str, str] | None:
    parts, proxies = urlsplit(url), getproxies()
    # ALL_PROXY often names a SOCKS proxy that is meant for other programs.
    names = [parts.scheme, "all"] if proxies.get("all", "").startswith("http") else [parts.scheme]
    name = next((name for name in names if name in proxies), None)
    if name is None or parts.hostname in _THIS_MACHINE or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return f"{name.upper()}_PROXY", proxies[name].strip()


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    # The system's authorities, and certifi's list for a Python that finds none of those.
    context = ssl.create_default_context(cafile=certifi.where())
    context.load_default_certs()
    if file or folder:
        try:
            context.load_verify_locations(file or None, folder or None)
        except OSError:
            raise NetworkSettingError("SSL_CERT_FILE does not name a readable file of certificates") from None
    return context


def _socket_kept_alive(address: tuple[Any, ...]) -> socket.socket:
    """A socket that is probed while a model thinks, since routers drop a connection that stays silent."""
    family, kind, protocol, *_ = address
    opened = socket.socket(family, kind, protocol)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "darwin":
        idle = socket.TCP_KEEPALIVE
    else:
        idle = socket.TCP_KEEPIDLE
    for option in (idle, socket.TCP_KEEPINTVL):
        opened.setsockopt(socket.IPPROTO_TCP, option, _PROBE_EVERY_S)
    return opened


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _plain_cause(errors: list[BaseException]) -> str:
    causes = {
        socket.gaierror: "the name is not found",
        ConnectionRefusedError: "the connection is refused",
        TimeoutError: "no answer in time",
        ssl.SSLError: "the TLS handshake failed",
    }
    found = (text for kind, text in causes.items() if any(isinstance(error, kind) for error in errors))
    return next(found, type(errors[-1]).__name__)


def _through_proxy(url: str) -> str:
    try:
        setting = _proxy_setting(url)
    except ValueError:
        return ""
    if not setting:
        return ""
    assumed = "" if "://" in setting[1] else ", which has no scheme, so http:// was assumed"
    return f" (by way of the proxy in {setting[0]}{assumed})"
