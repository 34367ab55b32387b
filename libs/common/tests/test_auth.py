import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from aftercommit_common import auth
from aftercommit_common.auth import AuthSettings, Claims, ExpiredToken, InvalidToken, Verifier
from aftercommit_common.errors import Outage
from aftercommit_common.token_command import token_command
from devstack.ports import free_port

SECRET = "s" * 64


def token(key=SECRET, algorithm="HS256", kid=None, **claims):
    claims = {"sub": "ann", "exp": time.time() + 600} | claims
    present = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(present, key, algorithm, headers={"kid": kid} if kid else None)


@pytest.mark.parametrize(
    "changes",
    [
        {"key": "x" * 64},
        {"key": None, "algorithm": "none"},
        {"algorithm": "HS512"},
        {"exp": None},
        {"exp": "soon"},
        {"exp": float("inf")},
        {"exp": 1},
        {"sub": None},
        {"sub": ""},
        {"sub": ["ann"]},
        {"sub": True},
        {"iat": 2**40},
        {"iat": []},
        {"nbf": 2**40},
        {"iss": "other"},
        {"iss": None},
        {"aud": "other"},
        {"aud": None},
    ],
    ids=str,
)
async def test_token_that_breaks_a_rule_is_invalid(changes):
    verifier = Verifier(AuthSettings(jwt_secret=SECRET, jwt_issuer="us", jwt_audience="app"))
    good = {"iss": "us", "aud": ["app", "more"]}
    assert (await verifier.verify(token(**good))).member_id == "ann"
    with pytest.raises(InvalidToken):
        await verifier.verify(token(**good | changes))


@pytest.mark.parametrize("text", ["", "a.b.c", "\ud800", "é.é.é", "a" * 100_000], ids=range(5))
async def test_text_that_is_no_token_is_invalid(text):
    with pytest.raises(InvalidToken):
        await Verifier(AuthSettings(jwt_secret=SECRET)).verify(text)


async def test_numeric_sub_and_unconfigured_audience_pass():
    claims = await Verifier(AuthSettings(jwt_secret=SECRET)).verify(token(sub=7, aud="any"))
    assert (claims.member_id, claims.issued_at) == ("7", None)


async def test_remembered_token_still_expires(monkeypatch):
    verifier, now = Verifier(AuthSettings(jwt_secret=SECRET), remember=10), time.time()
    short = token(exp=int(now) + 30)
    await verifier.verify(short)
    monkeypatch.setattr(time, "time", lambda: now + 31)
    with pytest.raises(ExpiredToken):
        await verifier.verify(short)


@pytest.mark.parametrize(("iat", "earlier"), [(None, True), (99, True), (100, True), (101, False)])
def test_token_is_earlier_unless_issued_in_a_later_second(iat, earlier):
    assert Claims("ann", iat, 0, {}).predates(100.9) is earlier


async def test_token_command_mints_a_token_that_the_service_accepts(monkeypatch):
    monkeypatch.setenv("AFTERCOMMIT_JWT_SECRET", SECRET)
    monkeypatch.setenv("AFTERCOMMIT_JWT_AUDIENCE", "app")
    minted = CliRunner().invoke(token_command, ["ann", "--room", "7", "--room", "8"]).stdout
    assert (await Verifier(AuthSettings()).verify(minted.strip())).raw["rooms"] == [7, 8]


@pytest.fixture
def issuer():
    class Issuer(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(200 if server.keys else 503)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": server.keys}).encode())

    def publish(kid, key):
        kind = jwt.algorithms.RSAAlgorithm if kid.startswith("rsa") else jwt.algorithms.ECAlgorithm
        server.keys.append(kind.to_jwk(key.public_key(), as_dict=True) | {"kid": kid})
        return key

    with HTTPServer(("127.0.0.1", free_port()), Issuer) as server:
        server.keys, server.requests, server.publish = [], 0, publish
        server.verifier = Verifier(AuthSettings(jwks_url=f"http://127.0.0.1:{server.server_port}"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


async def test_rotated_key_is_fetched_and_known_keys_outlast_the_issuer(issuer, monkeypatch):
    monkeypatch.setattr(auth, "_KEYS_RETRY_SECONDS", 0)
    old = token(issuer.publish("rsa", rsa.generate_private_key(65537, 2048)), "RS256", "rsa")
    assert (await issuer.verifier.verify(old)).member_id == "ann"
    new = token(issuer.publish("ec", ec.generate_private_key(ec.SECP256R1())), "ES256", "ec")
    assert (await issuer.verifier.verify(new)).member_id == "ann"
    issuer.keys.clear()
    with pytest.raises(Outage):
        await issuer.verifier.verify(token(kid="next"))
    assert (await issuer.verifier.verify(old)).member_id == "ann"


async def test_unknown_keys_and_shared_secrets_are_invalid_and_cost_one_fetch(issuer, monkeypatch):
    monkeypatch.setattr(auth, "_KEYS_RETRY_SECONDS", 600)
    issuer.publish("rsa", rsa.generate_private_key(65537, 2048))
    for kid in ["rsa", None, *map(str, range(20))]:
        with pytest.raises(InvalidToken):
            await issuer.verifier.verify(token(kid=kid))
    assert issuer.requests == 1
