"""The sftp connection, on real OpenSSH. paramiko's server stands in where a test needs passwords or a faulty server."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import paramiko
import pytest

from easyfabric.errors import DeliveryRefused, MetadataError
from easyfabric.sources.connections import sftp, ssh

ONE, TWO = "sku,qty\nP1,4\n", "sku,qty\nP2,5\n"
PASSWORD = "tea & biscuits"


@pytest.fixture(scope="module")
def server(openssh):
    return openssh


def output(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


class Remote:
    def __init__(self, project, server, name):
        self.project, self.server, self.folder = project, server, server.folder / "home" / name
        self.folder.mkdir()
        self.define()

    def define(self, source_table="*.csv", **keys):
        connection = {
            "ConnectionType": "sftp",
            "Host": "127.0.0.1",
            "Port": self.server.port,
            "User": self.server.user,
            "PrivateKey": "${SFTP_KEY}",
            "HostKey": (self.server.folder / "ed25519.pub").read_text(),
            "Folder": self.folder.name,
        }
        connection = {key: value for key, value in (connection | keys).items() if value is not None}
        self.project.define("stock", connection=connection, SourceTable=source_table)

    def put(self, name, text, modified=1_700_000_000):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (modified, modified))
        return path

    def load(self):
        self.project.load("stock", only=("Bronze.dbo",))
        return [sku for (sku,) in self.project.rows("Bronze.dbo", "stock", "sku")]

    def refusal(self):
        with pytest.raises(DeliveryRefused) as refused:
            self.load()
        return str(refused.value)

    def copies(self):
        folder = self.project.root / "lakehouse/Bronze/Files/stock"
        return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.csv"))


@pytest.fixture
def remote(project, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SFTP_KEY", (server.folder / "user").read_text())
    return Remote(project, server, tmp_path.name)


@pytest.fixture
def fetched(monkeypatch):
    """The names that were downloaded. `before` and `after` run around each download."""

    class Fetched(list):
        before = after = staticmethod(lambda: None)

    names, real = Fetched(), paramiko.SFTPClient.open

    @contextmanager
    def opened(client, path, *arguments):
        names.append(path.rpartition("/")[2])
        names.before()
        with real(client, path, *arguments) as file:
            yield file
        names.after()

    monkeypatch.setattr(paramiko.SFTPClient, "open", opened)
    return names


def test_only_new_and_changed_files_are_fetched(remote, fetched):
    remote.put("a.csv", ONE)
    odd = remote.put("crème $(x) '*.csv", TWO)
    remote.define(Folder=str(remote.folder))
    assert remote.load() == ["P1", "P2"]
    assert remote.load() == ["P1", "P2"]
    assert fetched == ["a.csv", odd.name]
    remote.put("a.csv", ONE.replace("P1", "P3"), 1_700_000_001)
    odd.unlink()
    assert (remote.load(), remote.copies(), fetched[2:]) == (["P3"], ["a.csv"], ["a.csv"])
    doctor = remote.project.command("doctor")
    assert doctor.exit_code == 0 and "t_stock" in doctor.output, doctor.output
    remote.put("a.csv", "sku,qty,bin\nP1,4,north\n")
    update = remote.project.command("scaffold", "--connection", "stock", "--update")
    assert update.exit_code == 0 and "'bin' is new" in update.output, update.output


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("text", [ONE + "P2,5\n", "sku,qty\n"], ids=["grows", "is cut"])
def test_a_file_that_changes_during_the_copy_is_not_loaded(remote, fetched, moment, text):
    remote.put("a.csv", ONE)
    setattr(fetched, moment, lambda: remote.put("a.csv", text))
    assert "changed while it was being copied" in remote.refusal()
    assert remote.copies() == []


@pytest.mark.parametrize("server_is_ahead", [0, -600, 7200])
def test_an_upload_that_pauses_is_not_loaded(remote, during_the_wait, server_is_ahead):
    now = time.time() + server_is_ahead
    remote.put("a.csv", ONE, now)
    during_the_wait.happens = lambda: remote.put("a.csv", ONE + "P2,5\n", now)
    assert "still being written" in remote.refusal()
    assert (remote.copies(), during_the_wait.seconds) == ([], [5])
    remote.put("a.csv", ONE + "P2,5\n")
    assert (remote.load(), during_the_wait.seconds) == (["P1", "P2"], [5])


def test_a_large_file_that_is_cut_halfway_is_not_loaded(remote, monkeypatch):
    path, real = remote.put("a.csv", ONE + "P2,5\n" * 3_000_000), paramiko.SFTPFile.read
    monkeypatch.setattr(paramiko.SFTPFile, "read", lambda *arguments: (real(*arguments), os.truncate(path, 9**7))[0])
    assert "changed while it was being copied" in remote.refusal()
    assert remote.copies() == []


@pytest.mark.parametrize("extra_bytes", [0, 1])
def test_a_server_that_sends_short_blocks_does_not_fill_the_memory(remote, server, monkeypatch, extra_bytes):
    monkeypatch.setattr(sftp, "READ_AHEAD_BYTES", ahead := 1 << 16)
    text = ONE.ljust(8 * ahead + extra_bytes, "\n")
    remote.put("a.csv", text)
    held, real = [], paramiko.SFTPFile.read

    def read(file, size):
        held.append(sum(map(len, file._prefetch_data.values())))
        return real(file, size)

    monkeypatch.setattr(paramiko.SFTPFile, "read", read)
    with stand_in(server, remote.folder, block_bytes=20_000) as (port, _):
        remote.define(Port=port, PrivateKey=None, Password=PASSWORD)
        assert remote.load() == ["P1"]
    assert (remote.project.root / "lakehouse/Bronze/Files/stock/a.csv").read_text() == text
    assert 0 < max(held) <= ahead


def test_links_loops_and_odd_names(remote):
    outside = remote.folder.with_name(remote.folder.name + ".csv")
    outside.write_text(TWO)
    remote.put("in/a.csv", ONE)
    (remote.folder / "in/loop").symlink_to(".")
    (remote.folder / "in/b.csv").symlink_to(remote.put("store/b.txt", TWO))
    remote.define("in")
    assert (remote.load(), remote.copies()) == (["P1", "P2"], ["in/a.csv", "in/b.csv"])
    for name, make, message in [
        ("c.csv", lambda path: path.symlink_to(outside), "leads outside Folder"),
        ("up", lambda path: path.symlink_to(outside.parent), "leads outside Folder"),
        ("c.csv", lambda path: path.symlink_to("c.csv"), "broken link"),
        ("gone", lambda path: path.symlink_to("nowhere"), "broken link"),
        ("c.csv", os.mkfifo, "not a regular file"),
        ("x\\..\\..\\c.csv", lambda path: path.write_text(TWO), "not a valid file name"),
        (os.fsdecode(b"cr\xe8me.csv"), lambda path: path.write_text(TWO), "not UTF-8"),
    ]:
        make(remote.folder / "in" / name)
        assert message in remote.refusal()
        (remote.folder / "in" / name).unlink()
    assert remote.copies() == ["in/a.csv", "in/b.csv"]


def test_a_name_that_is_not_utf8_stops_only_the_object_that_would_read_it(remote):
    remote.put("stock.csv", ONE)
    for name in (b"cr\xe8me.csv", b"caf\xe9/a.csv", b"r\xe9sum\xe9"):
        remote.put(os.fsdecode(name), TWO)
    remote.define("stock*.csv")
    assert remote.load() == ["P1"]
    for source_table in ("crème*.csv", "café"):
        remote.define(source_table)
        assert "has a name that is not UTF-8" in remote.refusal()


def test_a_folder_that_cannot_be_listed_removes_nothing(remote, monkeypatch):
    remote.put("in/a.csv", ONE)
    closed = remote.put("in/north/b.csv", TWO).parent
    remote.put("top.csv", ONE)
    remote.define("in")
    assert remote.load() == ["P1", "P2"]
    closed.chmod(0)
    try:
        assert "north': [Errno 13] Permission denied" in remote.refusal()
        # An object that does not read the folder is not stopped by it, and leaves the copies from it alone.
        remote.define("top.csv")
        assert (remote.load(), remote.copies()) == (["P1"], ["in/a.csv", "in/north/b.csv", "top.csv"])
    finally:
        closed.chmod(0o755)
    monkeypatch.setattr(sftp, "MAX_NAMES", 1)
    assert "more than 1 names" in remote.refusal()
    remote.define(Folder="nowhere")
    assert "No such file" in remote.refusal()


def test_each_form_of_a_host_key_and_a_private_key(remote, server, tmp_path, monkeypatch):
    remote.put("a.csv", ONE)
    fingerprint = output("ssh-keygen", "-l", "-f", server.folder / "ecdsa.pub")
    for host_key in (output("ssh-keyscan", "-p", server.port, "127.0.0.1"), fingerprint, fingerprint.split()[1]):
        remote.define(HostKey=host_key)
        assert remote.load() == ["P1"]

    key = shutil.copy(server.folder / "user", tmp_path / "key")
    output("ssh-keygen", "-p", "-a", "1", "-N", PASSWORD, "-f", key)
    monkeypatch.setenv("SFTP_KEY", key.read_text().replace("\n", " "))
    monkeypatch.setenv("SFTP_PHRASE", PASSWORD)
    for private_key in ("${SFTP_KEY}", str(key)):
        remote.define(PrivateKey=private_key, Passphrase="sftp-phrase")
        assert remote.load() == ["P1"]
    for passphrase in (None, "wrong phrase"):
        remote.define(Passphrase=passphrase)
        assert "PrivateKey cannot be read" in (message := remote.refusal())
        assert "BEGIN" not in message and "wrong phrase" not in message


@pytest.mark.parametrize("options", [("-t", "rsa", "-b", "2048", "-m", "PEM"), ("-t", "ecdsa", "-m", "PKCS8")], ids=str)
def test_older_forms_of_a_private_key(remote, server, tmp_path, options):
    output("ssh-keygen", *options, "-N", PASSWORD, "-f", tmp_path / "key")
    with (server.folder / "authorized_keys").open("a") as authorized:
        authorized.write((tmp_path / "key.pub").read_text())
    remote.put("a.csv", ONE)
    remote.define(PrivateKey=str(tmp_path / "key"), Passphrase=PASSWORD)
    assert remote.load() == ["P1"]


def test_no_key_is_used_unasked(remote, server, tmp_path, monkeypatch):
    (tmp_path / ".ssh").mkdir()
    shutil.copy(server.folder / "user", tmp_path / ".ssh/id_ed25519")
    monkeypatch.setenv("HOME", str(tmp_path))
    remote.put("a.csv", ONE)
    remote.define(PrivateKey=None, Password=PASSWORD)
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(address := str(server.folder / "agent"))
        agent.listen()
        agent.setblocking(False)
        monkeypatch.setenv("SSH_AUTH_SOCK", address)
        assert "did not accept this User with its Password" in remote.refusal()
        with pytest.raises(BlockingIOError):
            agent.accept()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"HostKey": None}, "needs a HostKey"),
        ({"PrivateKey": None}, "needs a Password or a PrivateKey"),
        ({"HostKey": "yes"}, "HostKey holds no key"),
        ({"Port": "ssh"}, "Port must be a number"),
        ({"Host": f"sftp://me:{PASSWORD}@127.0.0.1"}, "Host must be a name"),
    ],
    ids=range(5),
)
def test_mistakes(remote, keys, message):
    remote.define(**keys)
    with pytest.raises((MetadataError, DeliveryRefused), match=message) as error:
        remote.load()
    assert PASSWORD not in str(error.value)


@contextmanager
def stand_in(server, folder, hangs_at=None, name="a.csv", block_bytes=None, on_hanging=lambda: None):
    """Yield the port of a server with one file, and the passwords that it was sent."""
    passwords, released, transports = [], threading.Event(), []

    def reach(stage):
        if stage == hangs_at:
            on_hanging()
            released.wait()

    class Accounts(paramiko.ServerInterface):
        def check_auth_password(self, user, password):
            reach("password")
            passwords.append(password)
            return paramiko.AUTH_SUCCESSFUL if password == PASSWORD else paramiko.AUTH_FAILED

        def check_channel_request(self, kind, number):
            return paramiko.OPEN_SUCCEEDED

        def check_channel_subsystem_request(self, channel, name):
            reach("subsystem")
            return super().check_channel_subsystem_request(channel, name)

    class Files(paramiko.SFTPServerInterface):
        def stat(self, path):
            return paramiko.SFTPAttributes.from_stat((folder / "a.csv").stat(), name)

        def list_folder(self, path):
            reach("listing")
            return [self.stat(path)]

        def open(self, path, flags, attributes):
            handle, content = paramiko.SFTPHandle(), (folder / "a.csv").read_bytes()
            handle.read = lambda offset, length: reach("reading") or content[offset : offset + length][:block_bytes]
            return handle

    def serve():
        with suppress(OSError):
            while True:
                transports.append(transport := paramiko.Transport(listener.accept()[0]))
                reach("greeting")
                transport.add_server_key(paramiko.Ed25519Key.from_private_key_file(server.folder / "ed25519"))
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
                transport.start_server(threading.Event(), Accounts())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield listener.getsockname()[1], passwords
        finally:
            released.set()
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            for transport in transports:
                transport.close()


def test_a_password_goes_only_to_the_right_host_and_into_no_file(remote, server, monkeypatch):
    remote.put("a.csv", ONE)
    monkeypatch.setenv("SFTP_PASSWORD", PASSWORD)
    other_key = (server.folder / "user.pub").read_text()
    remote.define(HostKey=other_key)
    assert "not its HostKey" in remote.refusal()
    with stand_in(server, remote.folder) as (port, passwords):
        keys = {"Port": port, "PrivateKey": None, "Password": "${SFTP_PASSWORD}"}
        remote.define(HostKey=other_key, **keys)
        assert output("ssh-keygen", "-l", "-f", server.folder / "ed25519.pub").split()[1] in remote.refusal()
        assert passwords == []
        remote.define(**keys)
        assert (remote.load(), passwords) == (["P1"], [PASSWORD])
        remote.project.generate()
        monkeypatch.setenv("SFTP_PASSWORD", "not " + PASSWORD)
        assert "did not accept" in (message := remote.refusal()) and PASSWORD not in message
    assert not any(PASSWORD.encode() in path.read_bytes() for path in remote.project.root.rglob("*") if path.is_file())


def test_a_name_with_a_path_in_it_is_refused(remote, server):
    remote.put("a.csv", ONE)
    with stand_in(server, remote.folder, name="../a.csv") as (port, _):
        remote.define(Port=port, PrivateKey=None, Password=PASSWORD)
        assert "no name of a file" in remote.refusal()


@pytest.mark.parametrize("stage", ["greeting", "password", "subsystem", "listing", "reading"])
def test_a_server_that_hangs_times_out(remote, server, monkeypatch, stage):
    remote.put("a.csv", ONE)
    hangs = threading.Event()
    # A busy machine may time out before the stage is reached, and then gets longer.
    for seconds in (0.5, 2, 8, 32):
        monkeypatch.setattr(ssh, "TIMEOUT_SECONDS", seconds)
        with stand_in(server, remote.folder, hangs_at=stage, on_hanging=hangs.set) as (port, _):
            remote.define(Port=port, PrivateKey=None, Password=PASSWORD)
            assert f"did not answer within {seconds} seconds" in remote.refusal()
            if hangs.is_set():
                break
    assert hangs.is_set() and remote.copies() == []
