"""A bare HTTPS client, so that these tests do not depend on the product's own."""

import ssl
import time
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter


class ApiError(Exception):
    """Reads "STATUS reason {errors}"."""


class TrustingOneCa(HTTPAdapter):
    def __init__(self, ca_file):
        self.context = ssl.create_default_context(cafile=ca_file)
        self.context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        super().__init__()

    def init_poolmanager(self, *args, **kwargs):
        super().init_poolmanager(*args, ssl_context=self.context, **kwargs)


class Client(requests.Session):
    def __init__(self, connection):
        super().__init__()
        self.base = connection.url + "/api2/json"
        self.trust_env = False
        self.verify = str(connection.ca_file)
        self.mount("https://", TrustingOneCa(connection.ca_file))
        self.use_token(connection.token_id, connection.token_secret)

    def use_token(self, token_id, secret):
        self.headers["Authorization"] = f"PVEAPIToken={token_id}={secret}"

    def __call__(self, method, path, /, **params):
        where = "params" if method in ("GET", "DELETE") else "data"
        response = self.request(method, self.base + path, timeout=20, **{where: params})
        if not response.ok:
            errors = response.json().get("errors", "")
            raise ApiError(f"{response.status_code} {response.reason} {errors}")
        return response.json()["data"]

    def clone(self, newid, source=9000, **params):
        path = f"/nodes/pve1/qemu/{source}/clone"
        return self("POST", path, newid=newid, pool="tenure", **params)

    def task(self, upid, part="status", **params):
        return self("GET", f"/nodes/{upid.split(':')[1]}/tasks/{quote(upid)}/{part}", **params)

    def outcome(self, upid):
        return eventually(lambda: self.task(upid).get("exitstatus"))

    def run(self, method, path, /, **params):
        return self.outcome(self(method, path, **params))

    def listing(self):
        return {row["vmid"]: row for row in self("GET", "/cluster/resources", type="vm")}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result
