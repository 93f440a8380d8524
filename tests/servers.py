"""Real servers for tests, on free loopback ports. One that cannot be had skips the test, which fails in CI."""

import base64
import ctypes.util
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

AZURITE_VERSION = "3.35.0"
DATASETTE = "datasette==0.65.7"
# SAP's CAP, for tests only. On sql.js it needs no compiler, and runs on Node 20.
ODATA_PACKAGES = (
    "@sap/cds@9.9.3",
    "@cap-js/sqlite@2.4.2",
    "sql.js@1.13.0",
    "express@4.22.3",
    "oauth2-mock-server@8.2.3",
)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "easyfabric-tests"
# `pytest --quick` turns this off.
ARE_ALLOWED = True


@dataclass(frozen=True)
class Azurite:
    port: int
    account: str
    key: str

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}/{self.account}"

    @property
    def connection_string(self):
        return (
            f"DefaultEndpointsProtocol=http;AccountName={self.account};AccountKey={self.key};"
            f"BlobEndpoint={self.endpoint};"
        )


@dataclass(frozen=True)
class Postgres:
    port: int
    password: str

    @property
    def url(self):
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/postgres"


@dataclass(frozen=True)
class MariaDb:
    port: int
    password: str
    # Self-signed, for the name localhost.
    certificate: Path

    @property
    def url(self):
        return f"mysql://root:{self.password}@127.0.0.1:{self.port}/shop"


@dataclass(frozen=True)
class OpenSsh:
    port: int
    user: str
    # It holds the host keys, the user's private key `user`, and `home`, where a session starts.
    folder: Path


def require_allowed():
    if not ARE_ALLOWED:
        pytest.skip("the quick tests start no server and install nothing")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def azurite():
    """Azurite's blob service, empty and in memory, with an account key of its own."""
    node = shutil.which("node") or pytest.skip("Azurite needs Node.js, which is not on PATH")
    script = _azurite_script()
    server = Azurite(free_port(), "devstoreaccount1", base64.b64encode(secrets.token_bytes(64)).decode())
    command = [node, script, "--blobHost", "127.0.0.1", "--blobPort", server.port, "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{server.account}:{server.key}"}
    with (
        tempfile.TemporaryDirectory() as folder,
        running("Azurite", command, "successfully listens", cwd=folder, env=environment),
    ):
        yield server


@contextmanager
def postgres(*settings):
    """An empty PostgreSQL cluster that asks for a password. Each setting is `name=value`."""
    programs = postgres_programs()
    server = Postgres(free_port(), secrets.token_hex(12))
    with tempfile.TemporaryDirectory() as folder:
        data, password_file = Path(folder, "data"), Path(folder, "password")
        password_file.write_text(server.password)
        options = {"cwd": folder, "env": os.environ | {"LC_ALL": "C"}}
        if _is_root():
            import pwd

            # PostgreSQL does not run as root.
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, password_file):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        initdb = [programs / "initdb", "-D", data, "-U", "postgres", "-E", "UTF8", "--no-sync"]
        _run("PostgreSQL cannot be set up", [*initdb, "-A", "scram-sha-256", "--pwfile", password_file], **options)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", server.port, "-k", "", "-F"]
        command += [f"--{setting}" for setting in settings]
        with running("PostgreSQL", command, "ready to accept connections", **options):
            yield server


@contextmanager
def mariadb():
    """An empty MariaDB that asks for a password and offers TLS, in the time zone +05:30."""
    install, daemon = _mariadb_programs()
    with tempfile.TemporaryDirectory() as folder:
        server = MariaDb(free_port(), secrets.token_hex(12), Path(folder, "certificate.pem"))
        key, setup = Path(folder, "key.pem"), Path(folder, "setup.sql")
        failure = "MariaDB cannot be set up"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
        _run(failure, [*request, "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", server.certificate])
        setup.write_text(f"alter user root@localhost identified by '{server.password}';\n")
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        options += ["--user=root"] * _is_root()
        _run(failure, [install, *options, "--skip-test-db"])
        options += ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket"]
        options += [f"--ssl-cert={server.certificate}", f"--ssl-key={key}", f"--init-file={setup}"]
        options += ["--default-time-zone=+05:30", "--innodb-flush-log-at-trx-commit=0"]
        with running("MariaDB", [daemon, *options], "ready for connections", stop=signal.SIGTERM):
            yield server


@contextmanager
def openssh():
    """OpenSSH with its own settings, keys and list of users, so that no account of this machine can sign in."""
    if sys.platform != "linux":
        pytest.skip("OpenSSH's server is taken from Debian's packages")
    # Root could read every folder, so the server does not run as root.
    uid, gid = (65534, 65534) if _is_root() else (os.getuid(), os.getgid())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        server, (daemon, nss_wrapper) = OpenSsh(free_port(), "sftp-tester", folder), _openssh_programs(folder)
        (folder / "home").mkdir()
        (folder / "passwd").write_text(f"{server.user}:*:{uid}:{gid}::{folder}/home:/bin/sh\n")
        (folder / "group").write_text(f"{server.user}:*:{gid}:\n")
        for key, kind in {"ed25519": "ed25519", "ecdsa": "ecdsa", "user": "ed25519"}.items():
            _run("No key can be made", ["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", folder / key])
        settings = [
            f"ListenAddress 127.0.0.1:{server.port}",
            f"HostKey {folder}/ed25519",
            f"HostKey {folder}/ecdsa",
            f"AuthorizedKeysFile {folder}/user.pub {folder}/authorized_keys",
            "Subsystem sftp internal-sftp",
            *("PidFile none", "StrictModes no", "UsePAM no", "PasswordAuthentication no", "DisableForwarding yes"),
        ]
        (folder / "config").write_text("\n".join(settings) + "\n")
        users = {"NSS_WRAPPER_PASSWD": f"{folder}/passwd", "NSS_WRAPPER_GROUP": f"{folder}/group"}
        options = {"env": users | {"LD_PRELOAD": str(nss_wrapper)}}
        if _is_root():
            options |= {"user": uid, "group": gid, "extra_groups": []}
            for path in (folder, *folder.iterdir()):
                os.chown(path, uid, gid)
        command = [daemon, "-D", "-e", "-f", folder / "config"]
        with running("OpenSSH", command, "Server listening", stop=signal.SIGTERM, **options):
            yield server


def _openssh_programs(folder):
    """Return sshd and nss_wrapper. Debian's packages are only unpacked, as installing sshd adds a service."""
    failure, packages = "OpenSSH's server cannot be had", CACHE / "openssh"
    wanted = ("openssh-server", "libnss-wrapper")
    if not (shutil.which("ssh-keygen") and all(list(packages.glob(f"{name}_*.deb")) for name in wanted)):
        if _can_use_apt():
            _apt_install("openssh-client", "libwrap0")
        packages.mkdir(parents=True, exist_ok=True)
        _run(failure, ["apt-get", "download", *wanted], cwd=packages)
    for name in wanted:
        _run(failure, ["dpkg-deb", "-x", max(packages.glob(f"{name}_*.deb")), folder / "debian"])
    return folder / "debian/usr/sbin/sshd", next(folder.glob("debian/usr/lib/*/libnss_wrapper.so*"))


@contextmanager
def datasette(database):
    """Yield the URL at which Datasette serves this SQLite file, three rows to a page."""
    port = free_port()
    command = [python_with(DATASETTE), "-m", "datasette", "serve", database, "--host", "127.0.0.1", "--port", port]
    with running("Datasette", [*command, "--setting", "default_page_size", 3], "Uvicorn running"):
        yield f"http://127.0.0.1:{port}/{database.stem}/"


@contextmanager
def odata():
    """Yield the URL of an empty OData 4 service, and that of the OAuth server whose tokens it asks for."""
    node = shutil.which("node") or pytest.skip("CAP needs Node.js, which is not on PATH")
    environment = os.environ | {"NODE_PATH": str(npm_packages("odata", *ODATA_PACKAGES))}
    port, token_port = free_port(), free_port()
    command = [node, Path(__file__).parent / "api/odata_service/server.js", port, token_port]
    with (
        tempfile.TemporaryDirectory() as folder,
        running("CAP", command, "The shop is open", cwd=folder, env=environment),
    ):
        yield f"http://127.0.0.1:{port}/shop/", f"http://127.0.0.1:{token_port}/token"


def _mariadb_programs():
    def installed():
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        programs = [shutil.which(name, path=path) for name in ("mariadb-install-db", "mariadbd", "my_print_defaults")]
        return programs[:2] if all(programs) else None

    if not installed() and _can_use_apt():
        # Unlike mariadb-server, these start no service.
        _apt_install("mariadb-server-core", "mariadb-client-core")
    return installed() or pytest.skip("MariaDB is not installed: mariadbd or mariadb-install-db is not on PATH")


def _azurite_script():
    return npm_packages("azurite", f"azurite@{AZURITE_VERSION}") / "azurite/dist/src/blob/main.js"


def npm_packages(name, *packages):
    """Return a node_modules that has these packages. The first one's version names its folder."""
    home = CACHE / f"{name}-{packages[0].rpartition('@')[2]}"
    if not home.exists():
        npm = shutil.which("npm") or pytest.skip(f"{name} is installed with npm, which is not on PATH")
        CACHE.mkdir(parents=True, exist_ok=True)
        # Installed aside and then renamed, so that test processes that start together see all of it or none.
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            install = [npm, "install", "--prefix", draft, "--no-audit", "--no-fund", "--ignore-scripts"]
            _run(f"{name} cannot be installed", [*install, *packages])
            try:
                draft.rename(home)
            except OSError:
                if not home.exists():
                    raise
    return home / "node_modules"


def python_with(requirement, version=None):
    """Return a Python that has these packages, in an environment of its own, so that they cannot clash with ours."""
    if os.name == "nt":
        pytest.skip(f"the environment for {requirement} is made under a POSIX file lock")
    home = CACHE / (requirement.replace("==", "-").replace(" ", "-") + (f"-python{version}" if version else ""))
    python = home / "bin/python"
    if not (home / "installed").exists():
        import fcntl

        CACHE.mkdir(parents=True, exist_ok=True)
        failure = f"{requirement} cannot be installed"
        with (CACHE / f"{home.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "installed").exists():
                _run(failure, [_python(version) if version else sys.executable, "-m", "venv", "--clear", home])
                _run(failure, [python, "-m", "pip", "install", "--no-compile", *requirement.split()])
                (home / "installed").touch()
    return python


def _python(version):
    """Return a Python of this minor version: this one, pyenv's, one on PATH, or else conda-forge's."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    conda = CACHE / f"python-{version}"
    candidates = [
        sys.executable,
        *pyenv.glob(f"versions/{version}.*/bin/python"),
        f"python{version}",
        conda / "bin/python",
    ]
    for python in filter(None, map(shutil.which, candidates)):
        if subprocess.run([python, "-V"], capture_output=True, text=True).stdout.startswith(f"Python {version}."):
            return python
    create = ["micromamba", "create", "-y", "-p", conda, "--override-channels", "-c", "conda-forge"]
    _run(f"Python {version} is not on PATH, and cannot be installed", [*create, f"python={version}"])
    return conda / "bin/python"


def java():
    if not shutil.which("java") and _can_use_apt():
        _apt_install("default-jre-headless")
    return shutil.which("java") or pytest.skip("Apache Spark needs Java, which is not on PATH")


def chromium():
    def installed():
        return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

    if not installed() and _can_use_apt():
        _apt_install("chromium")
    return installed() or pytest.skip("chromium is not on PATH")


def sql_server_driver_libraries():
    """Microsoft's driver needs these on Linux, and its wheel does not bring them."""
    for library, package in {"ltdl": "libltdl7", "gssapi_krb5": "libgssapi-krb5-2"}.items():
        if sys.platform == "linux" and not ctypes.util.find_library(library):
            _apt_install(package) if _can_use_apt() else pytest.skip(f"mssql-python needs {package}")


def _can_use_apt():
    return _is_root() and shutil.which("apt-get")


def _apt_install(*packages):
    import fcntl

    CACHE.mkdir(parents=True, exist_ok=True)
    failure, environment = f"{packages[0]} cannot be installed", os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    # apt fails, rather than waits, while another test process uses it.
    with (CACHE / "apt.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _run(failure, ["apt-get", "update"])
        _run(failure, ["apt-get", "install", "-y", "--no-install-recommends", *packages], env=environment)


def postgres_programs():
    def installed():
        on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        return next((path.parent for path in [*on_path, *debian, *CACHE.glob("postgres/bin/initdb")]), None)

    failure = "PostgreSQL cannot be installed"
    if not installed() and _can_use_apt():
        _apt_install("postgresql")
    elif not installed() and shutil.which("micromamba"):
        create = ["micromamba", "create", "-y", "-p", CACHE / "postgres", "--override-channels", "-c", "conda-forge"]
        _run(failure, [*create, "postgresql"])
    return installed() or pytest.skip("PostgreSQL is not installed: initdb is not on PATH or in /usr/lib/postgresql")


def _is_root():
    return os.name == "posix" and os.geteuid() == 0


def _run(failure, command, **options):
    require_allowed()
    try:
        subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, timeout=600, **options)
    except (OSError, subprocess.SubprocessError) as error:
        pytest.skip(f"{failure}: {str(getattr(error, 'stderr', None) or error)[-500:]}")


@contextmanager
def running(name, command, ready, stop=signal.SIGINT, **options):
    require_allowed()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )
        try:
            deadline = time.monotonic() + 120
            while ready not in (said := log.read_text(errors="replace")):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.skip(f"{name} did not start: {said[-500:]}")
                time.sleep(0.05)
            yield
        finally:
            # SIGINT is PostgreSQL's fast shutdown, which does not wait for clients.
            process.send_signal(stop if os.name == "posix" else signal.SIGTERM)
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
