"""The example in docs/reference/notebooks.md of a notebook that fetches a delivery."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from projects import REPOSITORY

from easyfabric.errors import NotebookFailed


def test_the_documented_notebook_delivers_whole_files_only(project):
    bodies = [b"currency,rate\nEUR,1.0\nUSD,1.1\n", b"currency,rate\nEUR,1.0\n"]
    announced = len(bodies[0])

    class Portal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(announced))
            self.end_headers()
            self.wfile.write(bodies.pop(0))

    with HTTPServer(("127.0.0.1", 0), Portal) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = (REPOSITORY / "docs/reference/notebooks.md").read_text(encoding="utf-8")
        for path, text in re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", page):
            project.write(path, text.replace("https://portal.example.com", f"http://127.0.0.1:{server.server_port}"))
        portal = {"ConnectionName": "portal", "ConnectionPrefix": "t", "BronzeFolder": "portal"}
        project.write("metadata/Connections/portal.yaml", portal)
        try:
            project.load("rates")
            with pytest.raises(NotebookFailed, match="ContentTooShortError"):
                project.load("rates")
        finally:
            server.shutdown()
    assert project.rows("Silver.dbo", "rates", "currency") == [("EUR",), ("USD",)]
    assert (project.root / "lakehouse/Bronze/Files/portal/rates.csv").stat().st_size == announced
