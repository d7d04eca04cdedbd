"""GET requests to one API server, repeated while it is busy, within the current time limit."""

import time
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode

import msgspec
import urllib3
from urllib3.contrib.socks import SOCKSProxyManager

from podfit.model.clock import seconds_left, tick
from podfit.model.errors import InputError
from podfit.read import limits
from podfit.read.live.credentials import credentials_for
from podfit.read.live.kubeconfig import Target
from podfit.read.live.proxies import proxy_for

Shape = TypeVar("Shape")

_CONNECT_SECONDS = 10
_RETRIES = 3
_INVITED_RETRIES = 10
"""kubectl asks again this many times where the server's answer has a `Retry-After`."""
_TRANSIENT = (429, 500, 502, 503, 504)


class StatusError(Exception):
    """The server answered with another status than 200."""

    def __init__(self, response: urllib3.BaseHTTPResponse, body: bytearray) -> None:
        detail = response.reason
        with suppress(msgspec.DecodeError, KeyError, TypeError):
            detail = msgspec.json.decode(body)["message"]
        super().__init__(detail)
        self.status = response.status
        wait = response.headers.get("Retry-After", "").strip()
        busy = self.status == HTTPStatus.TOO_MANY_REQUESTS or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        self.retry_after = float(wait) if busy and wait.isdecimal() else None


class Connection:
    def __init__(self, target: Target) -> None:
        self._target = target
        try:
            self.host = urllib3.util.parse_url(target.server)._replace(auth=None).url
        except urllib3.exceptions.LocationParseError:
            raise InputError("its server is not a URL.") from None
        self._proxy = proxy_for(target)
        self._log_in()

    def close(self) -> None:
        self._pool.clear()

    def get(self, path: str, shape: type[Shape], query: dict[str, Any] | None = None) -> Shape:
        """Returns the decoded answer. A refusal is a StatusError, and any other failure an InputError."""
        url = self.host + path + (f"?{urlencode(query)}" if query else "")
        retries = 0
        while True:
            try:
                return msgspec.json.decode(self._body(url), type=shape)
            except msgspec.DecodeError:
                raise InputError(f"{self.host} does not answer like a Kubernetes API server.") from None
            except StatusError as error:
                wait = self._wait_after(error, retries)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                tick()
                if retries >= _RETRIES or not isinstance(error, urllib3.exceptions.ProtocolError):
                    route = f" through the proxy {self._proxy.netloc}" if self._proxy else ""
                    raise InputError(
                        f"cannot reach {self.host}{route}: {error.__cause__ or error}."
                    ) from None
                wait = _backoff(retries)
            time.sleep(min(wait, seconds_left()))
            retries += 1

    def _wait_after(self, error: StatusError, retries: int) -> float:
        """Returns the seconds to wait before asking again, or raises the error if that would not help."""
        if error.status == HTTPStatus.UNAUTHORIZED and self._was_accepted:
            # A short-lived token has run out during the read.
            self.close()
            self._log_in()
            return 0
        if error.retry_after is not None:
            if retries < _INVITED_RETRIES and error.retry_after < seconds_left():
                return error.retry_after
        elif error.status in _TRANSIENT and retries < _RETRIES:
            return _backoff(retries)
        raise error

    def _log_in(self) -> None:
        self._headers, tls = credentials_for(self._target)
        self._headers.update(
            {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "podfit"}
        )
        self._was_accepted = False
        self._pool = _pool_through(
            self._proxy,
            ssl_context=tls,
            cert_reqs=tls.verify_mode,
            server_hostname=self._target.cluster.get("tls-server-name"),
            retries=False,
        )

    def _body(self, url: str) -> bytearray:
        """Reads a response in pieces, so that a server that trickles cannot outlast the time limit."""
        tick()
        left = min(max(seconds_left(), 0.001), 86400.0)
        timeout = urllib3.Timeout(connect=min(left, _CONNECT_SECONDS), read=left)
        response = self._pool.urlopen(
            "GET", url, headers=self._headers, timeout=timeout, redirect=False, preload_content=False
        )
        body = bytearray()
        with closing(response):
            while piece := response.read1(2**20, decode_content=True):
                body += piece
                limits.check_bytes(len(body), limits.FILE_BYTES, "one page")
                tick()
        if response.status != HTTPStatus.OK:
            raise StatusError(response, body)
        self._was_accepted = True
        return body


def _backoff(retries: int) -> float:
    return 0.3 * 3.0**retries


def _pool_through(proxy: urllib3.util.Url | None, **options: Any) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(**options)
    if str(proxy.scheme).startswith("socks"):
        user, _, password = map(unquote, (proxy.auth or "").partition(":"))
        # With socks5h the proxy resolves the server's name, as it does for kubectl.
        return SOCKSProxyManager(f"socks5h://{proxy.netloc}", user or None, password or None, **options)
    login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
    return urllib3.ProxyManager(
        proxy._replace(auth=None).url,
        proxy_headers=login,
        proxy_ssl_context=options["ssl_context"],
        **options,
    )
