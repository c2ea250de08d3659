"""For writing a kind of port."""

from dataplane.ports.batch import Batch, Frame
from dataplane.ports.port import Port

__all__ = ["Batch", "Frame", "Port"]
