"""Answers recorded from Proxmox's own code, and a server on loopback that gives them again."""

import json
import os
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tenure.model.cluster import ProxmoxAccess
from tenure.proxmox.client import Proxmox
from tenure.proxmox.connection import Connection
from tenure_demo.certs import shared_certificates
from tests.support.lab import FastClock


def record_file():
    """It lies beside the schemas. None where there is no such folder."""
    first = Path(os.environ.get("PVE_API_SCHEMA", "").split(os.pathsep)[0] or "/nonexistent")
    folder = first.parent if first.is_file() else first
    return folder / "recorded.jsonl" if folder.is_dir() else None


def records():
    return [json.loads(line) for line in record_file().read_text().splitlines()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        record, url = self.server.record, urlsplit(self.path)
        path = unquote(url.path).removeprefix("/api2/json")
        self.server.asked.append(path)
        status, reason, body = record["status"], record["reason"], record["body"]
        if (task := record.get("task")) and "/tasks/UPID:" in path:
            limit = int(parse_qs(url.query).get("limit", [50])[0]) or None
            log = [{"n": n, "t": line} for n, line in enumerate(task["log"][:limit], 1)]
            ended = {"status": "stopped", "exitstatus": task["exitstatus"]}
            body = {"data": log if path.endswith("/log") else ended}
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response(status, reason)
        self.send_header("Content-Type", "application/json;charset=UTF-8")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def replaying():
    """Yields a server that answers with its `record`, and whose `proxmox` is a client of it."""
    certificates = shared_certificates()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = certificates.server_context.wrap_socket(server.socket, server_side=True)
        access = ProxmoxAccess(
            url=f"https://127.0.0.1:{server.server_port}",
            token_id="tenure@pve!runner",
            fingerprint=certificates.fingerprint,
        )
        server.asked = []
        server.proxmox = Proxmox(Connection(access, "secret", None, FastClock()), access)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with closing(server.proxmox.api):
                yield server
        finally:
            server.shutdown()
