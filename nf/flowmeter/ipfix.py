"""The controller of a flow meter that exports IPFIX."""

from nf.flowmeter.metering import Metering
from nf.logs.logger import Logger


class IpfixExporter(Logger[Metering]):
    def stop(self) -> None:
        """A deployment's flows go on in its next version."""
        if not self.runtime.is_deployed:
            self.runtime.end_flows()
        super().stop()
