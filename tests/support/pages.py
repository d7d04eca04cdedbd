"""Opening a file in Chromium, and clusters whose names try to be markup."""

from contextlib import contextmanager

from tests.support import build
from tests.support.needs import chromium

MARKUP = "</script><b>"


def cluster_named(word=MARKUP):
    """Manifests with the word in every name that is shown. Lifting one taint lets the pending pod in."""
    node, tainted = f"{word}node", {"key": f"{word}key", "value": word, "effect": "NoSchedule"}
    return [
        build.node(node, zone=f"{word}zone", labels={"pool": f"{word}pool"})
        | {"spec": {"taints": [tainted]}},
        build.device_class(),
        build.resource_slice(node, [build.device(f"{word}gpu", model=word)]),
        build.claim(f"{word}claim"),
        build.pod(f"{word}running", on=node),
        build.pod(f"{word}pending", claims=[f"{word}claim"]),
    ]


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    program = chromium()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as running:
        yield running


@contextmanager
def opened(running, file, **options):
    """The file's page. Leaving the block fails after any console error, or any request beyond the file."""
    faults, address = [], file.as_uri()

    def requested(request):
        if request.url != address and not request.url.startswith(("data:", "blob:")):
            faults.append(f"request for {request.url}")

    with running.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", requested)
        page.goto(address)
        yield page
    assert not faults, faults
