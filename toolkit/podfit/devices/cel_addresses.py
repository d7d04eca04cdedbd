"""Kubernetes' CEL functions for IP addresses and networks, which selectors of network devices use."""

from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface

from cel_expr_python import cel

from podfit.devices.cel_library import BOXED, Boxed, accepts, declare

_T = cel.Type
_Address = IPv4Address | IPv6Address


def _address(given: Boxed | str) -> _Address:
    text = given if isinstance(given, str) else given.get("ip", "")
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address.scope_id):
        raise ValueError(f"the address {text!r} has a zone, or is IPv4 mapped to IPv6")
    return address


def _cidr(given: Boxed | str) -> IPv4Interface | IPv6Interface:
    text = given if isinstance(given, str) else given.get("cidr", "")
    address, _, length = text.partition("/")
    if not length.isdecimal() or length != str(int(length)):
        raise ValueError(f"{text!r} has no prefix length")
    return ip_interface(f"{_address(address)}/{length}")


def _contains(outer: Boxed, inner: Boxed | str) -> bool:
    network, other = _cidr(outer).network, _cidr(inner)
    return other.ip in network and other.network.prefixlen >= network.prefixlen


def _ip(given: Boxed | str) -> Boxed:
    return {"ip": str(_address(given) if isinstance(given, str) else _cidr(given).ip)}


def _is_link_local_multicast(address: _Address) -> bool:
    packed = address.packed
    return packed[:3] == b"\xe0\0\0" if address.version == 4 else packed[0] == 0xFF and packed[1] & 0xF == 2


def _is_global_unicast(address: _Address) -> bool:
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and address.packed != b"\xff" * 4


def _test(name: str, holds: Callable[[_Address], bool]) -> cel.FunctionDecl:
    return declare(name, _T.BOOL, lambda boxed: holds(_address(boxed)), [BOXED])


def functions() -> list[cel.FunctionDecl]:
    text, one, pairs = [_T.STRING], [BOXED], ([BOXED, BOXED], [BOXED, _T.STRING])
    return [
        declare("ip", BOXED, _ip, one, free=[text]),
        declare("isIP", _T.BOOL, accepts(_address), free=[text]),
        declare("ip.isCanonical", _T.BOOL, lambda s: str(_address(s)) == s, free=[text]),
        declare("family", _T.INT, lambda a: _address(a).version, one),
        _test("isUnspecified", lambda address: address.is_unspecified),
        _test("isLoopback", lambda address: address.is_loopback),
        _test("isLinkLocalUnicast", lambda address: address.is_link_local),
        _test("isLinkLocalMulticast", _is_link_local_multicast),
        _test("isGlobalUnicast", _is_global_unicast),
        declare("cidr", BOXED, lambda s: {"cidr": str(_cidr(s))}, free=[text]),
        declare("isCIDR", _T.BOOL, accepts(_cidr), free=[text]),
        declare("containsIP", _T.BOOL, lambda c, a: _address(a) in _cidr(c).network, *pairs),
        declare("containsCIDR", _T.BOOL, _contains, *pairs),
        declare("masked", BOXED, lambda c: {"cidr": str(_cidr(c).network)}, one),
        declare("prefixLength", _T.INT, lambda c: _cidr(c).network.prefixlen, one),
    ]
