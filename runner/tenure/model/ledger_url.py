"""The URL of a PostgreSQL ledger, in the forms that libpq and SQLAlchemy know.

No URL library reads it whole: it may have several hosts, and a folder as a host.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from tenure.errors import InvalidError

SECRET_FILE_OPTIONS = ("sslkey", "passfile")
_FILE_OPTIONS = ("sslrootcert", "sslcrl", "sslcert", *SECRET_FILE_OPTIONS)

# An unescaped @ in the password would put the rest of it into the host name, so no host has one.
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?"
    r"(?P<servers>[^/?@]*)(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?"
)
_SERVER = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]*))?")


class Server(NamedTuple):
    host: str
    """A name, an address, the folder of a socket, or empty for libpq's default."""
    port: str

    @property
    def is_socket(self) -> bool:
        return self.host.startswith("/")

    def __str__(self) -> str:
        is_ipv6 = ":" in self.host and not self.is_socket
        host = f"[{quote(self.host, safe=':')}]" if is_ipv6 else quote(self.host, safe="")
        return f"{host}:{self.port}" if self.port else host


@dataclass(frozen=True)
class LedgerUrl:
    servers: tuple[Server, ...]
    options: Mapping[str, str] = field(repr=False)
    """Every other keyword of libpq's, with `user`, `password` and `dbname`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if (url := _URL.fullmatch(text.strip())) is None:
            raise _malformed()
        parts = {"user": url["user"], "password": url["password"], "dbname": url["database"]}
        query = parse_qsl(url["query"] or "")
        options = {key: unquote(value) for key, value in parts.items() if value}
        options |= {key: value for key, value in query if key not in ("host", "port")}
        servers = [_server(server) for server in url["servers"].split(",")]
        hosts, ports = (
            [item for key, value in query if key == wanted for item in value.split(",")]
            for wanted in ("host", "port")
        )
        if hosts:
            named = [_server(h) if h.count(":") == 1 else Server(h, "") for h in hosts]
            servers = [Server(host, port or servers[0].port) for host, port in named]
        if len(ports) not in (0, 1, len(servers)):
            raise _malformed()
        if ports:
            servers = [Server(s.host, ports[n % len(ports)]) for n, s in enumerate(servers)]
        return cls(tuple(servers), options)

    @property
    def label(self) -> str:
        """Where it is, without any password."""
        user, database = (quote(self.options.get(key, ""), safe="") for key in ("user", "dbname"))
        servers = ",".join(map(str, self.servers))
        return f"postgresql://{user and user + '@'}{servers}{database and '/' + database}"

    @property
    def text(self) -> str:
        """All of it, with any password."""
        rest = {key: value for key, value in self.options.items() if key not in ("user", "dbname")}
        return f"{self.label}?{urlencode(rest, quote_via=quote)}"

    @property
    def files(self) -> dict[str, str]:
        """The options that name a file."""
        named = {key: self.options[key] for key in _FILE_OPTIONS if key in self.options}
        return {
            key: name for key, name in named.items() if (key, name) != ("sslrootcert", "system")
        }

    def with_options(self, options: Mapping[str, str]) -> Self:
        return replace(self, options={**self.options, **options})

    def keywords(self) -> dict[str, str]:
        """As libpq takes them."""
        hosts, ports = (",".join(column) for column in zip(*self.servers, strict=True))
        places = {"host": hosts, "port": ports}
        return {**self.options, **{key: value for key, value in places.items() if value.strip(",")}}


def _server(text: str) -> Server:
    if (server := _SERVER.fullmatch(text)) is None:
        raise _malformed()
    return Server(unquote(server["ipv6"] or server["name"]), server["port"] or "")


def _malformed() -> InvalidError:
    return InvalidError(
        "bad_ledger",
        "The ledger's URL does not have the form postgresql://user@host/database.",
        "Correct it, and keep the password in ledger_password_file.",
    )
