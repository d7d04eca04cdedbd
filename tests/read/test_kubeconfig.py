"""podfit reaches the cluster that kubectl reaches, as the same user and by the same route."""

import base64
import json
import os
import random
import subprocess

import pytest
from kubernetes.config import incluster_config

import podfit as pf
from podfit.read.live import connection
from podfit.read.live.kubeconfig import Target
from podfit.read.live.proxies import proxy_for
from tests.read import servers
from tests.support.needs import program


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No default can lead to a real kubeconfig, proxy or cluster."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return servers.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def server(certificate):
    with servers.listening(servers.EmptyCluster, certificate) as server:
        server.url = f"https://127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture
def configure(write, server, certificate):
    def configure(user=None, **cluster):
        cluster = {"server": server.url, "certificate-authority": str(certificate[0])} | cluster
        write(kubeconfig({"c": cluster}, {"u": user or {"token": "t"}}, {"x": ("c", "u")}, "x"), "config")

    return configure


def kubeconfig(clusters, users, contexts, current):
    return json.dumps(
        {
            "clusters": [{"name": name, "cluster": each} for name, each in clusters.items()] or None,
            "users": [{"name": name, "user": each} for name, each in users.items()],
            "contexts": [{"name": n, "context": {"cluster": c, "user": u}} for n, (c, u) in contexts.items()],
            "current-context": current,
        }
    )


def read(**options):
    return pf.from_kube(progress=False, **{"timeout": 60} | options)


def agreed(witness, context=None):
    """What a server or a proxy sees of kubectl, once it has seen the same in every request of podfit."""
    flags = [f"--context={context}"] if context else []
    witness.seen.clear()
    done = subprocess.run(
        [program("kubectl"), *flags, "version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=60
    )
    assert done.returncode == 0, done.stderr
    _, identity = expected = witness.seen.pop()
    read(context=context)
    assert witness.seen
    assert all(each == expected for each in witness.seen)
    return identity


@pytest.mark.parametrize("seed", range(12))
def test_merged_kubeconfigs_give_what_kubectl_uses(seed, write, server, certificate, monkeypatch):
    rng, paths = (
        random.Random(seed),
        ["absent", "", str(write("", "empty")), str(write("# none\n", "comment"))],
    )
    for folder in ("a", "b/c", "whole"):
        # One file has every name, so that kubectl never falls back on its default address.
        def some(folder=folder):
            return [name for name in "pq" if folder == "whole" or rng.random() < 0.6]

        write(certificate[0].read_bytes(), f"{folder}/{folder[0]}.crt")
        write(f"from-{folder}\n", f"{folder}/token")
        trust = {"certificate-authority": f"{folder[0]}.crt"}
        clusters = {name: {"server": f"{server.url}/{folder}/{name}"} | trust for name in some()}
        logins = [{"tokenFile": "token"}, {"token": folder}, {"token": folder, "as": folder}]
        users = {name: rng.choice(logins) for name in some()}
        contexts = {name: (rng.choice("pq"), rng.choice("pq")) for name in some()}
        current = rng.choice(["p", "q"] if folder == "whole" else ["p", "q", "", None])
        write(kubeconfig(clusters, users, contexts, current), f"{folder}/config")
        paths.append(f"{folder}/config")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(rng.sample(paths, len(paths))))
    assert agreed(server, rng.choice([None, None, None, "p"]))["authorization"]


def test_the_first_file_names_the_current_context(write, server, certificate, monkeypatch):
    for name in ("staging", "prod"):
        cluster = {"server": f"{server.url}/{name}", "certificate-authority": str(certificate[0])}
        write(kubeconfig({name: cluster}, {name: {"token": name}}, {name: (name, name)}, name), name)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["staging", "prod"]))
    assert read()._snapshot.store.origin.context == "staging"
    assert {prefix for prefix, _ in server.seen} == {"/staging"}


def plugin(write, status, exit_status=0):
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    write(json.dumps(answer), "answer.json")
    write(f"#!/bin/sh\ncat answer.json\necho log in first >&2\nexit {exit_status}\n", "bin/login").chmod(
        0o700
    )
    return {"exec": {"apiVersion": answer["apiVersion"], "command": "bin/login", "interactiveMode": "Never"}}


def test_every_way_to_log_in_gives_kubectls_identity(configure, write, server, certificate):
    write("from-file\n", "secret")
    public, private = (path.read_text() for path in certificate)
    impersonating = {"token": "t", "as": "zoë", "as-uid": "7", "as-groups": ["a", "b,c"]}
    configure(impersonating | {"as-user-extra": {"scopes": ["x", "y"], "example.com/team": ["ml"]}})
    assert agreed(server)["impersonate-group"] == ["a", "b,c"]
    for user in (
        {"token": "inline", "tokenFile": "secret"},
        {"username": "a", "password": "b"},
        {
            "client-certificate": str(certificate[0]),
            "client-key-data": base64.b64encode(private.encode()).decode(),
        },
        plugin(write, {"token": "unused"}) | {"token": "inline"},
    ):
        configure(user)
        assert agreed(server)
    configure(plugin(write, {"token": "both", "clientCertificateData": public, "clientKeyData": private}))
    assert agreed(server) == {"authorization": ["Bearer both"], "certificate": True}


def test_a_user_that_cannot_log_in_is_not_read_as_anonymous(configure, write, server):
    failing = plugin(write, {}, exit_status=1)
    for user, words in (
        (failing, "log in first"),
        (
            {"exec": failing["exec"] | {"command": "./absent", "installHint": "Ask us."}},
            "not installed. Ask us",
        ),
        ({"token": "t", "as-groups": ["a"]}, "need a user's name"),
        ({"token": "hush\nhush"}, "line break"),
        ({"tokenFile": "absent"}, "absent"),
        ({"as": "a", "as-groups": "hush"}, "malformed"),
    ):
        configure(user)
        with pytest.raises(pf.InputError, match=words) as caught:
            read()
        assert "hush" not in str(caught.value)
    assert server.seen == []


def test_the_certificate_must_have_the_tls_server_name(configure, server):
    configure(**{"tls-server-name": servers.NAME})
    assert agreed(server)
    configure(**{"tls-server-name": "other.test"})
    with pytest.raises(pf.InputError, match=r"cannot reach .*other\.test"):
        read()


@pytest.mark.parametrize(
    ("scheme", "login"), [("http", ""), ("http", "me:p%40ss@"), ("socks5", ""), ("socks5", "me:p%40ss@")]
)
def test_proxy_url(scheme, login, configure, server, monkeypatch):
    with servers.listening(servers.HttpProxy if scheme == "http" else servers.SocksProxy) as proxy:
        proxy.upstream = server.server_address
        monkeypatch.setenv("NO_PROXY", "*")
        address = f"{scheme}://{login}127.0.0.1:{proxy.server_port}"
        # A name shows who resolves it, and this one leads to the same server if the proxy is bypassed.
        named = server.url.replace("127.0.0.1", "localhost")
        configure(server=named, **{"proxy-url": address, "tls-server-name": servers.NAME})
        assert bool(agreed(proxy)) == bool(login)
    server.seen.clear()
    with pytest.raises(pf.InputError, match=r"through the proxy 127\.0\.0\.1") as caught:
        read()
    assert "p%40ss" not in str(caught.value)
    assert server.seen == []


def test_the_environments_proxy_is_not_used_for_loopback(configure, server, monkeypatch):
    with servers.listening(servers.HttpProxy) as proxy:
        proxy.upstream = server.server_address
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.server_port}")
        configure()
        assert agreed(server)
        assert proxy.seen == []


@pytest.mark.parametrize(
    ("host", "exempt", "not_exempt"),
    [
        ("api.a.test", "* a.test .a.test *.a.test API.a.test:443", ".api.a.test pi.a.test a.test:80 *a.test"),
        ("192.0.2.7:6443", "192.0.2.7 192.0.2.0/24 192.0.2.7:6443", "192.0.3.0/24 192.0.2.7:443 .2.7"),
        ("[2001:db8::1]", "2001:db8::/32 2001:db8::1 [2001:db8::1]:443", "2001:db8::2 192.0.2.0/24"),
    ],
)
def test_the_choice_of_the_environments_proxy(host, exempt, not_exempt, monkeypatch):
    """Nothing is contacted."""
    for name, value in {"HTTPS_PROXY": "upper:1", "https_proxy": "lower:1", "HTTP_PROXY": "plain:1"}.items():
        monkeypatch.setenv(name, value)
    for entry in f"{exempt} {not_exempt}".split():
        monkeypatch.setenv("no_proxy", f"other.test,, {entry}")
        proxy = proxy_for(Target({"server": f"https://{host}"}, {}))
        assert (proxy and proxy.url) == (None if entry in exempt.split() else "http://upper:1"), entry


def test_retry_after_is_heeded_as_often_as_kubectl_heeds_it(configure, server, monkeypatch):
    configure()
    waits = []
    monkeypatch.setattr(connection.time, "sleep", waits.append)
    server.script = [(429, {"Retry-After": 2}), (503, {"Retry-After": 7})] * 5
    read()
    assert waits == [2, 7] * 5
    for script in ([(429, {"Retry-After": 1})] * 11, [(429, {"Retry-After": 3600})]):
        server.script = script
        with pytest.raises(pf.InputError, match=r"answered 429 .* try again in"):
            read()
        assert script == []


def test_a_pod_uses_its_service_account_unless_a_context_is_chosen(
    configure, write, server, certificate, monkeypatch
):
    write("own\n", "token")
    write(certificate[0].read_bytes(), "ca.crt")
    with pytest.raises(pf.InputError, match="no such kubeconfig"):
        read()
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    for options in ({"context": "prod"}, {"kubeconfig": "absent"}):
        with pytest.raises(pf.InputError, match="no such kubeconfig"):
            read(**options)
    assert read()._snapshot.store.origin.context is None
    assert server.seen[-1][1] == {"authorization": ["Bearer own"]}
    configure()
    read()
    assert server.seen[-1][1] == {"authorization": ["Bearer t"]}


def test_a_token_that_runs_out_during_the_read_is_fetched_again(configure, write, server):
    counting = plugin(write, {"token": "a"})
    write(
        "#!/bin/sh\ncat answer.json\nsed s/'\"a\"'/'\"b\"'/ answer.json > next && mv next answer.json\n",
        "bin/login",
    )
    configure(counting)
    server.script = [(200, {}), (401, {})]
    read()
    assert [identity["authorization"] for _, identity in server.seen[:3]] == [["Bearer a"]] * 2 + [
        ["Bearer b"]
    ]
