"""Devices that are TCP servers."""
import socket

from harness.binary import PATIENCE
from harness.device import Device, format_address


class Server:
    """A port of our own, which refuses connections until `listen`."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.settimeout(PATIENCE)
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def listen(self, backlog=8):
        self.socket.listen(backlog)
        return self

    def close(self):
        self.socket.close()


class DialledDevice(Device):
    """Waits until the gateway has dialled the server."""

    def __init__(self, server, *, receive_buffer=None):
        link = server.socket.accept()[0]
        link.settimeout(PATIENCE)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.adopt(link, format_address(link.getsockname()))
