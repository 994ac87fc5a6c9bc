"""Version 1.0 of the UM-Bridge protocol over HTTP.

`umbridge.serve_models` cannot be told where to listen, and takes every interface; hence this one.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .model import UMBridgeModel

Reply = tuple[int, dict[str, Any]]

_SUPPORT = {"Evaluate": True, "Gradient": True, "ApplyJacobian": True, "ApplyHessian": False}


def _error(kind: str, message: str, status: int = 400) -> Reply:
    return status, {"error": {"type": kind, "message": message}}


def _answer(models: dict[str, UMBridgeModel], route: str, request: Any) -> Reply:
    if (model := models.get(request["name"])) is None:
        return _error("ModelNotFound", f"There is no {request['name']!r}, only {list(models)}.")
    match route:
        case "/ModelInfo":
            return 200, {"support": _SUPPORT}
        case "/InputSizes":
            return 200, {"inputSizes": model.get_input_sizes()}
        case "/OutputSizes":
            return 200, {"outputSizes": model.get_output_sizes()}
        case "/Evaluate":
            return 200, {"output": model(request["input"])}
        case "/Gradient":
            arguments = (request[key] for key in ("outWrt", "inWrt", "input", "sens"))
            return 200, {"output": model.gradient(*arguments)}
        case "/ApplyJacobian":
            arguments = (request[key] for key in ("outWrt", "inWrt", "input", "vec"))
            return 200, {"output": model.apply_jacobian(*arguments)}
    return _error("UnsupportedFeature", f"{route} is not supported.")


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def _send(self, reply: Reply) -> None:
        status, body = reply[0], json.dumps(reply[1]).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status != 200:  # the request's body may be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path == "/Info":
            self._send((200, {"protocolVersion": 1.0, "models": list(self.server.models)}))
        else:
            self._send(_error("UnsupportedFeature", f"{self.path} is not supported.", 404))

    def do_POST(self) -> None:
        try:
            length, limit = int(self.headers.get("Content-Length", 0)), self.server.longest_request
            if not 0 <= length <= limit:
                raise ValueError(f"The request has {length} bytes, and the limit is {limit}.")
            reply = _answer(self.server.models, self.path, json.loads(self.rfile.read(length)))
        except KeyError as error:
            reply = _error("InvalidInput", f"The request lacks the field {error}.")
        except (ValueError, TypeError) as error:
            reply = _error("InvalidInput", str(error))
        self._send(reply)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Keep quiet: a sampler sends millions of requests."""


class Server(ThreadingHTTPServer):
    """A UM-Bridge server, which listens from the moment it is made.

    `models` is a `Surrogate` or `ResponseMap`, served as "forward", or a dict of them by name. Port
    0 picks a free one. The protocol has no authentication: any `host` but loopback lets everyone
    who can reach this machine run the models. In a `with` block it answers from another thread.
    """

    request_queue_size = 128

    def __init__(self, models: Any, port: int = 4242, host: str = "127.0.0.1") -> None:
        named = models if isinstance(models, Mapping) else {"forward": models}
        if not named:
            raise ValueError("There is no model to serve.")
        if not 0 <= port <= 65535:
            raise ValueError(f"port={port} must lie between 0 and 65535.")
        if not host:
            raise ValueError('host is empty; give an address, or "0.0.0.0" for every interface.')
        self.models = {name: UMBridgeModel(model, name) for name, model in named.items()}
        self.longest_request = 2**20 + 128 * max(m.n_modes + m.n_outputs for m in named.values())
        super().__init__((host, port), _Handler)
        self.url = f"http://{host}:{self.server_port}"

    def __enter__(self) -> Server:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def serve(models: Any, port: int = 4242, host: str = "127.0.0.1") -> None:
    """Answer UM-Bridge requests until interrupted. The arguments are those of `Server`."""
    server = Server(models, port, host)
    try:
        server.serve_forever()
    finally:
        server.server_close()
