"""Runs vl-convert in processes of its own, each of which ends with its job.

Its JavaScript engine reserves more address space than `ulimit -v` often allows, and then aborts the whole process.
Bundling needs no engine, but holds the GIL for seconds.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

_PATIENCE = 120
_SVGS = """
import json, sys, vl_convert
if sys.platform != "win32":
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
json.dump([vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]) for spec in json.load(sys.stdin)], sys.stdout)
"""
_BUNDLE = (
    "import json, sys, vl_convert; json.dump(vl_convert.javascript_bundle(json.load(sys.stdin)), sys.stdout)"
)


class ConversionError(Exception):
    """The message is a clause that says why vl-convert gave nothing."""


def svgs_of(specs: Sequence[dict[str, Any]]) -> list[str]:
    """Draws Vega-Lite specs. Give all at once, since starting takes longer than drawing."""
    return list(_converted(_SVGS, specs)) if specs else []


@cache
def vega_bundle() -> "Future[str]":
    """Starts to make a JavaScript module of about 900 KB, which exports `vegaEmbed` and sets it on `window`."""
    pool = ThreadPoolExecutor(1, "podfit-bundle")
    # The result is kept, so a notebook's stop button must not reach its process.
    future = pool.submit(
        _converted, _BUNDLE, "window.vegaEmbed = vegaEmbed; export { vegaEmbed }", apart=True
    )
    pool.shutdown(wait=False)
    return future


def _converted(program: str, given: object, *, apart: bool = False) -> Any:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", program],
            input=json.dumps(given).encode(),
            capture_output=True,
            timeout=_PATIENCE,
            check=False,
            start_new_session=apart,
        )
    except subprocess.TimeoutExpired:
        raise ConversionError(f"the chart renderer did not finish within {_PATIENCE} seconds") from None
    except OSError as error:
        raise ConversionError(f"the chart renderer could not be started ({error.strerror})") from None
    if not done.returncode:
        return json.loads(done.stdout)
    complaint = done.stderr.decode(errors="replace").strip()
    if "out of memory" in complaint:
        raise ConversionError("the chart renderer could not reserve its memory, as happens under `ulimit -v`")
    cause = f"signal {-done.returncode}" if done.returncode < 0 else complaint.rpartition("\n")[2]
    raise ConversionError(f"the chart renderer failed ({cause})")
