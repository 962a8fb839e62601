"""A real nginx on loopback, in front of some servers."""

import signal
import socket
import subprocess
from contextlib import suppress

import httpx
import psutil

from tests.servers import free_port, require, wait_until

CONFIGURATION = """
daemon off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream knn {{ {servers} keepalive 16; }}
    server {{
        listen 127.0.0.1:{port};
        client_max_body_size 1g;
        location / {{
            proxy_pass http://knn;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $http_host;
            proxy_request_buffering off;
            proxy_buffering off;
        }}
    }}
}}
"""


class Proxy:
    def __init__(self, folder, servers):
        self._folder, self._port = folder / "nginx", free_port()
        self._folder.mkdir()
        self._configure(servers)
        command = [require("nginx"), "-p", self._folder, "-c", "nginx.conf", "-e", "error.log"]
        self._process = subprocess.Popen(command)
        # A connection for each request, because a reload closes idle ones just as a client may be using them.
        self.client = httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}", headers={"Connection": "close"}, timeout=60, trust_env=False
        )
        wait_until(self._listens)

    def route_to(self, servers):
        """Returns once no request is on its way to any other server."""
        earlier = psutil.Process(self._process.pid).children()
        self._configure(servers)
        self._process.send_signal(signal.SIGHUP)
        wait_until(lambda: not any(worker.is_running() for worker in earlier))

    def close(self):
        self.client.close()
        self._process.terminate()
        self._process.wait()

    def _configure(self, servers):
        listed = " ".join(f"server {server.address} max_fails=0;" for server in servers)
        (self._folder / "nginx.conf").write_text(CONFIGURATION.format(servers=listed, port=self._port))

    def _listens(self):
        assert self._process.poll() is None, (self._folder / "error.log").read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False
