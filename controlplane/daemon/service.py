"""The methods of `lateen.v1.Control`. proto/lateen/v1/control.proto describes them."""

import json
from collections.abc import AsyncIterator, Awaitable

from google.protobuf.json_format import Parse

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import FilesWantedError
from controlplane.daemon import replicating, watching
from controlplane.daemon.node import Node
from controlplane.runner.runner import Runner


class ControlService:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def deploy(self, request: pb.DeployRequest) -> pb.Change:
        work = self._node.deploy(request.name, request.spec, can_attach=request.can_attach)
        return await self._change(request, work)

    async def update(self, request: pb.UpdateRequest) -> pb.Change:
        return await self._change(request, self._node.find(request.name).update(request))

    async def check(self, request: pb.CheckRequest) -> pb.CheckResponse:
        try:
            return await self._node.check(request)
        except FilesWantedError as wanted:
            if not (request.deploy.can_attach or request.update.can_attach):
                raise
            return pb.CheckResponse(wanted_files=wanted.files)

    async def remove(self, request: pb.RemoveRequest) -> pb.RemoveResponse:
        await self._node.remove(request.name)
        return pb.RemoveResponse()

    async def list_deployments(self, _: pb.ListDeploymentsRequest) -> pb.ListDeploymentsResponse:
        return pb.ListDeploymentsResponse(deployments=await self._node.statuses())

    async def get_deployment(self, request: pb.GetDeploymentRequest) -> pb.Deployment:
        deployment = self._node.find(request.name)
        await deployment.settle(unless_stuck=True)
        return await deployment.status(detailed=True)

    async def get_counters(self, request: pb.GetCountersRequest) -> pb.Counters:
        deployment = self._node.find(request.deployment)
        counters = (await deployment.ask(Runner.status, False)).counters
        counters.lost_packet_ins += deployment.controllers.lost_packet_ins
        counters.lost_digests = deployment.controllers.lost_digests
        return counters

    async def get_report(self, request: pb.GetReportRequest) -> pb.Report:
        return await self._node.find(request.deployment).report()

    async def read_entries(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        return await self._node.find(request.deployment).read(request)

    async def write_entries(self, request: pb.WriteEntriesRequest) -> pb.WriteEntriesResponse:
        return await self._node.find(request.deployment).ask(Runner.write, request)

    async def flush_entries(self, request: pb.FlushEntriesRequest) -> pb.FlushEntriesResponse:
        return await self._node.find(request.deployment).ask(Runner.flush, request)

    async def inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        return await self._node.find(request.deployment).ask(Runner.inject, request)

    def watch_events(self, request: pb.WatchEventsRequest) -> AsyncIterator[pb.Event]:
        return self._node.events.follow(request)

    def watch_records(self, request: pb.WatchRecordsRequest) -> AsyncIterator[pb.Records]:
        return watching.records(self._node.find(request.deployment), request)

    def trace_packets(self, request: pb.TracePacketsRequest) -> AsyncIterator[pb.TracedPacket]:
        return watching.traces(self._node.find(request.deployment), request)

    async def standby(self, request: pb.StandbyRequest) -> pb.Change:
        return await self._described(request.name, await self._node.make_standby(request))

    async def promote(self, request: pb.PromoteRequest) -> pb.Change:
        return await self._described(request.name, await self._node.promote(request.name))

    def follow(self, request: pb.FollowRequest) -> AsyncIterator[bytes]:
        return replicating.stream(self._node.find(request.name), request)

    async def get_residency(self, request: pb.GetResidencyRequest) -> pb.Residency:
        return await self._node.find(request.deployment).ask(Runner.residency, None)

    async def set_residency_policy(self, request: pb.SetResidencyPolicyRequest) -> pb.Residency:
        return await self._node.find(request.deployment).ask(Runner.residency, request.policy)

    async def move_entries(self, request: pb.MoveEntriesRequest) -> pb.Residency:
        return await self._node.find(request.deployment).ask(Runner.move, request)

    async def get_overload(self, request: pb.GetOverloadRequest) -> pb.Overload:
        return await self._node.find(request.deployment).ask(Runner.overload, True)

    async def set_overload_policy(self, request: pb.SetOverloadPolicyRequest) -> pb.Overload:
        return await self._node.find(request.deployment).ask(Runner.set_overload, request)

    async def call_controller(self, request: pb.CallControllerRequest) -> pb.CallControllerResponse:
        deployment = self._node.find(request.deployment)
        result = await deployment.ask(Runner.call, request.command, request.arguments_json)
        return pb.CallControllerResponse(result_json=result)

    # These two are typed forms of a controller's commands of the same names.

    async def get_defence(self, request: pb.GetDefenceRequest) -> pb.Defence:
        result = await self._node.find(request.deployment).ask(Runner.call, "get_defence", "")
        return Parse(result, pb.Defence())

    async def lift_rules(self, request: pb.LiftRulesRequest) -> pb.LiftRulesResponse:
        given = json.dumps(
            {"ids": [*request.ids], "victims": [*request.victims], "all": request.all}
        )
        result = await self._node.find(request.deployment).ask(Runner.call, "lift_rules", given)
        return Parse(result, pb.LiftRulesResponse())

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

    async def _change(
        self, request: pb.DeployRequest | pb.UpdateRequest, work: Awaitable[pb.Change]
    ) -> pb.Change:
        try:
            change = await work
        except FilesWantedError as wanted:
            if not request.can_attach:
                raise
            return pb.Change(wanted_files=wanted.files)
        return await self._described(request.name, change)

    async def _described(self, name: str, change: pb.Change) -> pb.Change:
        change.deployment.CopyFrom(await self._node.find(name).status(detailed=True))
        return change
