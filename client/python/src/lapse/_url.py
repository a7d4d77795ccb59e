"""lapse[s]://[[default]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/DATABASE][?NAME=VALUE&...]

An error quotes no part of the URL, since a mistyped password could be in any of them.
"""

import ipaddress
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from lapse._options import Options
from lapse.errors import UrlError

DEFAULT_PORT = 7379
DEFAULT_URL = f"lapse://127.0.0.1:{DEFAULT_PORT}"

_TLS_PARAMETERS = ("tls_ca", "tls_cert", "tls_key")
_PARAMETERS = (*_TLS_PARAMETERS, "read", "timeout")
_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(.*))?", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Url:
    addresses: tuple[Address, ...]
    password: bytes = field(repr=False)
    # By parameter. None means no TLS.
    tls_files: dict[str, str] | None
    options: Options


def parse_url(url: str) -> Url:
    if not isinstance(url, str):
        raise TypeError(f"the URL must be a str, not {type(url).__name__}")
    try:
        return _parse(url.removeprefix("\ufeff").strip())
    except ValueError as error:
        reason = str(error)
    raise UrlError(f"bad URL: {reason}")


def parse_address(text: str) -> Address:
    found = _ADDRESS.fullmatch(text)
    if not found or (found[1] and not _is_ipv6(found[1])):
        raise ValueError("a host is missing, or is not a name or an IP address")
    host, port = found[1] or found[2], found[3]
    if host.isdigit():  # A resolver would take it for an IPv4 address.
        raise ValueError("the host is missing before the port")
    if port is None:
        return Address(host, DEFAULT_PORT)
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError("a port is not a number from 1 to 65535")
    return Address(host, int(port))


def _parse(url: str) -> Url:
    scheme, rest = url.split("://", 1) if "://" in url else ("lapse", url)
    if scheme.lower() not in ("lapse", "lapses"):
        raise ValueError("the scheme is neither lapse:// nor lapses://")
    login, at, rest = rest.rpartition("@")
    user, colon, password = login.partition(":")
    if at and (not colon or user not in ("", "default")):
        raise ValueError("a password is written :PASSWORD@HOST, and any other @ as %40")
    rest, _, query = rest.partition("?")
    hosts, _, database = rest.partition("/")
    addresses = tuple(parse_address(host) for host in hosts.split(","))
    if not re.fullmatch("[0-9]{0,10}", database):
        raise ValueError("the database is not a number")

    parameters = _parse_query(query)
    tls_files = {name: parameters[name] for name in _TLS_PARAMETERS if name in parameters}
    tls = scheme.lower() == "lapses"
    if tls_files and not tls:
        raise ValueError(f"{next(iter(tls_files))} needs lapses://")
    if ("tls_cert" in tls_files) != ("tls_key" in tls_files):
        raise ValueError("tls_cert and tls_key go together")
    read, timeout = (_number_or_text(parameters.get(name)) for name in ("read", "timeout"))
    if isinstance(timeout, str):
        raise ValueError("timeout is not a number of seconds")
    options = Options().changed(read, timeout, int(database or 0))
    return Url(addresses, unquote_to_bytes(password), tls_files if tls else None, options)


def _parse_query(query: str) -> dict[str, str]:
    parameters = {}
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if name not in _PARAMETERS:
            raise ValueError(f"a parameter is none of {', '.join(_PARAMETERS)}")
        if name in parameters or not value:
            raise ValueError(f"{name} needs exactly one value")
        parameters[name] = unquote(value)
    return parameters


def _number_or_text(text: str | None) -> Any:
    try:
        return text and float(text)
    except ValueError:
        return text


def _is_ipv6(host: str) -> bool:
    try:
        ipaddress.IPv6Address(host)
    except ValueError:
        return False
    return True
