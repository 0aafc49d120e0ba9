"""A gateway for chat streams, with the faults that its arguments name: `small_gateway.py PORT [FAULT...]`."""

import http.client
import os
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

FAULTS = sys.argv[2:]
UPSTREAM = urlsplit(os.environ["OPENAI_BASE_URL"])
STOP = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
COOLING = threading.Event()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.close_connection = True
        if COOLING.is_set():
            self.send_error(429, "cooling down")
            return
        response = self.ask(b'{"stream":true}' if "drops-prompt" in FAULTS else body)
        if response.status >= 500 and "cools" in FAULTS:
            COOLING.set()
        if response.status >= 500 and "dies" in FAULTS:
            print("out of \x1b[31mluck", flush=True)
            os._exit(3)
        self.send_response(response.status)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        with suppress(ConnectionError):
            seen, broke = self.relay(response)
            if b"[DONE]" not in seen and {"splices", "retries"} & {*FAULTS}:
                seen, broke = self.relay(self.ask(body))
            if b"[DONE]" not in seen and "forges" in FAULTS:
                self.write(STOP)
            if not broke or "quiets" in FAULTS:
                self.wfile.write(b"0\r\n\r\n")
        response.close()

    def ask(self, body):
        connection = http.client.HTTPConnection(UPSTREAM.netloc)
        connection.request("POST", self.path, body, {"connection": "close"})
        return connection.getresponse()

    def relay(self, response):
        seen, broke, holds = b"", False, {"holds", "retries"} & {*FAULTS}
        while True:
            try:
                data = response.read1()
            except (OSError, http.client.HTTPException):
                data, broke = b"", True
            if not data:
                break
            seen += data
            if not holds:
                self.write(data)
        if holds and (b"[DONE]" in seen or "retries" not in FAULTS):
            self.write(seen)
        return seen, broke or bool(response.length)

    def write(self, data):
        if "uncaps" in FAULTS:
            data = data.replace(b'"length"', b'"stop"')
        if "garbles" in FAULTS:
            data = data.replace(b"\xe2\x80\xa8", b" ")
        if data and not ("refuses" in FAULTS and data.startswith(b":") and self.complain()):
            with suppress(*[ConnectionError] * ("reads-on" in FAULTS)):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def complain(self):
        self.write(b'data: {"error":{"message":"what is a comment?"}}\n\n')
        return True

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 64
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Relay)
if "has-child" in FAULTS:
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with open("pids", "w") as pids:
        print(os.getpid(), child.pid, file=pids)
server.serve_forever()
