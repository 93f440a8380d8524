"""The package as users get it, outside the checkout. Only its dependencies come from this environment."""

import os
import subprocess
import sys
import sysconfig
import venv

from projects import REPOSITORY, Project

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def installed(wheel, folder):
    venv.create(folder)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([*PIP, "--python", programs / "python", "install", *OFFLINE, wheel], check=True)
    (packages,) = folder.rglob("site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = [programs / "python", "-c", "from easyfabric import bundled; print(bundled.path(''))"]
    assert subprocess.check_output(where, cwd=folder, text=True).startswith(str(folder.resolve()))
    return programs / "easyfabric"


def wheel_of(source, folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source], check=True)
    return next(folder.glob("*.whl"))


def test_a_wheel_makes_and_builds_projects(tmp_path):
    easyfabric = installed(wheel_of(REPOSITORY, tmp_path), tmp_path / "environment")
    for name, flags in (("sample", []), ("empty", ["--empty"])):
        subprocess.run([easyfabric, "init", tmp_path / name, *flags], check=True)
        subprocess.run([easyfabric, "build"], cwd=tmp_path / name / "metadata", check=True)
        assert "unused configuration" not in (tmp_path / name / "logs/dbt.log").read_text(encoding="utf-8")
        assert (tmp_path / name / "target/run_results.json").exists()
    assert len(Project(tmp_path / "sample").records("Silver.dbo", "int_customers")) == 8
    assert not [*(tmp_path / "empty").glob("models/gold/*"), *(tmp_path / "empty").glob("lakehouse/Bronze/Files/*")]
    for name in (".gitignore", ".github/workflows/check.yml", ".vscode/settings.json", ".schemas/object.json"):
        assert (tmp_path / "empty" / name).exists()


def test_a_git_url_carries_the_sample(tmp_path):
    # A repository of the files that .gitignore lets in, so that this also runs where the source is no checkout.
    remote = tmp_path / "remote.git"
    subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
    git = ["git", f"--git-dir={remote}", f"--work-tree={REPOSITORY}", "-c", "user.name=test", "-c", "user.email=test"]
    for arguments in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=All"]):
        subprocess.run([*git, *arguments], cwd=REPOSITORY, check=True)
    easyfabric = installed(wheel_of(f"git+{remote.as_uri()}", tmp_path), tmp_path / "environment")
    subprocess.run([easyfabric, "init", tmp_path / "sample"], check=True)
    for name in ("lakehouse/Bronze/Files/webshop/orders.parquet", "models/gold/factsales.sql", "macros/sweep.sql"):
        assert (tmp_path / "sample" / name).exists()
