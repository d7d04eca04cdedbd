"""The choice of a proxy, by the rules of Go's `httpproxy`, which kubectl follows.

Python's own rules differ: they prefer the lower-case variables, know no CIDR ranges and proxy loopback too.
"""

import os
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from podfit.model.errors import InputError
from podfit.read.live.kubeconfig import Target

_SCHEMES = ("http", "https", "socks5", "socks5h")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):(\d+)")


def proxy_for(target: Target) -> Url | None:
    """Returns the cluster's `proxy-url`, or else the environment's proxy, or None for a direct connection."""
    address = str(target.cluster.get("proxy-url") or _from_environment(parse_url(target.server)))
    if not address:
        return None
    with suppress(LocationParseError):
        proxy = parse_url(address if "://" in address else f"http://{address}")
        if proxy.scheme in _SCHEMES and proxy.host:
            return proxy
    # The address is not quoted, because it may hold a password.
    raise InputError("its proxy must be a URL that begins with http://, https:// or socks5://.")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _from_environment(server: Url) -> str:
    host, port = (server.host or "").strip("[]"), server.port or (443 if server.scheme == "https" else 80)
    exemptions = _variable("NO_PROXY").lower().split(",")
    if is_loopback(host) or any(_exempts(entry.strip(), host, port) for entry in exemptions):
        return ""
    return _variable(f"{server.scheme}_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name.lower(), "")


def _exempts(entry: str, host: str, port: int) -> bool:
    """Says whether one entry of NO_PROXY covers this server."""
    if entry == "*":
        return True
    if found := _HOST_AND_PORT.fullmatch(entry):
        if int(found[2]) != port:
            return False
        entry = found[1].strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        suffix = entry[1:] if entry.startswith("*.") else entry
        return bool(entry) and (host == entry or host.endswith(f".{suffix.removeprefix('.')}"))
    with suppress(ValueError):
        return address in ip_network(entry, strict=False)
    return False
