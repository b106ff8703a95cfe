"""The [cluster] table. A worker's command line says the same with flags."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from agent.config.fields import Duration, LocalPath, Model, Name, Secret, address, written


class Cluster(Model):
    temporal: Annotated[str, address("temporal.example.org:7233", lowest_port=1)]
    """The Temporal server, as HOST:PORT."""
    namespace: Name = "default"
    """The Temporal namespace."""
    queue: Name = "aar-agent"
    """The start of every task queue's name. Fleets that share a namespace each take their own."""
    api_key: Secret | None = None
    """A Temporal API key."""
    tls: bool | None = None
    """Whether Temporal speaks TLS. Default: true with an API key, or any of the next four keys."""
    ca_file: LocalPath | None = None
    """The PEM file of the CA that signed Temporal's certificate. Default: the system's CAs."""
    cert_file: LocalPath | None = None
    """A client certificate in PEM, for mutual TLS."""
    key_file: LocalPath | None = None
    """The private key of that certificate."""
    server_name: str | None = None
    """The name in Temporal's certificate, where it is not the host's."""
    warm_wait: Duration = 2
    """How long an ABI waits for the worker that built it last, before any worker may take it."""
    worker_timeout: Annotated[Duration, Field(ge=2)] = written("20s")
    """A worker that Temporal has not heard from for this long is lost, and the attempt fails."""

    @model_validator(mode="after")
    def _tls_is_consistent(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("a client certificate and its key go together; give both or neither")
        if self.tls is False and (self.ca_file or self.cert_file or self.server_name):
            raise ValueError("TLS is off, so certificates and a server name do nothing; drop one")
        return self

    @property
    def uses_tls(self) -> bool:
        implied = self.api_key or self.ca_file or self.cert_file or self.server_name
        return bool(implied) if self.tls is None else self.tls
