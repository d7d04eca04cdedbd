"""A reason names the object that is missing, and claims no more about it than the input shows."""

import pytest

import podfit as pf
from tests.support import build

DEVICES = [build.node("n"), build.device_class(), build.resource_slice("n", 1)]
FROM_TEMPLATE = build.pod("p", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
MOUNTING = build.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([FROM_TEMPLATE], "ResourceClaimTemplate default/one is not in the input"),
        ([FROM_TEMPLATE, build.claim_template("two")], "ResourceClaimTemplate default/one does not exist"),
        ([build.pod("p", claims=["c"])], "claim default/c is not in the input"),
        ([build.pod("p", claims=["c"]), build.claim("other")], "claim default/c does not exist"),
        ([MOUNTING], "claim default/data is not in the input"),
        ([MOUNTING, build.manifest("PersistentVolumeClaim", "other")], "claim default/data does not exist"),
    ],
)
def test_the_reason_for_a_missing_object(objects, reason):
    assert reason in plain(pf.fit(pf.from_objects([*DEVICES, *objects]), "default/p"))


def test_the_reported_files(shared):
    text = plain(pf.check(pf.load(shared / "faults" / "template-other-namespace.yaml")))
    assert "ResourceClaimTemplate shop/one does not exist (a pod cannot use other/one" in text
    assert "solve-0-d" not in text
    text = plain(pf.fit(pf.load(shared / "faults" / "no-claims-in-dump.yaml"), "shop/db-0"))
    assert "claim shop/shared is not in the input" in text
    assert "does not exist" not in text
    assert pf.load(shared / "faults" / "nodeclaim.yaml").caveats == ()
    with pytest.raises(pf.InputError, match=r"resourceClaims\[0\]\.source: is an older form"):
        pf.load(shared / "faults" / "old-claim-source.yaml")


def plain(answer):
    return " ".join(str(answer).replace("`", "").split())
