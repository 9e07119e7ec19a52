"""A NATS operator, account and user, as `nsc` would make them."""
import base64
import binascii
import json
import os

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

ACCOUNT, OPERATOR, SEED, USER = 0, 14 << 3, 18 << 3, 20 << 3


def nkey(data):
    return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")


def base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Identity:
    def __init__(self, role):
        seed = os.urandom(32)
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.seed = nkey(bytes([SEED | role >> 5, (role & 31) << 3]) + seed)
        self.name = nkey(bytes([role]) + self._key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw))

    def vouch_for(self, other, **claims):
        parts = [{"typ": "JWT", "alg": "ed25519-nkey"},
                 {"iss": self.name, "sub": other.name, "nats": {"version": 2, **claims}}]
        text = ".".join(base64url(json.dumps(part).encode()) for part in parts)
        return f"{text}.{base64url(self._key.sign(text.encode()))}"


def make_operator():
    """Lines for the server's config, and the text of a user's .creds file."""
    operator, account, user = Identity(OPERATOR), Identity(ACCOUNT), Identity(USER)
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    account_token = operator.vouch_for(account, type="account", limits={**unlimited, "conn": -1})
    config = (f'operator: "{operator.vouch_for(operator, type="operator")}"\nresolver: MEMORY\n'
              f'resolver_preload: {{ {account.name}: "{account_token}" }}')
    sections = {"NATS USER JWT": account.vouch_for(user, type="user", **unlimited),
                "USER NKEY SEED": user.seed}
    return config, "".join(f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n"
                           for name, text in sections.items())
