"""The flow meter, and the export of its records."""

from nf.flowmeter.flowmeter import FlowMeter

__all__ = ["FlowMeter"]
