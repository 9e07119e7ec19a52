import contextlib

import pytest

from harness.binary import SANITIZED, TSAN
from harness.gateway import Gateway

LOG_TAIL = 6000

# These test what one thread does with its input, and would show TSan nothing that the others do not.
ONE_THREAD = """bench bench_protocols clock_steps cluster_config config connection_fields ctl dashboard demo
                deployment endless error_paths every_route fixed_limits framing gaps gt06 install json_lines
                jt808 kept_frames kit_transports login_reports luajit migration mistakes modbus_dtu mqtt
                mqtt_outages native_responses ocpp ocpp_transactions old_copies order protocol proxy recursion
                replay restored_ids rules_of_flow rules_of_messages scripts send shared_port sink_brokers
                sink_refusals sinks store_capacity teltonika timeouts timers tls_identity tools
                upgrade_state values vendor_frames vendor_requests waiting websocket"""
collect_ignore_glob = [f"*/test_{name}.py" for name in ONE_THREAD.split() if TSAN]
# The browser's part is the same in every flavour.
collect_ignore = ["console"] * SANITIZED


def finish(gateway):
    try:
        if gateway.process:
            gateway.stop()
    finally:
        gateway.close_devices()
        if gateway.log:
            print(gateway.log.text[-LOG_TAIL:])  # pytest shows it for a failed test


@pytest.fixture
def new_gateway(tmp_path):
    """Makes further gateways, each in the folder of that name. All are stopped after the test."""
    with contextlib.ExitStack() as stack:
        def make(name):
            gateway = Gateway(tmp_path / name)
            stack.callback(finish, gateway)
            return gateway

        yield make


@pytest.fixture
def gateway(new_gateway):
    """A gateway to `start`. The test fails unless it then exits with 0 and no sanitizer report."""
    return new_gateway("gateway")


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    from harness.browser import Browser  # Only the console's tests need Selenium.
    started = Browser(tmp_path_factory.mktemp("downloads"))
    # The console polls every few seconds, and most of a test's time would go to waiting for that.
    started.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": """{
        const later = setTimeout;
        setTimeout = (work, ms, ...rest) => later(work, ms >= 1000 ? ms / 4 : ms, ...rest);
    }"""})
    yield started
    started.driver.quit()


@pytest.fixture
def browser(chromium):
    """The test fails if a page raises an exception or breaks its content policy."""
    yield chromium
    chromium.run("if (location.host) sessionStorage.clear(), localStorage.clear()")
    chromium.driver.get("about:blank")
    chromium.emulate()
    assert chromium.faults() == []
