"""For writing a target."""

from dataplane.planner.device import CostModel
from dataplane.targets.engine import Engine
from dataplane.targets.site import Site
from dataplane.targets.soft.target import SoftTarget
from dataplane.targets.target import Offload, Requirement, Target
from dataplane.targets.tier import OffloadTable, Tier

__all__ = [
    "CostModel",
    "Engine",
    "Offload",
    "OffloadTable",
    "Requirement",
    "Site",
    "SoftTarget",
    "Target",
    "Tier",
]
