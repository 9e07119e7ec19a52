"""Hashes of crypt(3) in the device list's `secret` column."""
import subprocess

import pytest

from harness.gateway import ECHO, LOGIN

SCRIPT = """
    p.on[LOGIN] = function(conn, body)
      local device, cause = gw.authenticate(body.id, body.secret)
      return device and "in" or cause
    end
"""

# These are of the password "U*U".
BCRYPT = "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW"
DES, BSDI = "CCHc6HsfCQ5t6", "_J9..CCCC2hjwL0cmP4."
SLOW_BCRYPT = "$2b$10$sVCwGxO/Km4WycpX5GBEJOwtg9OrGkdQRBNWDc4WPGVNpx6ZUcZlS"


def configure(gateway, secrets, keys=""):
    listed = "id,secret\n" + "".join(f'{id},"{secret}"\n' for id, secret in secrets.items())
    return gateway.configure(SCRIPT, files={"devices.csv": listed}, admin="",
                             config=f'devices {{ file = "devices.csv", {keys} }}')


def log_in(device, id, secret):
    return device.call(LOGIN, {"id": id, "secret": secret})


def test_a_hash_admits_its_password_and_nothing_else(gateway):
    hashes = {form: subprocess.check_output(["openssl", "passwd", form, "U*U"], text=True).strip()
              for form in ("-1", "-5", "-6")}
    hashes |= {form: BCRYPT.replace("$2a", form) for form in ("$2a", "$2b", "$2y")}
    hashes |= {"des": "{CRYPT}" + DES, "bsdi": "{crypt}" + BSDI, "ldap": "{CRYPT}" + BCRYPT}
    device = configure(gateway, hashes).start().connect()
    for id, hash in hashes.items():
        assert log_in(device, id, "U*U") == "in"
        for wrong in ("U*V", hash, "U*U\0more", "U*U" * 1000):
            assert log_in(device, id, wrong) == "wrong_secret"
        assert log_in(device, id, "") == "missing_secret"


@pytest.mark.parametrize("secret, cause", [
    ("{CRYPT}" + DES[:-1], "damaged"), (BCRYPT[:-1], "damaged"),
    (BCRYPT.replace("$05", "$31"), "too costly"),
    ("$argon2id$v=19$m=65536,t=3,p=4$c29tZXNhbHQ$RdescudvJCsgt3ub+b+dWRWJTmaaJObG", "cannot be")])
def test_a_hash_that_cannot_be_verified_is_refused_by_line(gateway, secret, cause):
    result = configure(gateway, {"a": "plain", "b": secret}).check()
    assert result.returncode == 1 and "devices.csv:3: the secret" in result.stderr
    assert cause in result.stderr and secret not in result.stderr


@pytest.mark.parametrize("endings", ["6", "26", "26AEI", "26AEIMd"])
def test_a_list_with_des_hashes_is_refused_by_line(gateway, endings):
    result = configure(gateway, {"a": "MySecretPass1", **{end: DES[:-1] + end for end in endings}}).check()
    assert result.returncode == 1 and "devices.csv:3: " in result.stderr and "DES hash" in result.stderr


@pytest.mark.parametrize("secrets", [["MySecretPass2"] * 6, ["Summer2026Abc", "0123456789abc", "SN00000000042"],
                                     [DES[:-1] + end for end in "26AEId"]])
def test_plain_secrets_of_a_des_hash_s_length_stay_plain(gateway, secrets):
    secrets = {f"d{n}": it for n, it in enumerate(secrets)}
    device = configure(gateway, secrets).start().connect()
    assert {log_in(device, *it) for it in secrets.items()} == {"in"}


def test_one_address_cannot_fill_the_queue_or_stall_the_worker(gateway):
    configure(gateway, {"slow": SLOW_BCRYPT, "good": BCRYPT}, "max_failures = 0")
    gateway.configure("""
        p.on[LOGIN] = function(conn, body)
          return gw.authenticate(body.id, body.secret) and "in" or "out"
        end
    """, protocol="order_by = function(_, body) return body.n end",
                      gateway="drain_timeout = 0.05").start()
    crowd = [gateway.connect(source="127.0.0.66") for _ in range(6)]
    for device in crowd:
        for n in range(250):
            device.send(LOGIN, {"id": "slow", "secret": "guess", "n": n})
    assert "too many" in gateway.log.wait("a password could not be checked")["error"]
    good = gateway.connect(source="127.0.0.7")
    assert good.call(ECHO, {"n": 1}) == {"n": 1}
    assert log_in(good, "good", "U*U") == "in"
    counts = gateway.api().metrics()
    assert counts['authentications_total{result="wrong_secret"}'] < 500  # of over 1,000 that wait


def test_a_check_that_gets_no_turn_is_unavailable(gateway):
    configure(gateway, {"slow": SLOW_BCRYPT}, "queue_timeout = 0.001").start()
    devices = [gateway.connect() for _ in range(8)]
    for device in devices:
        device.send(LOGIN, {"id": "slow", "secret": "U*U"})
    assert "unavailable" in [device.receive().code for device in devices]


def test_guesses_made_side_by_side_are_held_to_max_failures(gateway):
    configure(gateway, {"a": BCRYPT}, "max_failures = 3, failure_window = 3600").start()
    devices = [gateway.connect() for _ in range(20)]
    for device in devices:
        device.send(LOGIN, {"id": "a", "secret": "guess"})
    assert [device.receive().body for device in devices].count("wrong_secret") == 3
