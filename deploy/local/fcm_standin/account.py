"""A throw-away service account, and the OAuth exchange that goes with it."""

import json
import os
import secrets
from pathlib import Path

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

PROJECT = "aftercommit-local"
EMAIL = f"scheduler@{PROJECT}.invalid"


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def key_in(path: Path) -> rsa.RSAPrivateKey:
    """Return the key of an earlier start, so that clients outlive a restart, or else a new one."""
    if not path.exists():
        return new_key()
    account = json.loads(path.read_text())
    if account.get("client_email") != EMAIL:
        raise ValueError(f"{path} is not the stand-in's own file, and will not be overwritten")
    key = serialization.load_pem_private_key(account["private_key"].encode(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    return key


class Account:
    def __init__(self, key: rsa.RSAPrivateKey) -> None:
        self._key = key
        self._authorizations: set[str] = set()

    def write(self, path: Path, url: str) -> None:
        """Write the file that Google's console would give, with the token URL aimed at `url`."""
        pem = self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "stand-in",
            "private_key": pem.decode(),
            "client_email": EMAIL,
            "token_uri": f"{url}/token",
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.write_text(json.dumps(account, indent=2))
        draft.replace(path)

    def exchange(self, assertion: str) -> str | None:
        """Return an access token if the account's key signed the assertion."""
        try:
            jwt.decode(
                assertion,
                self._key.public_key(),
                algorithms=["RS256"],
                issuer=EMAIL,
                audience="https://oauth2.googleapis.com/token",
                leeway=60,
            )
        except jwt.InvalidTokenError:
            return None
        token = secrets.token_urlsafe()
        self._authorizations.add(f"Bearer {token}")
        return token

    def admits(self, authorization: str | None) -> bool:
        return authorization in self._authorizations

    def revoke_tokens(self) -> None:
        self._authorizations.clear()
