"""The package as users install it, away from the checkout."""

import subprocess
import sys
import sysconfig
import zipfile

import pytest
from projects import REPOSITORY, assert_same_results

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def install(folder, requirement):
    """A new environment with omoptwin of its own. It borrows the libraries, but not the `.pth`
    file that points to the checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = ["--python", folder / "bin/python"]
    subprocess.run(
        [*PIP, *python, "install", *OFFLINE, "--ignore-installed", requirement], check=True
    )
    assert (packages / "omoptwin/pipeline/Snakefile").exists()
    return folder / "bin/omoptwin"


def test_from_a_wheel(tmp_path, small, clean):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, REPOSITORY], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    small.command = [install(tmp_path / "environment", wheel)]
    assert small.attempt("check").text.endswith("No problems found.\n")
    assert "prepare:trial" not in small.run().jobs
    assert_same_results(small, clean)

    small.run("--report", "report.zip")
    with zipfile.ZipFile(small.folder / "report.zip") as archive:
        assert "It holds aggregates only" in archive.read("report/report.html").decode()
    for private in (
        "work/training/trial",
        "studies/trial/synthetic.parquet",
        "studies/trial/private",
    ):
        assert (small.results / private).stat().st_mode & 0o077 == 0


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="Not a git checkout")
def test_from_a_git_url(tmp_path, small):
    small.command = [install(tmp_path / "environment", f"git+file://{REPOSITORY}")]
    assert small.attempt("init", ".").errors == [
        "Error: config.yaml exists already. Edit it, or choose another folder."
    ]
    assert small.attempt("init", "new project").status == 0
    small.folder /= "new project"
    assert "Study glucose: " in small.attempt("check").text
    assert "train:glucose" in small.run("--dry-run").jobs
