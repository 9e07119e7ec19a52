"""The native protocol on the wire."""
from harness.device import PING, RESPONSE, Frame, request
from harness.gateway import ECHO


def test_a_response_repeats_type_and_sequence(gateway):
    device = gateway.start().connect()
    for sequence in (0, 7, 7, 2**32 - 1):
        device.write(request(ECHO, sequence, "hi"))
        assert device.receive() == Frame(RESPONSE, ECHO, sequence, b"\xa2hi")


def test_a_ping_repeats_its_body(gateway):
    device = gateway.start().connect()
    assert device.call(PING, {"n": 1}) == {"n": 1}
    assert device.ask(PING).raw == b""
