"""Clients for the HTTP API. They need no torch."""

from hdanet.client.answers import ServiceError
from hdanet.client.asynchronous import AsyncClient
from hdanet.client.blocking import Client

__all__ = ["AsyncClient", "Client", "ServiceError"]
