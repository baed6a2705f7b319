"""Call a gateway over gRPC, with the same methods and results as `Coder`."""

from icdserve.client.aio import AsyncClient
from icdserve.client.sync import Client
from icdserve.rpc.channel import Tls
from icdserve.rpc.messages import ModelInfo

__all__ = ["AsyncClient", "Client", "ModelInfo", "Tls"]
