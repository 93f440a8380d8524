"""A real Spark Connect session, served by Sail on loopback."""

import os
from contextlib import contextmanager
from unittest import mock

import pytest
import servers

# A task that is tried again hides its error behind one about its own attempts.
_NO_RETRIES = {"SAIL_CLUSTER__TASK_MAX_ATTEMPTS": "1"}


@contextmanager
def sail_server(mode="local"):
    """The server's sc:// address. `mode` is `local` or `local-cluster`."""
    servers.require_allowed()
    pysail = pytest.importorskip("pysail.spark", reason="pysail is not installed")
    # Sail reads its settings from the environment, and the client leaves marks there.
    with mock.patch.dict(os.environ, SAIL_MODE=mode, RUST_LOG="error", **_NO_RETRIES):
        server = pysail.SparkConnectServer("127.0.0.1", 0)
        server.start(background=True)
        try:
            host, port = server.listening_address
            yield f"sc://{host}:{port}"
        finally:
            server.stop()


@contextmanager
def sail(mode="local"):
    """An active session. None is active afterwards."""
    connect = pytest.importorskip("pyspark.sql.connect.session", reason="pyspark-client is not installed")
    with sail_server(mode) as url:
        session = connect.SparkSession.builder.remote(url).create()
        try:
            yield session
        finally:
            session.stop()
