"""Reading a real API server, and stand-ins on loopback for the failures that it cannot be made to show."""

import json
import re
import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3
import yaml
from kubernetes.config import incluster_config

import podfit as pf
from podfit.model import api
from podfit.model.naming import api_group
from podfit.read import kinds
from podfit.read.files import read_paths
from podfit.read.live import listing
from podfit.workloads.kinds.deployment import Deployment
from tests.support import build
from tests.support.control_plane import ControlPlane, start_control_plane
from tests.support.needs import ROOT, program
from tests.support.processes import wait_for
from tests.support.random_clusters import random_cluster

MANUAL = (ROOT / "docs" / "input.md").read_text()
ROLE_TEXT, ACCOUNT_TEXT = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
ROLE = yaml.safe_load(ROLE_TEXT)
COMMAND = shlex.split(re.search(r"^kubectl (get .*) > dump.json$", MANUAL, re.MULTILINE)[1])
MAIN = {"name": "main", "image": "app", "command": ["hush"], "env": [{"name": "A", "value": "hush"}]}


def read(kubeconfig, **options):
    return pf.from_kube(kubeconfig=kubeconfig, **{"progress": False} | options)._snapshot.store


def by_name(store):
    return {(type(obj), obj.key): obj for obj in store}


def kubectl(plane, user, *arguments):
    own = [f"--kubeconfig={plane.kubeconfig_for(user)}", f"--cache-dir={plane.folder / 'cache'}"]
    return subprocess.run([program("kubectl"), *own, *arguments], capture_output=True, text=True, timeout=60)


def grant(plane, user, without=()):
    rules = [
        rule | {"resources": [r for r in rule["resources"] if r not in without]} for rule in ROLE["rules"]
    ]
    plane.kubectl("create", "-f", "-", stdin=json.dumps(ROLE | {"metadata": {"name": user}, "rules": rules}))
    plane.kubectl("create", "clusterrolebinding", user, f"--clusterrole={user}", f"--user={user}")
    wait_for(lambda: kubectl(plane, user, "get", "nodes").returncode == 0, "the role")


@pytest.fixture(scope="module")
def plane(control_plane):
    control_plane.wipe()
    control_plane.create(random_cluster(3, features={"alternatives", "device-taints", "volumes"}))
    control_plane.create(
        [
            build.workload("web", 2, containers=[MAIN]),
            build.workload("db", 1, kind="StatefulSet"),
            build.pod("loud", containers=[MAIN]),
            build.claim_template("each"),
            build.taint_rule("repair", "repair:NoSchedule", device="gpu-0"),
            build.manifest("Secret", "hush", namespace="default", stringData={"a": "hush"}),
        ]
    )
    grant(control_plane, "reader")
    grant(control_plane, "limited", without=("resourceslices", "resourcequotas"))
    yield control_plane
    control_plane.wipe()


def test_the_manuals_role_and_command_give_what_an_admin_reads(plane, write):
    everything, least = read(plane.kubeconfig), read(plane.kubeconfig_for("reader"))
    dump = read_paths(write(kubectl(plane, "reader", *COMMAND).stdout, "dump.json"))
    assert by_name(everything) == by_name(least) == by_name(dump)
    assert everything.gaps == least.gaps == dump.gaps == ()
    assert {api.Node, api.Pod, api.ResourceSlice, api.DeviceTaintRule, Deployment} <= set(dump.tables)
    granted = [(g, r) for rule in ROLE["rules"] for g in rule["apiGroups"] for r in rule["resources"]]
    listed = [(api_group(kind.default_api_version), plural) for kind, plural in kinds.plurals().items()]
    assert sorted(granted) == sorted(listed)
    assert len(COMMAND[-1].split(",")) == sum(map(kinds.is_built_in, kinds.plurals()))


def test_a_selector_that_only_the_server_can_run_does_not_stop_the_reading(plane, tmp_path):
    exotic = build.device_class("exotic")
    exotic["spec"]["selectors"] = build.selectors("isURL(device.driver)")
    plane.create([exotic])
    cluster = pf.from_kube(kubeconfig=plane.kubeconfig, progress=False)
    plane.delete(exotic)
    cluster.save(tmp_path / "saved.json")
    assert "cannot run a selector of DeviceClass exotic" in cluster.caveats[0]
    assert pf.load(tmp_path / "saved.json").caveats == cluster.caveats


def test_paging_with_progress_and_only_gets(plane, monkeypatch, capsys):
    whole, requests = read(plane.kubeconfig), []
    send = urllib3.PoolManager.urlopen

    def spy(manager, method, url, **options):
        requests.append((method, urlsplit(url).path))
        return send(manager, method, url, **options)

    monkeypatch.setattr(urllib3.PoolManager, "urlopen", spy)
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    assert by_name(read(plane.kubeconfig, progress=True)) == by_name(whole)
    assert requests.count(("GET", "/api/v1/pods")) >= len(whole.of(api.Pod)) / 2 > 1
    assert {method for method, _ in requests} == {"GET"}
    assert "resourceslices: " in capsys.readouterr().err


def test_a_snapshot_of_a_limited_user(plane, tmp_path):
    path, kubeconfig = tmp_path / "cluster.json", plane.kubeconfig_for("limited")
    command = [
        sys.executable,
        "-m",
        "podfit",
        "snapshot",
        "-o",
        path,
        "--kubeconfig",
        kubeconfig,
        "--context",
        "test",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert re.search(r"forbade listing [\w, ]*resourceslices", done.stderr)
    assert "hush" not in path.read_text()
    saved = read_paths(path)
    assert by_name(saved) == by_name(read(kubeconfig))
    assert re.findall("forbade listing (.*?), so", " ".join(saved.gaps)) == [
        "resourcequotas or resourceslices"
    ]
    assert "pod/loud" in plane.kubectl("get", "-f", path, "-o", "name")


def test_refusals(plane, write):
    with pytest.raises(pf.InputError, match="neither nodes nor pods"):
        read(plane.kubeconfig_for("nobody"))
    with pytest.raises(pf.InputError, match="does not accept its credentials"):
        read(write(plane.kubeconfig.read_text().replace(plane.tokens["admin"], "expired")))
    with pytest.raises(pf.InputError, match=r"did not finish .* within 0\.001 s"):
        read(plane.kubeconfig, timeout=0.001)


def test_impersonation_gives_the_rights_of_the_other_user(plane, write):
    config = json.loads(plane.kubeconfig.read_text())
    user = config["users"][0]["user"]
    user |= {"as": "limited", "as-uid": "7", "as-user-extra": {"example.com/team": ["ml"]}}
    assert read(write(json.dumps(config))).gaps == read(plane.kubeconfig_for("limited")).gaps != ()
    user["as-groups"] = ["visitors", "system:masters"]
    assert read(write(json.dumps(config))).gaps == ()


def test_the_manuals_service_account_reads_everything_from_a_pod(plane, write, tmp_path, monkeypatch):
    plane.create([build.manifest("Namespace", "ci"), ROLE, *yaml.safe_load_all(ACCOUNT_TEXT)])
    token = write(plane.kubectl("create", "token", "podfit", "--namespace=ci"), "token")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.certificate))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(plane.url).port))
    store = read(None)
    assert (by_name(store), store.gaps) == (by_name(read(plane.kubeconfig)), ())


@contextmanager
def serving(versions, folder, monkeypatch):
    usual = ControlPlane._server_flags
    config = ",".join(f"resource.k8s.io/{v}={str(v in versions).lower()}" for v in ("v1", "v1beta1"))
    off = {} if versions else {"feature-gates": "DynamicResourceAllocation=false"}
    monkeypatch.setattr(
        ControlPlane, "_server_flags", lambda *a: usual(*a) | {"runtime-config": config} | off
    )
    with start_control_plane(folder) as plane:
        yield plane


def test_a_server_with_no_dra(tmp_path, monkeypatch):
    with serving((), tmp_path, monkeypatch) as plane:
        plane.create([build.node("n")])
        store = read(plane.kubeconfig)
    assert list(store.of(api.Node)) == ["n"]
    (unserved,) = re.findall("does not serve (.*) in a version", " ".join(store.gaps))
    assert re.split(", | or ", unserved) == [
        plural for k, plural in kinds.plurals().items() if issubclass(k, api.ResourceObject)
    ]


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_older_dra_versions_read_the_same_and_save_in_their_own_shape(plane, monkeypatch, tmp_path, version):
    newest, served = read(plane.kubeconfig), kinds.versions_of
    monkeypatch.setattr(
        kinds,
        "versions_of",
        lambda kind: served(kind)[served(kind).index(version) :] if version in served(kind) else served(kind),
    )
    cluster = pf.from_kube(kubeconfig=plane.kubeconfig, progress=False)
    cluster.save(tmp_path / "saved.json")
    older = read_paths(tmp_path / "saved.json")
    for kind in (api.ResourceSlice, api.ResourceClaim, api.ResourceClaimTemplate, api.DeviceClass):
        assert {obj.api_version for obj in older.of(kind).values()} == {f"resource.k8s.io/{version}"}
        assert [obj.spec for obj in older.of(kind).values()] == [obj.spec for obj in newest.of(kind).values()]
    items = json.loads((tmp_path / "saved.json").read_text())["items"]
    resources = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [i for i in items if i["kind"].startswith("Resource")],
    }
    plane.kubectl("replace", "--dry-run=server", "--validate=strict", "-f", "-", stdin=json.dumps(resources))


def kubeconfig_text(url):
    context = {"name": "test", "context": {"cluster": "c", "user": "u"}}
    cluster, user = {"name": "c", "cluster": {"server": url}}, {"name": "u", "user": {"token": "t"}}
    return json.dumps(
        {"clusters": [cluster], "users": [user], "contexts": [context], "current-context": "test"}
    )


@contextmanager
def stand_in(write, nodes):
    """A kubeconfig for a server with no groups and no objects, where `nodes(handler, token)` lists the nodes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path != "/api/v1/nodes":
                return self.reply(200, {"groups": [], "metadata": {}, "items": []})
            with suppress(ConnectionError):
                return nodes(self, parse_qs(url.query).get("continue", [""])[0])

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.over = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield write(kubeconfig_text(f"http://127.0.0.1:{server.server_port}"), "kubeconfig")
        finally:
            server.over.set()
            server.shutdown()


def test_an_expired_list_starts_again_and_a_busy_server_is_asked_again(write):
    def page(name, token=""):
        return 200, {"metadata": {"continue": token}, "items": [{"metadata": {"name": name}}]}

    script = [page("gone", "1"), (410, {}), page("a", "2"), (429, {}), page("b")]
    tokens = []
    with stand_in(
        write, lambda handler, token: (tokens.append(token), handler.reply(*script.pop(0)))
    ) as config:
        assert list(read(config).of(api.Node)) == ["a", "b"]
    assert tokens == ["", "1", "", "2", "2"]


@pytest.mark.parametrize("trickles", [False, True])
def test_a_server_that_never_finishes(write, trickles):
    def stall(handler, _):
        if trickles:
            handler.reply(200, "")
        while not handler.server.over.wait(0.05):
            handler.wfile.write(b" " * trickles)

    with stand_in(write, stall) as config, pytest.raises(pf.InputError, match="did not finish sending its"):
        read(config, timeout=1)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ((400, {"message": "no way"}), "answered 400 when asked for its nodes: no way"),
        ((200, "<html>"), "not answer like"),
    ],
)
def test_a_server_that_answers_something_else(write, reply, expected):
    with (
        stand_in(write, lambda handler, _: handler.reply(*reply)) as config,
        pytest.raises(pf.InputError, match=expected),
    ):
        read(config)


def test_a_server_that_has_stopped(write):
    with stand_in(write, None) as config:
        pass
    with pytest.raises(pf.InputError, match=r"cannot reach http://127\.0\.0\.1"):
        read(config)


def test_a_live_read_and_its_snapshot_remember_their_origin(write, tmp_path):
    with stand_in(write, lambda handler, _: handler.reply(200, {"metadata": {}, "items": []})) as config:
        cluster = pf.from_kube(kubeconfig=config, progress=False)
    origin = cluster.apply(build.node("n"))._snapshot.store.origin
    assert (origin.context, origin.kubeconfig, origin.api_versions["Node"]) == ("test", str(config), "v1")
    assert "ResourceClaim" not in origin.api_versions
    cluster.save(saved := tmp_path / "saved.json")
    assert read_paths(saved).origin == replace(origin, kubeconfig=None)
    other = write(saved.read_text().replace('"test"', '"other"'), "other.json")
    assert read_paths(saved, other).origin is None


def test_bad_kubeconfigs(write, tmp_path, monkeypatch):
    with stand_in(write, lambda handler, _: handler.reply(200, {"metadata": {}, "items": None})) as config:
        monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{config}")
        assert read(None).sources == ("the context test",)
        with pytest.raises(pf.InputError, match=r"has no context 'tset'\. Did you mean 'test'"):
            read(config, context="tset")
        with pytest.raises(pf.InputError, match="timeout must be"):
            read(config, timeout=-1)
    with pytest.raises(pf.InputError, match="no such kubeconfig"):
        read(tmp_path / "absent")
    for content in ("token: [hush", "hush", "", "contexts: 3", "{}"):
        with pytest.raises(pf.InputError) as caught:
            read(write(content))
        assert "hush" not in str(caught.value)
