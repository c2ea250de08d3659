"""The typed client of `lateen serve`."""

from controlplane.addresses import Tls
from controlplane.client.client import Client
from controlplane.client.defence import Alert, Defence, Rule, Standout
from controlplane.client.hooks import Capture, HookInfo, Hooks, HookTable, Sampled
from controlplane.client.predictors import Predictor
from controlplane.client.results import (
    Backend,
    Change,
    Counters,
    Deployment,
    Emulation,
    Episode,
    Event,
    Field,
    Injected,
    Overload,
    Port,
    Residency,
    Shelf,
    TableInfo,
)
from controlplane.client.tables import Table, WriteError
from controlplane.errors import ControlError

__all__ = [
    "Alert",
    "Backend",
    "Capture",
    "Change",
    "Client",
    "ControlError",
    "Counters",
    "Defence",
    "Deployment",
    "Emulation",
    "Episode",
    "Event",
    "Field",
    "HookInfo",
    "HookTable",
    "Hooks",
    "Injected",
    "Overload",
    "Port",
    "Predictor",
    "Residency",
    "Rule",
    "Sampled",
    "Shelf",
    "Standout",
    "Table",
    "TableInfo",
    "Tls",
    "WriteError",
]
