"""The headers and the TLS settings by which podfit and an API server know each other."""

import base64
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec
from kubernetes import client, config
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode
from urllib3 import HTTPHeaderDict

from podfit.model.errors import InputError
from podfit.read.live.kubeconfig import Entry, Target
from podfit.read.live.proxies import is_loopback


class Credentials(NamedTuple):
    headers: HTTPHeaderDict
    tls: ssl.SSLContext


class _Impersonation(msgspec.Struct, rename="kebab"):
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


def credentials_for(target: Target) -> Credentials:
    """Reads the target's token and certificates afresh, and runs its credential plugin if it has one."""
    url = urlsplit(target.server)
    # A token must not cross a network in the clear.
    private = url.scheme == "https" or is_loopback(url.hostname or "")
    try:
        headers = _impersonation_headers(target.user)
        settings = _client_settings(target, _with_secrets(target) if private else {})
        if (token := settings.auth_settings().get("BearerToken")) and token["value"]:
            headers["Authorization"] = token["value"].strip()
        if any("\n" in value or "\r" in value for value in headers.values()):
            raise InputError("cannot be used: its token or a name in it has a line break.")
        return Credentials(headers, _tls_context(settings))
    except InputError:
        raise
    except (config.ConfigException, OSError) as error:
        raise InputError(f"cannot be used: {str(error).rstrip('.')}.") from None
    except (msgspec.ValidationError, AttributeError, KeyError, TypeError, ValueError):
        raise InputError("cannot be used: a field of its cluster or its user is malformed.") from None


def _impersonation_headers(user: Entry) -> HTTPHeaderDict:
    given = msgspec.convert(user, _Impersonation)
    pairs = [("User", given.as_user), ("Uid", given.as_uid), *(("Group", name) for name in given.as_groups)]
    pairs += [
        (f"Extra-{quote(key, safe='')}", v) for key, values in given.as_user_extra.items() for v in values
    ]
    headers = HTTPHeaderDict()
    for name, value in pairs:
        if value:
            # http.client sends text as Latin-1, and the server reads it as UTF-8.
            headers.add(f"Impersonate-{name}", value.encode().decode("latin-1"))
    if headers and not given.as_user:
        raise InputError("cannot be used: as-groups, as-uid and as-user-extra need a user's name in `as`.")
    return headers


def _with_secrets(target: Target) -> Entry:
    """Returns the user with the token of its file, or else with the answer of its plugin."""
    user = {key: value for key, value in target.user.items() if key not in ("tokenFile", "exec")}
    if (file := target.user.get("tokenFile")) and ("token" not in user or Path(file).exists()):
        user["token"] = Path(file).read_text().strip()
    if "exec" in target.user and not user.keys() & {"token", "username", "client-key", "client-key-data"}:
        user |= _run_plugin(target)
    return user


def _run_plugin(target: Target) -> Entry:
    """Runs the credential plugin. The client would only log its failure, and go on as an anonymous user."""
    plugin = target.user["exec"]
    try:
        status = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", target.cluster)).run()
    except FileNotFoundError:
        problem = (
            f"its credential plugin {plugin['command']} is not installed. {plugin.get('installHint') or ''}"
        )
        raise InputError(problem.strip()) from None
    found = {"token": status["token"]} if status.get("token") else {}
    for ours, theirs in (
        ("client-certificate-data", "clientCertificateData"),
        ("client-key-data", "clientKeyData"),
    ):
        if status.get(theirs):
            found[ours] = base64.b64encode(status[theirs].encode()).decode()
    if not found:
        raise InputError(f"its credential plugin {plugin['command']} gave neither a token nor a certificate.")
    return found


def _client_settings(target: Target, user: Entry) -> Any:
    """Returns the official client's settings, for which it decodes the certificates and renews an OIDC token."""
    settings = client.Configuration()
    only = {
        "clusters": [{"name": "only", "cluster": target.cluster | {"server": target.server}}],
        "users": [{"name": "only", "user": user}],
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
    }
    config.load_kube_config_from_dict(only, "only", settings, persist_config=False)
    return settings


def _tls_context(settings: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Go trusts any certificate that it is given, and many clusters' authorities fail OpenSSL's strict checks.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    return context
