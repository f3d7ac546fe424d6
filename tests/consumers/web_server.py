"""Servers on loopback for the gate to reach. Prints their ports, logs each request to `heard`, and ends with its input.

With the argument `dns` it is also a name server that gives every name the address 127.0.0.1.
"""

import base64
import gzip
import hashlib
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


def log(entry: dict[str, Any]) -> None:
    with Path("heard").open("a") as heard:
        heard.write(json.dumps(entry) + "\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def start_chunks(self, phrase: str, header: str) -> None:
        self.send_response(200, phrase)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("X-Echo", header)
        self.end_headers()

    def pause_between(self, first: str, second: str) -> None:
        self.start_chunks("OK", "")
        self.chunk(first.encode())
        while not Path("go").exists():
            time.sleep(0.02)
        self.chunk(second.encode())
        self.chunk(b"")

    def websocket(self, secret: str) -> None:
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        while head := self.rfile.read(6):
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 0x7F)))
            answer = secret.encode() + b" " + text
            self.wfile.write(bytes([0x01, 12]) + answer[:12] + bytes([0x80, len(answer) - 12]) + answer[12:])
        self.close_connection = True

    def git(self, path: str, query: str, body: bytes) -> None:
        variables = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["/usr/bin/git", "http-backend"], input=body, env=variables, capture_output=True, check=True)
        head, _, content = output.stdout.partition(b"\r\n\r\n")
        self.reply(content, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def answer(self) -> None:
        body, (path, _, query) = self.body(), self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        log({"method": self.command, "path": self.path, "headers": headers, "bytes": len(body), "port": self.client_address[1]})
        secret = headers.get("authorization", query)
        if "upgrade" in headers and path == "/chat":
            self.websocket(secret)
        elif path.endswith("/echo"):
            self.start_chunks(secret, secret)
            for byte in f"{secret} {base64.b64encode(secret.encode()).decode()} end".encode():
                self.chunk(bytes([byte]))
            self.chunk(b"")
        elif path.endswith("/stream"):
            self.pause_between("first\n", "second\n")
        elif path.endswith("/pause"):
            self.pause_between('{"key":"' + secret[:-5], secret[-5:] + '"}')
        elif path.endswith("/gzip"):
            self.reply(gzip.compress(secret.encode()), headers={"Content-Encoding": "gzip"})
        elif path.endswith("/redirect"):
            self.reply(b"", 302, {"Location": query})
        elif path.startswith("/repo.git/"):
            self.git(path, query, body)
        elif path.startswith("/files/"):
            file = Path(path[1:] + ("index.html" if path.endswith("/") else ""))
            self.reply(file.read_bytes(), headers={"Content-Type": "text/html"})
        else:
            self.reply(b"hello\n")

    do_GET = do_POST = do_PUT = do_DELETE = do_OPTIONS = answer


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self) -> None:
        # The usual one looks its own address up.
        self.socket.bind(("127.0.0.1", 0))

    def handle_error(self, request: Any, client_address: Any) -> None:
        pass


def greet(listener: socket.socket) -> None:
    """Speaks first, as mail servers do, and then repeats a line."""
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"welcome\n")
            client.sendall(client.recv(1024))


def resolve(server: socket.socket) -> None:
    while True:
        query, client = server.recvfrom(512)
        end = query.index(0, 12) + 5
        log({"name": "".join(chr(byte) if byte > 32 else "." for byte in query[13 : end - 5])})
        record = bytes.fromhex("c00c000100010000000000047f000001") if query[end - 3] == 1 else b""
        counts = bytes([0x81, 0x80, 0, 1, 0, len(record) > 0, 0, 0, 0, 0])
        server.sendto(query[:2] + counts + query[12:end] + record, client)


def main() -> None:
    plain, secure, raw = Server(("", 0), Handler), Server(("", 0), Handler), socket.create_server(("127.0.0.1", 0))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem")
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    for work in (plain.serve_forever, secure.serve_forever, lambda: greet(raw)):
        threading.Thread(target=work, daemon=True).start()
    if sys.argv[1:] == ["dns"]:
        names = socket.socket(type=socket.SOCK_DGRAM)
        names.bind(("127.0.0.1", 53))
        threading.Thread(target=resolve, args=(names,), daemon=True).start()
    print(json.dumps([server.getsockname()[1] for server in (plain.socket, secure.socket, raw)]), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
