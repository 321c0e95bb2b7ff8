"""A CONNECT proxy on loopback, which leads a port that is closed to the stand-in cluster."""

import base64
import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        proxy = self.server
        if self.headers.get("Proxy-Authorization") != proxy.authorization:
            self.send_error(407)
            return
        proxy.tunnels.append(self.path)
        with (
            socket.create_connection(("127.0.0.1", proxy.target_port)) as target,
            suppress(OSError),
        ):
            self.send_response(200)
            self.end_headers()
            other = {target: self.connection, self.connection: target}
            while True:
                source = select.select(list(other), [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                other[source].sendall(data)

    def log_message(self, *_):
        pass


@contextmanager
def connect_proxy(cluster_url, login=None, tls=None):
    """`hidden_url` is a URL of the cluster that works only through the proxy at `address`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Tunnel) as proxy, socket.socket() as closed:
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        closed.bind(("127.0.0.1", 0))
        proxy.hidden_url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        proxy.address = f"127.0.0.1:{proxy.server_port}"
        proxy.target_port = urlsplit(cluster_url).port
        proxy.authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        proxy.tunnels = []
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
