"""The typed client of `lateen serve`."""

from controlplane.addresses import Tls
from controlplane.client.client import Client
from controlplane.client.results import (
    Backend,
    Change,
    Counters,
    Deployment,
    Event,
    Field,
    Injected,
    Port,
    TableInfo,
)
from controlplane.client.tables import Table, WriteError
from controlplane.errors import ControlError

__all__ = [
    "Backend",
    "Change",
    "Client",
    "ControlError",
    "Counters",
    "Deployment",
    "Event",
    "Field",
    "Injected",
    "Port",
    "Table",
    "TableInfo",
    "Tls",
    "WriteError",
]
