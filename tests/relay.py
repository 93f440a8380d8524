"""A TCP relay on loopback that counts the HTTP requests which pass, and can delay, refuse or cut them off."""

import re
import selectors
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_REQUEST = re.compile(rb"^(?:GET|PUT|POST|HEAD|DELETE) \S+(?= HTTP/1)")
_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


@dataclass
class Fault:
    """The relay answers a request that matches with this status, so many times."""

    request: str
    status: int
    times: float = float("inf")
    retry_after: str | None = None
    # Where a redirect leads.
    location: str | None = None
    # The server carries out the request all the same.
    carried_out: bool = False
    met_at: list = field(default_factory=list)

    @property
    def answer(self):
        given = {"Retry-After": self.retry_after, "Location": self.location}
        extra = "".join(f"{name}: {value}\r\n" for name, value in given.items() if value)
        return f"HTTP/1.1 {self.status} Refused\r\n{extra}Content-Length: 0\r\nConnection: close\r\n\r\n".encode()


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target_port = target_port
        self.port = self.server_address[1]
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.requests = []
        # For each request line, the bytes that were sent with it and those that came back.
        self.sent, self.received = {}, {}
        # A request that matches loses its connection: before it is passed on, or halfway through the answer.
        self.cut = None
        self.cut_answer = None
        self.faults = []
        self.delay_seconds = 0

    def fail(self, request, status, **options):
        self.faults.append(Fault(request, status, **options))
        return self.faults[-1]

    def take_fault(self, line):
        with self.lock:
            for fault in self.faults:
                if len(fault.met_at) < fault.times and re.search(fault.request, line):
                    fault.met_at.append(time.monotonic())
                    return fault
        return None

    def count(self, totals, line, data):
        with self.lock:
            totals[line] = totals.get(line, 0) + len(data)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        relay, line, fault = self.server, "", None
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", relay.target_port)) as target,
            # Late in the suite a process has more open files than select() can take.
            selectors.DefaultSelector() as selector,
        ):
            for end in (self.request, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, selectors.EVENT_READ)
            while ready := [key.fileobj for key, _ in selector.select(60)]:
                data = ready[0].recv(1 << 18)
                if not data:
                    return
                if ready[0] is target:
                    is_final = bool(data.replace(_CONTINUE, b""))
                    if fault and is_final:
                        self.request.sendall(fault.answer)
                        return
                    if is_final and relay.cut_answer and re.search(relay.cut_answer, line):
                        self.request.sendall(data[: len(data) // 2])
                        return
                    relay.count(relay.received, line, data)
                    self.request.sendall(data)
                    continue
                if found := _REQUEST.match(data):
                    line = found[0].decode()
                    relay.requests.append(line)
                    time.sleep(relay.delay_seconds)
                    if (fault := relay.take_fault(line)) and not fault.carried_out:
                        self._refuse(data, fault)
                        return
                if relay.cut and re.search(relay.cut, line):
                    return
                relay.count(relay.sent, line, data)
                target.sendall(data)

    def _refuse(self, data, fault):
        """Read the whole request first, because closing a socket with unread data resets it."""
        head, _, body = data.partition(b"\r\n\r\n")
        if b"100-continue" in head.lower():
            self.request.sendall(_CONTINUE)
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        left = int(length[1]) - len(body) if length else 0
        while left > 0 and (more := self.request.recv(1 << 18)):
            left -= len(more)
        self.request.sendall(fault.answer)


@contextmanager
def relay_to(port):
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
