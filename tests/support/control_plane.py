"""A real etcd and kube-apiserver on loopback, with kube-scheduler and the controllers on demand.

There is no kubelet: a Node is an object with a status, and a pod is placed once it has a `nodeName`.
"""

import base64
import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from pathlib import Path

import urllib3

from podfit.edits.scripts import script
from tests.support.needs import program
from tests.support.processes import free_ports, running, wait_for

GATES = (
    "DRADeviceTaints=true,DRAPartitionableDevices=true,DRAConsumableCapacity=true,DRAExtendedResource=true"
)
CONTROLLERS = ("deployment", "replicaset", "daemonset", "resourceclaim-controller", "disruption")
# Only "admin" has any rights until a test binds a role to one of the others.
USERS = ("admin", "reader", "limited", "nobody")
BUILT_IN_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}
CREATION_RANK = {"Namespace": 0, "PriorityClass": 1, "RuntimeClass": 1, "Pod": 3}


class ApiError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


@contextmanager
def start_control_plane(folder):
    with ExitStack() as stack:
        plane = ControlPlane(folder)
        plane._start(stack)
        yield plane


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self._etcd_port, self._peer_port, self._port = free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"
        self.certificate = folder / "certs" / "apiserver.crt"
        self.kubeconfig = self.kubeconfig_for("admin")
        self._http = urllib3.PoolManager(ca_certs=str(self.certificate), retries=False, timeout=60)
        self._resources = {}

    def kubeconfig_for(self, user):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        return self._write(f"{user}.kubeconfig", json.dumps(config))

    def kubectl(self, *arguments, stdin=None):
        """What kubectl prints, run as admin."""
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}"]
        command = [program("kubectl"), *own, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise ChildProcessError(f"kubectl {arguments}: {done.stderr}")
        return done.stdout

    def shell(self, commands, *, folder=None, check=True, **environment):
        """Runs the commands as a saved script with no `set -e`, as admin. Backups land in `folder`."""
        path = os.pathsep.join([str(Path(program("kubectl")).parent), os.defpath])
        defaults = {"PATH": path, "KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)}
        done = subprocess.run(
            ["sh", "-c", script(list(commands))],
            env=defaults | environment,
            cwd=folder or self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if check and done.returncode:
            raise ChildProcessError("\n".join([*commands, done.stderr]))
        return done

    def request(self, method, path, body=None):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": media}
        response = self._http.request(method, self.url + path, json=body, headers=headers)
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.data.decode()}")
        return response.json()

    def list(self, kind, api="v1"):
        """The objects of one kind in all namespaces, as the API server has them now."""
        items = self.request("GET", f"{_root(api)}/{self._resource(api, kind)['name']}")["items"]
        return [{"apiVersion": api, "kind": kind, **item} for item in items]

    def create(self, manifests):
        """Create them with their statuses. A pod with a `deletionTimestamp` is left terminating."""
        for manifest in sorted(manifests, key=lambda m: CREATION_RANK.get(m["kind"], 2)):
            body = deepcopy(manifest)
            body["metadata"].pop("resourceVersion", None)
            terminating = body["metadata"].pop("deletionTimestamp", None)
            self._post(body)
            # A Node alone keeps the status that it is created with.
            if body.get("status") and body["kind"] not in ("Node", "Namespace"):
                self.patch(body, {"status": body["status"]}, "/status")
            if terminating:
                self.delete(body, grace=3600)

    def patch(self, manifest, changes, subresource=""):
        return self.request("PATCH", self._path(manifest) + subresource, changes)

    def get(self, manifest):
        return self.request("GET", self._path(manifest))

    def delete(self, manifest, grace=0):
        self.request("DELETE", self._path(manifest), {"gracePeriodSeconds": grace})

    def wipe(self):
        """Remove all that was created since the start. It goes through etcd, where no finalizer can wait."""
        everything = {"key": _base64("/registry/"), "range_end": _base64("/registry0"), "keys_only": True}
        found = self._etcd("kv/range", everything | {"min_create_revision": self._first_revision + 1})
        keys = [entry["key"] for entry in found.get("kvs", [])]
        for start in range(0, len(keys), 100):
            deletions = [{"request_delete_range": {"key": key}} for key in keys[start : start + 100]]
            self._etcd("kv/txn", {"success": deletions})
        for namespace in self.list("Namespace"):
            if len(namespace["metadata"]["labels"]) > 1:
                self.patch(namespace, {"metadata": {"labels": None}})

    def scheduler(self, *, extender=None, verbosity=0, log=None, profile=None, gates=GATES, **config):
        """A context in which kube-scheduler runs. Start it once the objects exist, so that it sees them all.

        `extender` is the URL of a filter extender, `profile` has the profile's `plugins` and `pluginConfig`,
        and `config` goes into the KubeSchedulerConfiguration. The Process has `.log` and `.wait_for`.
        """
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "profiles": [{"schedulerName": "default-scheduler", **(profile or {})}],
        } | config
        if extender:
            config["extenders"] = [
                {
                    "urlPrefix": extender,
                    "filterVerb": "filter",
                    "nodeCacheCapable": True,
                    "httpTimeout": "60s",
                },
                *config.get("extenders", ()),
            ]
        path = self._write("scheduler.json", json.dumps(config))
        flags = {"config": path, "secure-port": 0, "feature-gates": gates, "v": verbosity}
        return running("kube-scheduler", flags, log or self.folder / "scheduler.log")

    def controllers(self, names=CONTROLLERS):
        """A context in which kube-controller-manager runs these controllers."""
        flags = {"kubeconfig": self.kubeconfig, "controllers": ",".join(names), "feature-gates": GATES}
        flags |= {"secure-port": 0, "leader-elect": "false", "kube-api-qps": 1000, "kube-api-burst": 1000}
        flags["flex-volume-plugin-dir"] = self.folder / "flex"
        return running("kube-controller-manager", flags, self.folder / "controllers.log")

    def _start(self, stack):
        client, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        flags = {"data-dir": self.folder / "etcd", "unsafe-no-fsync": "true"}
        flags |= {"listen-client-urls": client, "advertise-client-urls": client, "listen-peer-urls": peer}
        flags |= {"initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}"}
        etcd = stack.enter_context(running("etcd", flags, self.folder / "etcd.log"))
        etcd.wait_for(lambda: "serving" in etcd.log.read_text(), "etcd")
        server = stack.enter_context(
            running("kube-apiserver", self._server_flags(client), self.folder / "apiserver.log")
        )
        server.wait_for(self._ready, "kube-apiserver", timeout=180)
        self._first_revision = int(self._etcd("kv/range", {"key": _base64("/")})["header"]["revision"])

    def _server_flags(self, etcd_url):
        key = self.folder / "service-accounts.key"
        subprocess.run(
            [program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True, timeout=60
        )
        groups = {"admin": ",system:masters"}
        users = "".join(
            f"{token},{user},{user}{groups.get(user, '')}\n" for user, token in self.tokens.items()
        )
        return {
            "etcd-servers": etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "cert-dir": self.certificate.parent,
            "token-auth-file": self._write("tokens.csv", users),
            "authorization-mode": "RBAC",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": self.url,
            "service-cluster-ip-range": "10.96.0.0/24",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "enable-priority-and-fairness": "false",
            "feature-gates": GATES,
            "runtime-config": ",".join(
                f"resource.k8s.io/{v}=true" for v in ("v1alpha3", "v1beta1", "v1beta2")
            ),
        }

    def _ready(self):
        with suppress(urllib3.exceptions.HTTPError, ApiError):
            headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
            return (
                self._http.request("GET", f"{self.url}/readyz", headers=headers).status == 200
                and {n["metadata"]["name"] for n in self.list("Namespace")} >= BUILT_IN_NAMESPACES
            )

    def _post(self, body):
        if body["kind"] == "Namespace" and body["metadata"]["name"] in BUILT_IN_NAMESPACES:
            self.patch(body, {"metadata": {"labels": body["metadata"].get("labels", {})}})
            return

        def admitted():
            try:
                return self.request("POST", f"{self._collection(body)}?fieldValidation=Strict", body)
            except ApiError as error:
                # Admission reads classes from a cache, which learns of a new one a moment later.
                if "no PriorityClass with name" not in str(error):
                    raise

        wait_for(admitted, f"the PriorityClass of {body['metadata']['name']}", timeout=10)

    def _resource(self, api, kind):
        if api not in self._resources:
            listed = self.request("GET", _root(api))["resources"]
            self._resources[api] = {one["kind"]: one for one in listed if "/" not in one["name"]}
        return self._resources[api][kind]

    def _collection(self, manifest):
        resource = self._resource(manifest["apiVersion"], manifest["kind"])
        namespace = manifest["metadata"].get("namespace", "default")
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        return f"{_root(manifest['apiVersion'])}{scope}/{resource['name']}"

    def _path(self, manifest):
        return f"{self._collection(manifest)}/{manifest['metadata']['name']}"

    def _etcd(self, call, body):
        response = self._http.request("POST", f"http://127.0.0.1:{self._etcd_port}/v3/{call}", json=body)
        if response.status >= 400:
            raise ApiError(response.status, f"etcd {call}: {response.data.decode()}")
        return response.json()

    def _write(self, name, text):
        path = self.folder / name
        path.write_text(text)
        return path


def _root(api):
    return "/api/v1" if api == "v1" else f"/apis/{api}"


def _base64(text):
    return base64.b64encode(text.encode()).decode()
