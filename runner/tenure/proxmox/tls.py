"""The way to the cluster, directly or through a proxy, up to the end of the TLS handshake."""

import ssl
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import cast
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPSConnection, ProxyConfig
from urllib3.exceptions import HTTPError
from urllib3.util import Url, parse_url

from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess
from tenure.model.textfile import read_text

_HANDSHAKE_SECONDS = 10
WRONG_FINGERPRINT = "Fingerprints did not match"
"""As urllib3 words it."""


class NotConnectedError(Exception):
    """No connection was made, so no byte of the request was sent."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__(reason(cause))
        self.cause = cause


class _Connection(HTTPSConnection):
    def connect(self) -> None:
        try:
            super().connect()
        except (OSError, HTTPError, HTTPException, UnicodeError) as error:
            # urllib3 and requests would give it a class that also covers a lost answer.
            raise NotConnectedError(error) from None
        # This stops urllib3's warning about `insecure` for our requests, and for no others.
        self.is_verified = True


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Connection


def pool_manager(access: ProxmoxAccess, ca_file: Path | None) -> urllib3.PoolManager:
    context = cluster_context(access, ca_file)
    options = {
        "maxsize": access.parallel,
        "ssl_context": context,
        "cert_reqs": context.verify_mode,
        "assert_fingerprint": access.fingerprint,
    }
    manager: urllib3.PoolManager
    if access.proxy:
        proxy, headers, proxy_context = _proxy(access.proxy.get_secret_value())
        manager = urllib3.ProxyManager(
            proxy.url, proxy_headers=headers, proxy_ssl_context=proxy_context
        )
    else:
        manager = urllib3.PoolManager()
    manager.connection_pool_kw.update(options)
    manager.pool_classes_by_scheme = {"https": _Pool}
    return manager


def cluster_context(access: ProxmoxAccess, ca_file: Path | None) -> ssl.SSLContext:
    """It leaves a fingerprint unchecked. Whoever connects must compare that."""
    return tls_context(ca_file, verify=not (access.insecure or access.fingerprint))


def tls_context(ca_file: Path | None = None, *, verify: bool = True) -> ssl.SSLContext:
    # Not ssl.create_default_context: from Python 3.13 its strict mode rejects a CA that has no
    # key-usage extension, and the CA of many clusters has none.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif ca_file is None:
        context.load_default_certs()
    else:
        certificates = read_text(ca_file).encode("ascii", "ignore").decode()
        try:
            context.load_verify_locations(cadata=certificates)
        except (ssl.SSLError, ValueError):
            raise InvalidError(
                "bad_ca_file",
                f"{ca_file} contains no PEM certificate.",
                "Copy /etc/pve/pve-root-ca.pem from a node.",
            ) from None
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def peer_certificate(access: ProxmoxAccess, *, verify: bool) -> bytes:
    """Shake hands with the first URL, send nothing, and return its certificate as DER."""
    target = parse_url(access.url[0])
    host, port = str(target.host), target.port or 443
    connection = _Connection(
        host.strip("[]"), port, timeout=_HANDSHAKE_SECONDS, ssl_context=tls_context(verify=verify)
    )
    if access.proxy:
        proxy, headers, proxy_context = _proxy(access.proxy.get_secret_value())
        connection.host, connection.port = str(proxy.host).strip("[]"), proxy.port or 0
        connection.proxy = proxy
        connection.proxy_config = ProxyConfig(proxy_context, False, None, None)
        connection.set_tunnel(host, port, headers, scheme=str(proxy.scheme))
    with closing(connection):
        connection.connect()
        return cast(ssl.SSLSocket, connection.sock).getpeercert(binary_form=True) or b""


def proxy_with_login(access: ProxmoxAccess) -> tuple[str | None, ssl.SSLContext | None]:
    """For `websockets`, which wants a port and, with a user, a password."""
    if not access.proxy:
        return None, None
    url = access.proxy.get_secret_value()
    (bare, _, context), login = _proxy(url), parse_url(url).auth
    return bare._replace(auth=f"{login}:" if login and ":" not in login else login).url, context


def _proxy(url: str) -> tuple[Url, dict[str, str], ssl.SSLContext | None]:
    """The proxy's URL without its login, the header that has the login, and its own TLS trust."""
    proxy = parse_url(url)
    secure = proxy.scheme == "https"
    login = None
    if proxy.auth:
        user, _, password = proxy.auth.partition(":")
        # make_headers encodes as Latin-1, so this passes the bytes on as they are.
        login = unquote(f"{user}:{password}", "latin-1")
    bare = Url(proxy.scheme, None, proxy.host, proxy.port or (443 if secure else 80))
    return bare, urllib3.make_headers(proxy_basic_auth=login), tls_context() if secure else None


def reason(error: BaseException) -> str:
    """The innermost cause, which is the one in plain words."""
    while not isinstance(error, ssl.SSLError) and (inner := error.__cause__ or error.__context__):
        error = inner
    if isinstance(error, TimeoutError):
        return "timed out"
    return " ".join(str(getattr(error, "strerror", None) or error).split())
