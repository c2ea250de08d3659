"""The typed client of `lateen serve`."""

from controlplane.api.addresses import Tls
from controlplane.api.errors import ControlError
from controlplane.client.client import Client
from controlplane.client.hooks import Capture, HookInfo, Hooks, HookTable, Sampled
from controlplane.client.mitigation import Alert, Mitigation, Rule, TopFeature
from controlplane.client.predictors import Predictor
from controlplane.client.results import (
    Backend,
    Change,
    Counters,
    Deployment,
    Emitted,
    Emulation,
    Episode,
    Event,
    Field,
    Injected,
    OffloadTable,
    Overload,
    Port,
    Residency,
    Standby,
    TableInfo,
)
from controlplane.client.tables import Table, WriteError
from dataplane.trace import Step, Trace

#: Other names for the same classes.
Defence = Mitigation
Shelf = OffloadTable
Standout = TopFeature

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
    "Emitted",
    "Emulation",
    "Episode",
    "Event",
    "Field",
    "HookInfo",
    "HookTable",
    "Hooks",
    "Injected",
    "Mitigation",
    "OffloadTable",
    "Overload",
    "Port",
    "Predictor",
    "Residency",
    "Rule",
    "Sampled",
    "Shelf",
    "Standby",
    "Standout",
    "Step",
    "Table",
    "TableInfo",
    "Tls",
    "TopFeature",
    "Trace",
    "WriteError",
]
