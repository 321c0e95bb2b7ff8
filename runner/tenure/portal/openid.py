"""Sign-in by OpenID Connect: the authorization code flow, with PKCE."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from time import monotonic
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from tenure.errors import FailedError, RefusedError
from tenure.model.portal import OpenId, check_private_url

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_METADATA_SECONDS = 300
_CLOCK_SKEW_SECONDS = 60
# Never `none`, and no HMAC, whose key the provider shares with others.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")

_random = partial(secrets.token_urlsafe, 48)


@dataclass(frozen=True)
class Attempt:
    """What a browser holds, in a signed cookie, while it is away at the provider."""

    next: str
    state: str = field(default_factory=_random)
    nonce: str = field(default_factory=_random)
    verifier: str = field(default_factory=_random)


@dataclass(frozen=True)
class Provider:
    settings: OpenId
    client_secret: str | None
    redirect_uri: str

    def address_for(self, attempt: Attempt) -> str:
        with _asking(), self._session() as session:
            address, _ = session.create_authorization_url(
                self._metadata["authorization_endpoint"],
                state=attempt.state,
                nonce=attempt.nonce,
                code_verifier=attempt.verifier,
            )
        return str(address)

    def claims(self, attempt: Attempt, code: str) -> dict[str, Any]:
        """Exchange the code, and check the ID token's signature, issuer, audience and nonce."""
        with _asking(), self._session() as session:
            metadata = self._metadata
            token = session.fetch_token(
                metadata["token_endpoint"], code=code, code_verifier=attempt.verifier
            )
            keys = KeySet.import_key_set(_fetch(metadata["jwks_uri"]))
            decoded = jwt.decode(token["id_token"], keys, algorithms=_ALGORITHMS)
            expected: dict[str, Any] = {
                "iss": {"essential": True, "value": self.settings.issuer},
                "aud": {"essential": True, "value": self.settings.client_id},
            }
            sent = {
                "nonce": attempt.nonce,
                "client_id": self.settings.client_id,
                "access_token": token["access_token"],
            }
            claims = CodeIDToken(decoded.claims, decoded.header, expected, sent)
            claims.validate(leeway=_CLOCK_SKEW_SECONDS)
            if self.settings.user_claim in claims or "userinfo_endpoint" not in metadata:
                return dict(claims)
            # A provider may keep all but `sub` out of the ID token.
            more = session.get(check_private_url(metadata["userinfo_endpoint"])).json()
            if more["sub"] != claims["sub"]:
                raise ValueError("the user info is about another subject than the ID token")
            return dict(more)

    @property
    def _metadata(self) -> Mapping[str, Any]:
        return _discover(self.settings.issuer, int(monotonic() // _METADATA_SECONDS))

    def _session(self) -> Any:
        return OAuth2Session(
            self.settings.client_id,
            self.client_secret,
            scope="openid email" if self.settings.user_claim == "email" else "openid profile",
            redirect_uri=self.redirect_uri,
            code_challenge_method="S256",
            default_timeout=_TIMEOUT_SECONDS,
        )


@lru_cache(maxsize=1)
def _discover(issuer: str, _period: int) -> Mapping[str, Any]:
    metadata: Mapping[str, Any] = _fetch(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
    if metadata["issuer"] != issuer:
        raise ValueError(f"it calls itself {metadata['issuer']!r}, and not {issuer!r}")
    for endpoint in _ENDPOINTS:
        check_private_url(metadata[endpoint])
    return metadata


def _fetch(url: str) -> Any:
    answer = requests.get(url, timeout=_TIMEOUT_SECONDS)
    answer.raise_for_status()
    return answer.json()


@contextmanager
def _asking() -> Iterator[None]:
    """The cause goes to the log, since only an admin can act on it."""
    hint = "Try again. If it still fails, an admin can find the cause in the portal's log."
    try:
        yield
    except requests.RequestException as error:
        log.error("The OpenID provider cannot be used: %s", error)
        raise FailedError("openid_failed", "The sign-in service did not answer.", hint) from None
    except (AuthlibBaseError, JoseError, KeyError, TypeError, ValueError) as error:
        log.error("The OpenID provider's answer was refused: %r", error)
        message = "The answer of the sign-in service could not be accepted."
        raise RefusedError("openid_refused", message, hint) from None
