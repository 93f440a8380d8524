"""A stand-in for Fabric's REST API, which takes the place of the transport of `requests`."""

import base64
import json
import re
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

SPECIFICATIONS = Path(__file__).parents[2] / "shared/fabric"
needs_specifications = pytest.mark.skipif(
    not SPECIFICATIONS.exists(), reason="Microsoft's JSON schemas and Swagger are not in ../shared/fabric"
)
WORKSPACE = "11111111-1111-1111-1111-111111111111"
_HOSTS = ("api.fabric.microsoft.com", "api.powerbi.com")
_SOON = {"Retry-After": "0"}


class FabricService:
    def __init__(self):
        self.items, self.requests, self.jobs = {}, [], []
        self.job_status = "Completed"
        # The name of an item that cannot be written.
        self.refuses = None

    def add(self, kind, name, description="", **more):
        item = {"id": str(uuid.uuid4()), "type": kind, "displayName": name, "description": description, **more}
        self.items[item["id"]] = item
        return item

    def named(self, name):
        (item,) = (item for item in self.items.values() if item["displayName"] == name)
        return item

    def text(self, name, path):
        (part,) = (part for part in self.named(name)["definition"]["parts"] if part["path"] == path)
        return base64.b64decode(part["payload"]).decode()

    @property
    def writes(self):
        return [(request.method, request.path_url) for request in self.requests if request.method != "GET"]

    def send(self, request):
        url = urlsplit(request.url)
        assert url.hostname in _HOSTS and request.headers["Authorization"] == "Bearer fake-token", request.url
        self.requests.append(request)
        path = url.path.removeprefix("/v1/").replace(f"workspaces/{WORKSPACE}", "")
        status, body, *headers = self._answer(f"{request.method} {path}", json.loads(request.body or "{}"))
        answer = requests.Response()
        answer.status_code, answer._content, answer.url = status, json.dumps(body).encode(), request.url
        answer.headers.update({"Content-Type": "application/json", **dict(*headers)})
        return answer

    def _answer(self, call, body):
        workspace = {"id": WORKSPACE, "displayName": "Sales", "capacityId": WORKSPACE}
        item = next((item for key, item in self.items.items() if key in call), {})
        if call.startswith("POST /items") and self.refuses == (item or body)["displayName"]:
            return 400, {"errorCode": "InvalidDefinition", "message": "The definition is refused."}
        match re.sub(r"[0-9a-f-]{36}", "ID", call):
            case "GET workspaces":
                return 200, {"value": [workspace]}
            case "GET ":
                return 200, workspace
            case "GET /items":
                return 200, {"value": list(self.items.values())}
            case "GET /lakehouses":
                return 200, {"value": [item for item in self.items.values() if item["type"] == "Lakehouse"]}
            case "GET /lakehouses/ID":
                return 200, {"properties": {"sqlEndpointProperties": {"provisioningStatus": "Success"}}}
            case "POST /items":
                has_schemas = body.get("creationPayload", {}).get("enableSchemas")
                more = {"definition": body.get("definition"), "properties": {"defaultSchema": has_schemas and "dbo"}}
                return 201, self.add(body["type"], body["displayName"], body["description"], **more)
            case "POST /items/ID/updateDefinition":
                item["definition"] = body["definition"]
                return 200, {}
            case "POST /semanticModels/ID/getDefinition" | "POST /notebooks/ID/getDefinition":
                return 200, {"definition": item["definition"]}
            case "POST /notebooks/ID/jobs/execute/instances":
                self.jobs.append((item["displayName"], body["parameters"], ["InProgress", self.job_status]))
                return 202, {}, _SOON | {"Location": f"https://elsewhere.invalid/jobs/instances/{uuid.uuid4()}"}
            case "GET /items/ID/jobs/instances/ID":
                return 200, {"status": self.jobs[-1][2].pop(0), "failureReason": {"message": "No access."}}, _SOON
        raise AssertionError(f"Unexpected request: {call}")
