"""The methods of `p4.v1.P4Runtime`. Each deployment is a device."""

import asyncio
from collections.abc import AsyncIterator, Callable
from operator import methodcaller
from typing import Concatenate, cast

from finsy.proto import p4r, rpc_status
from grpc import StatusCode

from controlplane.api.errors import ControlError, code_of
from controlplane.daemon.deployment import Deployment
from controlplane.daemon.node import Node
from controlplane.daemon.process import Arguments, Result
from controlplane.p4runtime import API_VERSION
from controlplane.p4runtime.arbitration import Controller, role_of
from controlplane.p4runtime.device import Device, Place
from controlplane.runner.runner import Runner
from dataplane import LateenError

_Set = p4r.SetForwardingPipelineConfigRequest
# A status for each update goes in a trailer, and gRPC's clients limit those.
MAX_UPDATES = 1 << 16


class BatchError(ControlError):
    """The specification wants a status for every update of a batch in which any has failed."""

    def __init__(self, outcomes: list[tuple[StatusCode, str]]) -> None:
        failed = sum(code != StatusCode.OK for code, _ in outcomes)
        super().__init__(StatusCode.UNKNOWN, f"{failed} of {len(outcomes)} updates failed")
        status = rpc_status.Status(code=self.code.value[0], message=str(self))
        for code, message in outcomes:
            status.details.add().Pack(p4r.Error(canonical_code=code.value[0], message=message))
        self.trailers = (("grpc-status-details-bin", status.SerializeToString()),)


class P4Service:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def capabilities(self, request: p4r.CapabilitiesRequest) -> p4r.CapabilitiesResponse:
        if request.device_id:
            self._node.find_device(request.device_id)
        return p4r.CapabilitiesResponse(p4runtime_api_version=API_VERSION)

    async def get_forwarding_pipeline_config(
        self, request: p4r.GetForwardingPipelineConfigRequest
    ) -> bytes:
        deployment = self._node.find_device(request.device_id)
        return await _ask_device(deployment, Device.pipeline, request.response_type)

    async def set_forwarding_pipeline_config(
        self, request: _Set
    ) -> p4r.SetForwardingPipelineConfigResponse:
        deployment = self._as_primary(request)
        if request.action == _Set.UNSPECIFIED or not request.HasField("config"):
            raise LateenError("the request needs an `action` and a `config`")
        # That is for another target.
        request.config.ClearField("p4_device_config")
        config = request.config.SerializeToString()
        await _ask_device(deployment, Device.set_pipeline, request.action, config)
        return p4r.SetForwardingPipelineConfigResponse()

    async def write(self, request: p4r.WriteRequest) -> p4r.WriteResponse:
        deployment = self._as_primary(request)
        if request.atomicity != request.CONTINUE_ON_ERROR:
            raise ControlError(StatusCode.UNIMPLEMENTED, "`atomicity` must be CONTINUE_ON_ERROR")
        if len(request.updates) > MAX_UPDATES:
            message = f"a request has at most {MAX_UPDATES:,} updates"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        if outcomes := await _ask_device(deployment, Device.write, request.SerializeToString()):
            raise BatchError(outcomes)
        return p4r.WriteResponse()

    async def read(self, request: p4r.ReadRequest) -> AsyncIterator[bytes]:
        deployment = self._node.find_device(request.device_id)
        outcomes = []
        for entity in request.entities:
            place: Place | None = ()
            try:
                while place is not None:
                    page, place = await _ask_device(
                        deployment, Device.read, entity.SerializeToString(), place
                    )
                    if page:
                        yield page
                outcomes.append((StatusCode.OK, ""))
            except ControlError as error:
                if error.code in (StatusCode.UNAVAILABLE, StatusCode.ABORTED):
                    raise
                outcomes.append((error.code, str(error)))
        if any(code != StatusCode.OK for code, _ in outcomes):
            raise BatchError(outcomes)

    async def stream_channel(
        self, requests: AsyncIterator[p4r.StreamMessageRequest]
    ) -> AsyncIterator[p4r.StreamMessageResponse]:
        controller = Controller()
        listener = asyncio.create_task(self._listen(requests, controller))
        try:
            async for response in controller.responses():
                yield response
        finally:
            listener.cancel()
            controller.leave()

    async def _listen(
        self, requests: AsyncIterator[p4r.StreamMessageRequest], controller: Controller
    ) -> None:
        try:
            async for request in requests:
                if request.HasField("arbitration"):
                    controller.check_unchanged(request.arbitration)
                    deployment = self._node.find_device(request.arbitration.device_id)
                    deployment.controllers.arbitrate(controller, request.arbitration)
                elif controller.group is None:
                    message = "a stream begins with an arbitration update"
                    raise ControlError(StatusCode.FAILED_PRECONDITION, message)
                else:
                    await self._take(request, controller, deployment)
        except ControlError as error:
            controller.end(error)
        finally:
            controller.end(None)

    async def _take(
        self, request: p4r.StreamMessageRequest, controller: Controller, deployment: Deployment
    ) -> None:
        """What goes wrong with one message is reported, and the stream goes on."""
        error = p4r.StreamError()
        try:
            if request.HasField("digest_ack"):
                error.digest_list_ack.digest_list_ack.CopyFrom(request.digest_ack)
                if not controller.is_primary:
                    raise ControlError(
                        StatusCode.PERMISSION_DENIED, "only the primary gets digests"
                    )
                await _ask_device(deployment, Device.acknowledge, request.digest_ack.list_id)
                return
            if not request.HasField("packet"):
                error.other.SetInParent()
                raise ControlError(StatusCode.UNIMPLEMENTED, "there are no extensions")
            error.packet_out.packet_out.CopyFrom(request.packet)
            if not controller.is_primary:
                raise ControlError(StatusCode.PERMISSION_DENIED, "only the primary sends packets")
            await deployment.ask(Runner.packet_out, request.packet.SerializeToString())
        except LateenError as problem:
            error.canonical_code, error.message = code_of(problem).value[0], str(problem)
            controller.offer(p4r.StreamMessageResponse(error=error))

    def _as_primary(self, request: p4r.WriteRequest | _Set) -> Deployment:
        deployment = self._node.find_device(request.device_id)
        election_id = request.election_id if request.HasField("election_id") else None
        deployment.controllers.check_primary(role_of(request.role, request.role_id), election_id)
        return deployment


async def _ask_device(
    deployment: Deployment,
    method: Callable[Concatenate[Device, Arguments], Result],
    *arguments: Arguments.args,
    **named: Arguments.kwargs,
) -> Result:
    call = methodcaller(method.__name__, *arguments, **named)
    return cast(Result, await deployment.ask(Runner.on_device, call))
