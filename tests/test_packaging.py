"""podfit as others install it, run outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.support.needs import ROOT, lacking


def run(*command, cwd, status=0):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=own, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources as they are now, committed or not, in a repository of their own."""
    folder, git = (
        tmp_path_factory.mktemp("repository"),
        shutil.which("git") or lacking("git is not on the PATH"),
    )
    for name in ("toolkit", "data", "notebooks"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=podfit", "-c", "user.email=podfit@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Sources"]):
        run(git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, so that both are tried."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository, cwd=folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_is_typed_and_licensed(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"podfit/py.typed", "podfit/__init__.pyi"} <= set(names)
    assert any(name.endswith("licenses/LICENSE") for name in names)


@pytest.mark.parametrize("source", ["wheel", "git", "editable"])
def test_an_installed_podfit_checks_reports_and_copies_its_notebooks(source, wheel, repository, tmp_path):
    venv.create(environment := tmp_path / "environment")
    python, packages = environment / "bin" / "python", next(environment.glob("lib/*/site-packages"))
    # The libraries are borrowed. A path in a .pth file does not bring the editable podfit along.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    what = {"wheel": wheel, "git": f"git+{repository.as_uri()}", "editable": f"--editable={repository}"}[
        source
    ]
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(python, "-m", "pip", "install", *options, what, cwd=tmp_path)
    assert Path(run(python, "-c", "import podfit; print(podfit.__file__)", cwd=tmp_path)).is_relative_to(
        repository if source == "editable" else packages
    )

    podfit = environment / "bin" / "podfit"
    assert "ml/train cannot place" in run(podfit, "check", "--example", "gpu-cluster", cwd=tmp_path, status=1)
    run(podfit, "lab", "--no-start", cwd=tmp_path)
    copied, own = (
        sorted(p.name for p in f.glob("*.ipynb")) for f in (tmp_path / "podfit-notebooks", ROOT / "notebooks")
    )
    assert copied == own != []
    if source != "editable":
        run(podfit, "report", "--example", "gpu-cluster", cwd=tmp_path, status=1)
        assert "ml/train" in (tmp_path / "podfit-report.html").read_text()
        assert run(
            python, "-c", "import podfit; print(podfit.explore(podfit.example()).cluster)", cwd=tmp_path
        )


def test_the_sources_have_no_links_which_a_checkout_on_windows_would_lose(repository):
    assert [path for path in repository.rglob("*") if path.is_symlink()] == []


def test_every_library_has_a_lower_bound_and_the_environment_installs_them():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert [each for each in project["dependencies"] if ">=" not in each] == []
    assert yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"][-1] == {
        "pip": ["--editable ."]
    }
