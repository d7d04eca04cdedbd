"""Each mistake gets one message with the file, the object, the field and a way out."""

import gzip
import json
import tracemalloc

import pytest
import yaml

import podfit as pf
from podfit.read import limits
from podfit.read.objects import read_objects, read_text
from tests.support import build

TOLERATION = {"key": "a", "operator": "Exists"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def container(**fields):
    return build.pod("p", containers=[{"name": "main", **fields}])


def deployment(**spec):
    manifest = build.workload("web")
    return manifest | {"spec": manifest["spec"] | spec}


def node_term(**requirement):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", **requirement}]}]}
    return build.pod("p", affinity={"nodeAffinity": {REQUIRED: terms}})


def selecting(expression):
    return build.claim("c", build.exactly(selectors=build.selectors(expression)))


CEL = "spec.devices.requests[0].exactly.selectors[0].cel.expression"
TERM = f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[0].matchExpressions[0]"
MISTAKES = [
    (build.pod("p", toleration=[TOLERATION]), "spec.toleration", "Did you mean 'tolerations'?"),
    (build.pod("p", node_selector={"a": "b"}), "spec.node_selector", "Did you mean 'nodeSelector'?"),
    (container(resources={"request": {"cpu": 1}}), "spec.containers[0].resources.request", "'requests'"),
    (
        build.pod("p", affinity={"podAffinity": {"requiredDuringScheduling": []}}),
        "spec.affinity.podAffinity.requiredDuringScheduling",
        REQUIRED,
    ),
    (deployment(replica=3), "spec.replica", "'replicas'"),
    (deployment(nodeSelector={"a": "b"}), "spec.nodeSelector", "belongs at spec.template.spec.nodeSelector"),
    (deployment(tolerantions=[]), "spec.tolerantions", "belongs at spec.template.spec.tolerations"),
    (deployment(selector={"app": "web"}), "spec.selector.app", "under matchLabels"),
    (deployment(template={}), "spec.template.spec", "is missing"),
    (container(tolerations=[TOLERATION]), "spec.containers[0].tolerations", "belongs at spec.tolerations"),
    (container(limits={"cpu": 1}), "spec.containers[0].limits", "at spec.containers[].resources.limits"),
    (container(resources={"cpu": 1}), "spec.containers[0].resources.cpu", "under requests or limits"),
    (
        container(env=[{"name": "A", "resources": {}}]),
        "spec.containers[0].env[0].resources",
        "belongs at spec.containers[].resources",
    ),
    (build.pod("p", securityContext={"affinity": {}}), "spec.securityContext.affinity", "at spec.affinity"),
    (
        build.pod("p", nodeSelector={"tolerations": []}),
        "spec.nodeSelector.tolerations",
        "at spec.tolerations",
    ),
    (
        build.pod("p", nodeSelector={"schedulerName": "x"}),
        "spec.nodeSelector.schedulerName",
        "indented too far",
    ),
    (build.pod("p", nodeSelector=None, pool="gpu"), "spec.pool", "under nodeSelector"),
    (build.pod("p") | {"tolerations": []}, "tolerations", "belongs at spec.tolerations"),
    (build.pod("p", tolerations=TOLERATION), "spec.tolerations", "Begin each entry with a dash"),
    (build.pod("p", nodeSelector=[{"a": "b"}]), "spec.nodeSelector", "Remove the dashes"),
    (build.pod("p", nodeSelector={"gpu": True}), "spec.nodeSelector.gpu", "Put it in quotes"),
    (build.pod("p", containers=[]), "spec.containers", "is missing"),
    (
        build.pod("p", memory="16GB"),
        "spec.containers[0].resources.requests.memory",
        "'16GB' is not a quantity",
    ),
    (build.pod("p", cpu=-1), "spec.containers[0].resources.requests.cpu", "negative"),
    (build.pod("p", extra={"gpu": 1}), "spec.containers[0].resources.limits.gpu", "'nvidia.com/gpu'"),
    (build.pod("p", extra={"memroy": 1}), "spec.containers[0].resources.limits.memroy", "'memory'"),
    (build.node("n", extra={"CPU": 1}), "status.allocatable.CPU", "'cpu'"),
    (build.node("n", memory="1,5Gi"), "status.allocatable.memory", "not a quantity"),
    (build.node("n", taints=["a:NoSchedul"]), "spec.taints[0].effect", "Did you mean 'NoSchedule'?"),
    (build.node("n", taints=["a:None"]), "spec.taints[0].effect", "'None' is not allowed"),
    (build.pod("p", tolerations=[{"operator": "exists"}]), "spec.tolerations[0].operator", "'Exists'"),
    (build.pod("p", tolerations=[TOLERATION | {"value": "b"}]), "spec.tolerations[0].value", "Use Equal"),
    (build.pod("p", tolerations=[{"effect": "NoSchedule"}]), "spec.tolerations[0]", "has no key"),
    (node_term(operator="in", values=["b"]), f"{TERM}.operator", "Did you mean 'In'?"),
    (node_term(operator="In"), f"{TERM}.values", "at least one value"),
    (
        build.pod("p", topologySpreadConstraints=[build.spread("a", skew=0)]),
        "spec.topologySpreadConstraints[0].maxSkew",
        "at least 1",
    ),
    (build.pod("p", resourceClaims=[{"name": "a"}]), "spec.resourceClaims[0]", "exactly one of"),
    (
        build.pod("p", resourceClaims=[{"name": "a", "source": {"resourceClaimName": "c"}}]),
        "spec.resourceClaims[0].source",
        "older form",
    ),
    (build.claim("c") | {"spec": {"resourceClassName": "gpu"}}, "spec.resourceClassName", "older form"),
    (build.pod("p") | {"status": {"startTime": "today"}}, "status.startTime", "not a time"),
    (deployment(replicas="3"), "spec.replicas", "Remove the quotes"),
    (deployment(replicas=10**9), "spec.replicas", "at most 150,000"),
    (deployment(replicas="{{ .Values.n }}"), "spec.replicas", "helm template"),
    (build.pod("p", nodeSelector={"a": "${POOL}"}), "spec.nodeSelector.a", "envsubst"),
    (build.pod("p", nodeSelector={"a": "$POOL"}), "spec.nodeSelector.a", "envsubst"),
    (build.pod("p", nodeSelector={"a": "<no value>"}), "spec.nodeSelector.a", "helm template"),
    (node_term(operator="NotIn", values=["n1,n2"]), f"{TERM}.values[0]", "List each"),
    (build.pod("p", extra={"a.io/b": 0.5}), "spec.containers[0].resources.limits.a.io/b", "whole units"),
    (
        container(resources={"requests": {"a.io/b": 1}, "limits": {"a.io/b": 2}}),
        "spec.containers[0].resources.requests.a.io/b",
        "must equal its limit of 2",
    ),
    (container(resources={"claims": [{"name": "gpu"}]}), "spec.containers[0].resources.claims", "no entry"),
    (
        build.pod("p", securityContext={"hostNetwork": True}),
        "spec.securityContext.hostNetwork",
        "at spec.host",
    ),
    (build.pod("p", dnsConfig={"nodeName": "n"}), "spec.dnsConfig.nodeName", "at spec.nodeName"),
    (container(livenessProbe={"ports": []}), "spec.containers[0].livenessProbe.ports", "containers[].ports"),
    (
        container(volumeMounts=[{"volumes": []}]),
        "spec.containers[0].volumeMounts[0].volumes",
        "at spec.volumes",
    ),
    (build.pod("p") | {"kind": "pod"}, "kind", "Did you mean 'Pod'?"),
    (deployment() | {"kind": "Deploymnet"}, "kind", "Did you mean 'Deployment'?"),
    (deployment() | {"apiVersion": "v1"}, "apiVersion", "is in apps/v1"),
    (build.claim("c") | {"apiVersion": "resource.k8s.io/v1alpha2"}, "apiVersion", "v1, v1beta2 or v1beta1"),
    (selecting("device.driver =="), CEL, "does not compile"),
    (selecting("device.atributes['a'].b"), CEL, "Did you mean 'attributes'?"),
    (selecting("true && " * 2000 + "true"), CEL, "longer than"),
    (selecting("[1]" + ".map(x, [x] + [x] + [x])" * 12 + " == []"), CEL, "could cost more"),
    (
        build.claim("c", {"name": "gpu", "deviceClassName": "gpu"}),
        "spec.devices.requests[0].deviceClassName",
        "belongs at spec.devices.requests[].exactly.deviceClassName",
    ),
    (
        build.claim("c", constraints=[{"requests": ["gpus"], "matchAttribute": "a/b"}]),
        "spec.devices.constraints[0].requests",
        "Did you mean 'gpu'?",
    ),
    (build.resource_slice("n", [{"name": "a", "basic": {}}]), "spec.devices[0].basic", "v1beta1 only"),
    (
        build.resource_slice("n", [build.device("a", attributes={"v": {"version": "1.x"}})]),
        "spec.devices[0].attributes.v.version",
        "not a semantic version",
    ),
]


@pytest.mark.parametrize(
    ("manifest", "field", "hint"), MISTAKES, ids=[field[-40:] for _, field, _ in MISTAKES]
)
def test_a_mistake_is_named_in_yaml_json_and_dictionaries(refusal, manifest, field, hint):
    with pytest.raises(pf.InputError) as caught:
        pf.from_objects(manifest)
    after_a_good_one = json.dumps([build.pod("good"), manifest])
    for error in (caught.value, refusal(yaml.safe_dump(manifest)), refusal(after_a_good_one)):
        assert error.obj.startswith(manifest["kind"])
        assert error.obj.endswith(manifest["metadata"]["name"])
        assert error.field == field
        assert hint in error.problem


def test_a_mistake_typed_into_a_dump_is_found_too(refusal):
    pod = build.pod("p", on="n", tolerations=[{"key": "a", "efect": "NoExecute"}])
    pod["metadata"]["uid"] = "1"
    assert "Pod default/p: spec.tolerations[0].efect: " in str(refusal(json.dumps(pod)))


def test_a_field_that_slipped_deep_into_an_unread_one(refusal):
    pod = container(livenessProbe={"httpGet": {"port": 80, "resources": {"limits": {"cpu": 1}}}})
    assert refusal(yaml.safe_dump(pod)).field == "spec.containers[0].livenessProbe.httpGet.resources"


POD = yaml.safe_dump(build.pod("p"))
DUMP = {"apiVersion": "v1", "items": [build.node("a"), build.node("b")], "kind": "List"}
TEXTS = {
    "helm value": (POD + "  nodeName: {{ .Values.node }}\n", "{{ .Values.node }} is a template"),
    "helm block": (
        "{{- if .Values.on }}\n" + POD + "{{- end }}\n",
        "line 1: {{- if .Values.on }} is a template",
    ),
    "helm name": (
        POD.replace("name: p", "name: a-{{ .Release.Name }}"),
        "metadata.name: {{ .Release.Name }}",
    ),
    "jinja in json": ('{"kind": "Pod", "spec": {{ spec }} }', "{{ spec }} is a template"),
    "cut json": (json.dumps(DUMP)[:-40], "cut off"),
    "cut yaml": (yaml.safe_dump(DUMP).removesuffix("kind: List\n"), "cut off"),
    "cut in a string": (POD + '  nodeName: "a', "cut off"),
    "cut gzip": (gzip.compress(POD.encode())[:-9], "cut off"),
    "cut utf-16": (POD.encode("utf-16")[:-1], "not UTF-8 or UTF-16"),
    "comma": ('{"kind": "Pod"\n "spec": {}}', "line 2 is not valid JSON"),
    "tab": (POD + "\tnodeName: a\n", "indented with a tab"),
    "indentation": (POD + " nodeName: a\nstatus: {}\n", "line 14 is not valid YAML"),
    "no separator": (POD + yaml.safe_dump(build.node("n")), "Put a line of ---"),
    "two dumps": (yaml.safe_dump(DUMP) + yaml.safe_dump(DUMP | {"items": []}), "Put a line of ---"),
    "key twice": (POD + "  nodeName: a\n  nodeName: b\n", "spec.nodeName: is given twice"),
    "no-break space": (POD.replace("kind: ", "kind:\xa0"), "Line 2 has a no-break space"),
    "small list": (yaml.safe_dump(DUMP | {"kind": "list"}), "kind: must be List"),
    "padded name": (json.dumps(build.pod("p", namespace="ml ")), "'ml ' begins or ends with a space"),
    "full-width kind": (POD.replace("Pod", "\uff30\uff4f\uff44"), "Did you mean 'Pod'?"),
    "no kind": (POD.replace("kind: Pod\n", ""), "kind: is missing"),
    "no name": (POD.replace("  name: p\n", ""), "metadata.name: is missing"),
    "unknown alias": (POD + "  tolerations: *all\n", "*all has no finished anchor"),
    "alias to itself": ("&a [*a]", "*a has no finished anchor"),
    "empty": (" \n", "is empty"),
    "table": ("NAME  STATUS\nn1    Ready\n", "-o json"),
    "latin-1": ("kind: Pod # \xe9\n".encode("latin-1"), "line 1 is not UTF-8"),
    "binary": (b"\x89PNG\r\n\x1a\n", "not UTF-8"),
    "nothing of use": ("{kind: Secret, apiVersion: v1}", "has no node, pod or other object"),
    "deep yaml": ("a: " + "[" * 100_000, "nested deeper than the limit"),
    "deep json": ('{"a":' * 100_000, "nested deeper than the limit"),
    "huge number": (POD + "  priority: " + "9" * 5000, "must be a whole number"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_bad_text(refusal, name):
    content, expected = TEXTS[name]
    assert expected in str(refusal(content))


def test_paths_that_give_nothing(write, tmp_path):
    (tmp_path / "empty").mkdir()
    write(POD, "dump.yaml")
    for path, expected in (("dump.yml", "Did you mean 'dump.yaml'"), ("empty", "has no file that ends in")):
        with pytest.raises(pf.InputError, match=expected):
            pf.load(tmp_path / path)
    with pytest.raises(pf.InputError, match="A path is empty"):
        pf.load("")


@pytest.mark.parametrize(
    "objects", ["kind: Pod", 3, [3], [{"a": 1}], [{"kind": 3}], [{"kind": "List", "items": 3}]]
)
def test_arguments_that_are_no_manifests(objects):
    with pytest.raises(pf.InputError):
        pf.from_objects(objects)


def test_an_unknown_name_in_an_edit():
    with pytest.raises(pf.InputError, match="Did you mean 'node-1'"):
        pf.from_objects(build.node("node-1")).drain("node1")


@pytest.mark.parametrize(
    ("spec", "caveat"),
    [
        ({"thermalBudget": 3}, "does not know the field spec.thermalBudget of Pod default/p,"),
        ({"volumes": [{"gcePersistentDisk": {"pdName": "a"}}]}, "the field spec.volumes[].gcePersistentDisk"),
    ],
)
def test_a_field_that_could_matter_is_a_caveat(spec, caveat):
    (found,) = pf.from_objects([build.node("n"), build.pod("p", **spec)]).caveats
    assert caveat in found


def test_a_new_field_on_every_pod_is_one_caveat_and_hides_no_mistake():
    pods = [build.pod(f"p{i}", thermalBudget=3) for i in range(50)]
    store = read_text(json.dumps(pods))
    assert len(list(store)) == 50
    assert ["Pod default/p0 and many more" in gap for gap in store.gaps] == [True]
    with pytest.raises(pf.InputError, match="nodeSelecter"):
        read_text(json.dumps([*pods, build.pod("bad", thermalBudget=3, nodeSelecter={})]))


def peak_bytes(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"], ids=["lists", "merges"])
def test_aliases_are_refused_before_they_expand(refusal, level):
    lines = [f"a{n + 1}: &a{n + 1} " + level.format(", ".join([f"*a{n}"] * 9)) for n in range(30)]
    error, peak = peak_bytes(lambda: refusal("\n".join(["a0: &a0 {x: y}", *lines])))
    assert "limit of 5,000,000 values" in error.problem
    assert peak < 2**24


def test_gzip_is_refused_before_it_fills_the_memory(refusal):
    error, peak = peak_bytes(lambda: refusal(gzip.compress(b" " * 2**22) * 50))
    assert "the limit for a gzip file" in error.problem
    assert peak < 1.5 * limits.GZIP_GROWTH * 50 * 2**12


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "sparse.json").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(pf.InputError, match="larger than 4GiB"):
        pf.load(tmp_path / "sparse.json")


@pytest.mark.parametrize(
    ("limit", "content"), [("YAML_BYTES", POD), ("OBJECT_BYTES", '{"kind": "ConfigMap"}')]
)
def test_limits_on_size(refusal, monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, 10)
    assert "is larger than 10B" in refusal(content).problem


def test_a_dictionary_that_holds_itself():
    endless = {"kind": "List", "items": []}
    endless["items"].append(endless)
    with pytest.raises(pf.InputError, match="nested deeper"):
        read_objects(endless)
