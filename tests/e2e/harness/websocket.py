"""A device behind a WebSocket, whose handshake and framing are the websocket-client library's."""
import websocket
from websocket import ABNF

from harness.device import HEADER, Device

WEBSOCKET = 'transport = "websocket",'
TEXT, BINARY, MORE = ABNF.OPCODE_TEXT, ABNF.OPCODE_BINARY, ABNF.OPCODE_CONT
PING, PONG, CLOSE = ABNF.OPCODE_PING, ABNF.OPCODE_PONG, ABNF.OPCODE_CLOSE


def ws_frame(opcode, data=b"", *, fin=1, rsv=0, mask=1):
    return ABNF(fin, rsv, 0, 0, opcode, mask, data).format()


def as_messages(data):
    """Each native frame of `data` as one message."""
    at, messages = 0, []
    while at < len(data):
        end = at + HEADER.size + HEADER.unpack_from(data, at)[-1]
        messages.append(ws_frame(BINARY, data[at:end]))
        at = end
    return b"".join(messages)


class WebSocketDevice(Device):
    """`ws` is the library's client, for all that is not a native frame."""

    def __init__(self, address, *, path="/", header=(), subprotocols=None, **options):
        super().__init__(address, **options)
        self.ws = websocket.WebSocket(enable_multithread=False)
        self.goodbye = None  # (code, reason) of the gateway's close frame
        self.ws.connect(f"ws://{address[0]}:{address[1]}{path}", socket=self.socket,
                        header=list(header), subprotocols=subprotocols)

    def write(self, data):
        self.socket.sendall(as_messages(data))

    def write_until_stalled(self, data):
        return super().write_until_stalled(as_messages(data))

    def next(self):
        """(opcode, bytes) of the next WebSocket frame. Pings are not answered."""
        frame = self.ws.recv_frame()
        assert frame.fin and not frame.mask
        if frame.opcode == CLOSE:
            self.goodbye = int.from_bytes(frame.data[:2], "big"), frame.data[2:].decode()
            assert self.socket.recv(1) == b""
        return frame.opcode, frame.data

    def wait_for_goodbye(self):
        while not self.goodbye:
            self.next()
        return self.goodbye

    def _fill(self, size):
        while len(self._input) < size and not self.goodbye:
            opcode, data = self.next()
            if opcode != CLOSE:
                assert opcode == BINARY and len(data) == HEADER.size + HEADER.unpack_from(data)[-1]
                self._input += data
        return len(self._input) >= size
