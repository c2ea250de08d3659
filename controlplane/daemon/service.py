"""The methods of `lateen.v1.Control`. proto/lateen/v1/control.proto describes them."""

from collections.abc import AsyncIterator
from typing import Any

from controlplane.api import control_pb2 as pb
from controlplane.daemon.node import Node


class ControlService:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def deploy(self, request: pb.DeployRequest) -> pb.Change:
        return await self._with_status(
            request.name, await self._node.deploy(request.name, request.spec)
        )

    async def update(self, request: pb.UpdateRequest) -> pb.Change:
        return await self._with_status(
            request.name, await self._node.find(request.name).update(request)
        )

    async def remove(self, request: pb.RemoveRequest) -> pb.RemoveResponse:
        await self._node.remove(request.name)
        return pb.RemoveResponse()

    async def list_deployments(self, _: pb.ListDeploymentsRequest) -> pb.ListDeploymentsResponse:
        return pb.ListDeploymentsResponse(deployments=await self._node.statuses())

    async def get_deployment(self, request: pb.GetDeploymentRequest) -> pb.Deployment:
        deployment = self._node.find(request.name)
        await deployment.settle()
        return await deployment.status(detailed=True)

    async def get_counters(self, request: pb.GetCountersRequest) -> pb.Counters:
        deployment = self._node.find(request.deployment)
        counters: pb.Counters = (await deployment.ask("status", False)).counters
        counters.lost_packet_ins += deployment.controllers.lost_packet_ins
        return counters

    async def get_report(self, request: pb.GetReportRequest) -> Any:
        return await self._node.find(request.deployment).ask("report")

    async def read_entries(self, request: pb.ReadEntriesRequest) -> Any:
        return await self._node.find(request.deployment).ask("read", request)

    async def write_entries(self, request: pb.WriteEntriesRequest) -> Any:
        return await self._node.find(request.deployment).ask("write", request)

    async def inject(self, request: pb.InjectRequest) -> Any:
        return await self._node.find(request.deployment).ask("inject", request)

    def watch_events(self, request: pb.WatchEventsRequest) -> AsyncIterator[pb.Event]:
        return self._node.events.follow(request)

    async def get_residency(self, request: pb.GetResidencyRequest) -> Any:
        return await self._node.find(request.deployment).ask("residency")

    async def set_residency_policy(self, request: pb.SetResidencyPolicyRequest) -> Any:
        return await self._node.find(request.deployment).ask("residency", request.policy)

    async def move_entries(self, request: pb.MoveEntriesRequest) -> Any:
        return await self._node.find(request.deployment).ask("move", request)

    async def get_overload(self, request: pb.GetOverloadRequest) -> Any:
        return await self._node.find(request.deployment).ask("overload", True)

    async def set_overload_policy(self, request: pb.SetOverloadPolicyRequest) -> Any:
        return await self._node.find(request.deployment).ask("set_overload", request)

    async def get_defence(self, request: pb.GetDefenceRequest) -> Any:
        return await self._node.find(request.deployment).ask("defence")

    async def lift_rules(self, request: pb.LiftRulesRequest) -> Any:
        return await self._node.find(request.deployment).ask("lift_rules", request)

    async def attach_hook(self, request: pb.AttachHookRequest) -> pb.Hook:
        return await self._node.hooks.attach(request.name, request.spec)

    async def detach_hook(self, request: pb.DetachHookRequest) -> pb.DetachHookResponse:
        await self._node.hooks.detach(request.name)
        return pb.DetachHookResponse()

    async def list_hooks(self, _: pb.ListHooksRequest) -> pb.ListHooksResponse:
        return pb.ListHooksResponse(hooks=self._node.hooks.describe())

    def read_hook(self, request: pb.ReadHookRequest) -> AsyncIterator[pb.HookEntries]:
        return self._node.hooks.read(request)

    def capture_packets(
        self, request: pb.CapturePacketsRequest
    ) -> AsyncIterator[pb.CapturedPackets]:
        return self._node.hooks.capture(request)

    async def deploy_predictor(self, request: pb.DeployPredictorRequest) -> pb.Predictor:
        return self._node.predictors.deploy(request.name, request.spec)

    async def list_predictors(self, _: pb.ListPredictorsRequest) -> pb.ListPredictorsResponse:
        return pb.ListPredictorsResponse(predictors=self._node.predictors.describe())

    async def _with_status(self, name: str, change: pb.Change) -> pb.Change:
        change.deployment.CopyFrom(await self._node.find(name).status(detailed=True))
        return change
