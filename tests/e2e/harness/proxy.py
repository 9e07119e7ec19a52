"""A device behind a balancer that speaks the PROXY protocol."""
import ipaddress
import struct

from harness.device import Device

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
TRUSTED = 'proxy_protocol = { "127.0.0.1" },'


def binary_header(host, port, *, command=0x21, extra=b""):
    ip = ipaddress.ip_address(host)
    body = ip.packed + bytes(len(ip.packed)) + struct.pack(">HH", port, 9000) + extra
    family = 0x11 if ip.version == 4 else 0x21
    return SIGNATURE + struct.pack(">BBH", command, family, len(body)) + body


class ProxiedDevice(Device):
    """Says that it comes from an address of the documentation's range."""

    def __init__(self, address, **options):
        super().__init__(address, **options)
        port = self.socket.getsockname()[1]
        self.socket.sendall(binary_header("192.0.2.7", port))
        self.peer = f"192.0.2.7:{port}"
