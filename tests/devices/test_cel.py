import msgspec
import pytest

from podfit.devices.cel import compiled
from podfit.model import api
from podfit.model.errors import InputError

GPU = 'device.attributes["gpu.example.com"]'
MEMORY = 'device.capacity["gpu.example.com"].memory'


def device(**attributes):
    attributes = {
        "model": {"string": "H100"},
        "index": {"int": 0},
        "driverVersion": {"version": "1.10.0+build"},
        "links": {"strings": ["a", "b"]},
        "other.example.com/root": {"string": "pci0"},
    } | attributes
    body = {"name": "gpu-0", "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}}
    return msgspec.convert(body, api.Device)


def run(expression, **attributes):
    return compiled(expression).run("gpu.example.com", device(**attributes))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f'{GPU}.model == "H100" && {GPU}.index == 0', True),
        (f'{MEMORY} == quantity("81920Mi")', True),
        (f'{MEMORY}.isGreaterThan(quantity("80G"))', True),
        (f'{MEMORY}.compareTo(quantity("81Gi")) >= 0', False),
        (f'{MEMORY}.sub(quantity("79Gi")).add(1).asInteger() == 1073741825', True),
        ('quantity("1500m").isInteger() || quantity("-1").sign() != -1', False),
        ('quantity("1500m").asApproximateFloat() == 1.5', True),
        ('isQuantity("1Gi") && !isQuantity("1GB")', True),
        (f'{GPU}.driverVersion.isGreaterThan(semver("1.9.0"))', True),
        (f'{GPU}.driverVersion == semver("v01.10", true)', True),
        (f"{GPU}.driverVersion.minor() == 10", True),
        ('semver("1.0.0-rc.2").isLessThan(semver("1.0.0-rc.10"))', True),
        ('isSemver("1.0") || !isSemver("1.0", true)', False),
        (f'{GPU}.links.includes("b") && {GPU}.model.includes("H100")', True),
        ("[1, 2].sum() == 3 && [1, 2].isSorted() && [1, 2].max() == 2", True),
        ('device.attributes["other.example.com"].root == "pci0"', True),
        ('has(device.attributes["absent.example.com"].root)', False),
        (
            '"absent.example.com" in device.attributes && device.attributes["absent.example.com"].x == 1',
            False,
        ),
        ('"other.example.com" in device.attributes', True),
        (f'cel.bind(g, {GPU}, g.?ecc.orValue(true) && g.model.lowerAscii() == "h100")', True),
        ("device.allowMultipleAllocations", False),
        (f'{GPU}.links.indexOf("b") == 1 && {GPU}.links.lastIndexOf("z") == -1', True),
        ("[2, 1, 1].distinct().sort() == [1, 2] && lists.range(3).reverse()[0] == 2", True),
        ("[[1], [2]].flatten().slice(0, 1) == [2]", False),
        (f"{GPU}.index.includes(false)", False),
        (f'sets.intersects({GPU}.links, ["b", "c"])', True),
        ('"a.indexOf(" == "a.index" + "Of(" && "device.capacity".size() == 15', True),
    ],
)
def test_selectors(expression, expected):
    assert run(expression) is expected


@pytest.mark.parametrize(
    "expression",
    [f'{GPU}.model == "H100"', f'{GPU}["model"].startsWith("H")', f'{GPU}.exists(k, {GPU}[k] == "H100")'],
)
def test_devices_share_a_result_only_where_they_agree_on_what_is_read(expression):
    assert [run(expression), run(expression, model={"string": "L4"})] == [True, False]


def test_a_failure_at_run_time_gives_its_message():
    assert run(f"{GPU}.ecc") == 'no such key "ecc"'
    assert "not true or false" in run(f"{GPU}.index")
    assert run(f'{GPU}.driverVersion == "1.10.0"') == "a version cannot be compared with text; use semver()"
    assert run(f'{GPU}.model.find("(") == ""') == "'(' is not a regular expression"


def test_the_runtimes_own_limit_is_no_verdict():
    hundred = list(range(101))
    with pytest.raises(InputError, match="podfit cannot run"):
        run(f"{hundred}.all(a, {hundred}.all(b, a + b >= 0))")


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("device.driver ==", "does not compile"),
        ('device.drivr == "x"', "Did you mean 'driver'"),
        (f'{MEMORY} >= quantity("1Gi")', "does not compile"),
        ("1 + 1", "true or false"),
        ("true" + " " * 11_000, "longer than"),
        ('cel.bind(a, "xx", ' + "cel.bind(a, a + a, " * 40 + 'a == ""' + ")" * 41, "cost"),
        ("lists.range(100000).distinct().size() > 0", "cost"),
        ("1 < 2.5 && absent", "does not compile"),
        ('url("https://example.com").getHost() == ""', "`url` in a way that podfit cannot run"),
        ('format.dns1123Label().validate("a").hasValue()', "podfit cannot run"),
        ('{"a": 1}.transformMap(k, v, v).size() == 1', "podfit cannot run"),
        (f"lists.range({GPU}.index).size() == 0", "podfit cannot run"),
    ],
    ids=lambda text: text[:20],
)
def test_refused_expressions(expression, problem):
    with pytest.raises(InputError, match=problem):
        compiled(expression)
