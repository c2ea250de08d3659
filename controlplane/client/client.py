"""Deploying NFs, and watching them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from grpc import StatusCode

from controlplane.api import MAX_INJECTED_FRAMES, checked_workers
from controlplane.api import control_pb2 as pb
from controlplane.api.addresses import Tls, default_address, socket_path
from controlplane.api.errors import ControlError
from controlplane.client.connection import Connection
from controlplane.client.conversion import result_of
from controlplane.client.hooks import Hooks
from controlplane.client.mitigation import Mitigation, Rule
from controlplane.client.predictors import Predictor
from controlplane.client.results import (
    Change,
    Counters,
    Deployment,
    Emitted,
    Event,
    Injected,
    Overload,
    Residency,
    TableInfo,
)
from controlplane.client.sources import attach, function_of, settings_json
from controlplane.client.tables import Table
from dataplane import LateenError, Report
from dataplane.errors import did_you_mean
from dataplane.trace import Trace

#: For a call that may have to compile an NF.
_COMPILING_TIMEOUT = 900
_INJECTED_BYTES = 4 << 20
Request = pb.DeployRequest | pb.UpdateRequest


class Client:
    """A connection to a daemon. A call that takes over `timeout` seconds fails.

    The address is `unix:PATH`, or `HOST:PORT` with `tls`. By default it is $LATEEN_ADDRESS, or else
    where `lateen serve` listens by default. A refusal raises `ControlError`.
    """

    def __init__(
        self, address: str | None = None, *, tls: Tls | None = None, timeout: float = 120
    ) -> None:
        self._connection = Connection(address or default_address(), tls)
        self._timeout = timeout
        self.hooks = Hooks(self._connection, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def deploy(
        self,
        nf: str | Path,
        name: str,
        settings: Mapping[str, Any] | None = None,
        *,
        target: str = "",
        ports: Mapping[str, str] | None = None,
        routed: bool = False,
        nic_entries: int | None = None,
        xdp_mode: str = "",
        plan: str | Path | None = None,
        cores: int | None = None,
        hardware_meters: bool = False,
        options: Mapping[str, Any] | None = None,
        workers: int = 1,
        timeout: float = _COMPILING_TIMEOUT,
    ) -> Change:
        """`nf` is as on the command line. `ports` has interfaces by their roles.

        `plan` is a file. The target is by default the plan's, or else soft. `options` are
        any further ones of the target.
        """
        spec = pb.Spec(
            function=function_of(str(nf)),
            settings_json=settings_json(settings or {}),
            target=target,
            wiring=wiring_of(ports or {}, routed),
            nic_entries=nic_entries,
            xdp_mode=xdp_mode,
            plan_json=plan_json(plan),
            cores=cores,
            hardware_meters=hardware_meters,
            options_json=settings_json(options) if options else "",
            workers=checked_workers(workers),
        )
        request = pb.DeployRequest(name=name, spec=spec, can_attach=True)
        return Change._of(self._change(request, timeout))

    def update(
        self,
        name: str,
        changes: Mapping[str, Any] | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        nf: str | Path | None = None,
        target: str | None = None,
        ports: Mapping[str, str] | None = None,
        routed: bool = False,
        nic_entries: int | None = None,
        xdp_mode: str | None = None,
        plan: str | Path | None = None,
        cores: int | None = None,
        hardware_meters: bool | None = None,
        discard_state: bool = False,
        options: Mapping[str, Any] | None = None,
        workers: int | None = None,
        if_revision: int = 0,
        timeout: float = _COMPILING_TIMEOUT,
    ) -> Change:
        """`settings` takes the place of them all, and `changes` of those that it names.

        A `plan` of "" ends the one that it has. With `if_revision`, it fails as ABORTED unless the
        deployment still has that one.
        """
        if routed and ports is None:
            raise LateenError("to make a deployment routed, give its ports too")
        request = pb.UpdateRequest(
            name=name,
            function=None if nf is None else function_of(str(nf)),
            settings_json=None if settings is None else settings_json(settings),
            patch_json=settings_json(changes or {}),
            target=target,
            wiring=None if ports is None else wiring_of(ports, routed),
            discard_state=discard_state,
            can_attach=True,
            nic_entries=nic_entries,
            xdp_mode=xdp_mode,
            plan_json=None if plan is None else plan_json(plan),
            cores=cores,
            hardware_meters=hardware_meters,
            options_json=settings_json(options) if options else "",
            workers=None if workers is None else checked_workers(workers),
            if_revision=if_revision,
        )
        return Change._of(self._change(request, timeout))

    def flush(self, name: str, table: str = "", /, **wanted: object) -> dict[str, int]:
        """Delete the entries that match, as in `host="10.0.0.0/8"`. Return each table's count."""
        texts = {field: str(value) for field, value in wanted.items()}
        request = pb.FlushEntriesRequest(deployment=name, table=table, filter=texts)
        response = self._connection.call(
            "FlushEntries", request, pb.FlushEntriesResponse, _COMPILING_TIMEOUT
        )
        return dict(sorted(response.flushed.items()))

    def standby(
        self,
        name: str,
        of: str,
        *,
        tls: Tls | None = None,
        ports: Mapping[str, str] | None = None,
        routed: bool = False,
        force: bool = False,
        timeout: float = _COMPILING_TIMEOUT,
    ) -> Change:
        """Follow the deployment of this name at the address `of`. Return once it can take over.

        `tls` has files of the standby's machine, and is by default its daemon's own.
        """
        if routed and ports is None:
            raise LateenError("to make a standby routed, give its ports too")
        source = pb.Source(address=of, wiring=None if ports is None else wiring_of(ports, routed))
        if tls:
            files = (str(Path(file).absolute()) for file in (tls.cert, tls.key, tls.ca))
            source.tls_cert, source.tls_key, source.tls_ca = files
        if path := socket_path(of):
            source.address = f"unix:{path}"
        request = pb.StandbyRequest(name=name, source=source, force=force)
        return Change._of(self._connection.call("Standby", request, pb.Change, timeout))

    def promote(self, name: str, timeout: float = _COMPILING_TIMEOUT) -> Change:
        request = pb.PromoteRequest(name=name)
        return Change._of(self._connection.call("Promote", request, pb.Change, timeout))

    def records(self, name: str, queue: str = "") -> Iterator[Emitted]:
        """Those that the NF emits from now on, from one queue or from all."""
        request = pb.WatchRecordsRequest(deployment=name, queue=queue)
        messages = iter(self._connection.stream("WatchRecords", request, pb.Records))
        next(messages)
        return _emitted(messages)

    def trace(
        self,
        name: str,
        *,
        host: str | None = None,
        port: int | None = None,
        protocol: int | str | None = None,
        dropped: bool = False,
        count: int = 5,
        seconds: float | None = None,
    ) -> Iterator[Trace]:
        """The next packets that match. `host` may be a prefix, and either end's counts."""
        request = pb.TracePacketsRequest(
            deployment=name, host=host, port=port, dropped=dropped, count=count, seconds=seconds
        )
        if protocol is not None:
            request.protocol = _protocol_number(protocol)
        messages = iter(self._connection.stream("TracePackets", request, pb.TracedPacket))
        next(messages)
        return (Trace.from_json(message.trace_json) for message in messages)

    def remove(self, name: str) -> None:
        self._call("Remove", pb.RemoveRequest(name=name), pb.RemoveResponse)

    def deployments(self) -> list[Deployment]:
        request = pb.ListDeploymentsRequest()
        response = self._call("ListDeployments", request, pb.ListDeploymentsResponse)
        return list(map(Deployment._of, response.deployments))

    def deployment(self, name: str) -> Deployment:
        request = pb.GetDeploymentRequest(name=name)
        return Deployment._of(self._call("GetDeployment", request, pb.Deployment))

    def counters(self, name: str) -> Counters:
        request = pb.GetCountersRequest(deployment=name)
        return Counters._of(self._call("GetCounters", request, pb.Counters))

    def report(self, name: str) -> Report:
        response = self._call("GetReport", pb.GetReportRequest(deployment=name), pb.Report)
        return json.loads(response.tables_json)  # type: ignore[no-any-return]

    def call(self, name: str, command: str, /, **arguments: Any) -> Any:
        """Run a command of the NF's controller."""
        request = pb.CallControllerRequest(
            deployment=name, command=command, arguments_json=settings_json(arguments)
        )
        return json.loads(
            self._call("CallController", request, pb.CallControllerResponse).result_json
        )

    def table(self, name: str, table: str) -> Table:
        def describe() -> TableInfo:
            deployment = self.deployment(name)
            if deployment.problem or deployment.phase not in ("running", "standby"):
                # This waits for it, or fails if it is not running.
                self.counters(name)
                deployment = self.deployment(name)
            tables = {info.name: info for info in deployment.tables}
            if table not in tables:
                message = f"there is no table `{table}`. {did_you_mean(table, tables)}"
                raise ControlError(StatusCode.NOT_FOUND, message)
            return tables[table]

        return Table(self._connection, self._timeout, name, table, describe)

    def inject(
        self, name: str, frames: Iterable[Any], *, port: int | None = None
    ) -> list[Injected]:
        """Run Ethernet frames, as bytes or from scapy, through a deployment's NF."""
        results: list[Injected] = []
        for some in _in_requests(map(bytes, frames)):
            ports = [] if port is None else [port] * len(some)
            results += Injected._all_in(
                self._inject(pb.InjectRequest(deployment=name, frames=some, ports=ports))
            )
        return results

    def events(
        self, name: str | None = None, *, past: bool = False, wait: bool = True
    ) -> Iterator[Event]:
        """Those from now on, after those that the daemon remembers if `past` is set."""
        request = pb.WatchEventsRequest(deployment=name, past=past, no_wait=not wait)
        return map(Event._of, self._connection.stream("WatchEvents", request, pb.Event))

    def residency(self, name: str, policy: str | None = None) -> Residency:
        """What the NIC tier holds. With a `policy`, that decides from now on."""
        if policy is None:
            answer = self._call(
                "GetResidency", pb.GetResidencyRequest(deployment=name), pb.Residency
            )
        else:
            request = pb.SetResidencyPolicyRequest(deployment=name, policy=policy)
            answer = self._call("SetResidencyPolicy", request, pb.Residency)
        return Residency._of(answer)

    def overload(
        self,
        name: str,
        changes: Mapping[str, Any] | None = None,
        *,
        policy: Mapping[str, Any] | None = None,
    ) -> Overload:
        """`policy` takes the place of the whole policy, and `changes` of the keys that it names."""
        if not changes and policy is None:
            answer = self._call("GetOverload", pb.GetOverloadRequest(deployment=name), pb.Overload)
        else:
            whole, patch = (
                None if policy is None else settings_json(policy),
                settings_json(changes or {}),
            )
            request = pb.SetOverloadPolicyRequest(
                deployment=name, policy_json=whole, patch_json=patch
            )
            answer = self._call("SetOverloadPolicy", request, pb.Overload)
        return Overload._of(answer)

    def mitigation(self, name: str) -> Mitigation:
        """The alerts and the rules of a deployment's `nids`."""
        request = pb.GetDefenceRequest(deployment=name)
        return Mitigation._of(self._call("GetDefence", request, pb.Defence))

    defence = mitigation

    def lift_rules(self, name: str, which: Sequence[int | str] | None = None) -> list[Rule]:
        """End rules, by their ids or their victims' addresses. None stands for all."""
        ids = [each for each in which or () if isinstance(each, int)]
        if missing := [number for number in ids if not 0 <= number < 1 << 32]:
            raise ControlError(StatusCode.NOT_FOUND, f"there is no rule {missing[0]}")
        victims = [str(each) for each in which or () if not isinstance(each, int)]
        request = pb.LiftRulesRequest(deployment=name, ids=ids, victims=victims, all=which is None)
        lifted = self._call("LiftRules", request, pb.LiftRulesResponse).lifted
        return [result_of(Rule, rule) for rule in lifted]

    def predictors(self) -> list[Predictor]:
        found = self._call("ListPredictors", pb.ListPredictorsRequest(), pb.ListPredictorsResponse)
        return [result_of(Predictor, each) for each in found.predictors]

    def _change(self, request: Request, timeout: float = _COMPILING_TIMEOUT) -> pb.Change:
        """Only the daemon runs the NF's code, so only it knows which settings name files."""
        method = "Deploy" if isinstance(request, pb.DeployRequest) else "Update"
        change = self._connection.call(method, request, pb.Change, timeout)
        if change.wanted_files and request.can_attach:
            attach(request, change.wanted_files)
            return self._change(request, timeout)
        return change

    def _check(self, request: Request, context: pb.CheckRequest) -> pb.CheckResponse:
        """The request gets its files, so that it is ready for `_change`."""
        if isinstance(request, pb.DeployRequest):
            asked = pb.CheckRequest(deploy=request)
        else:
            asked = pb.CheckRequest(update=request)
        asked.MergeFrom(context)
        answer = self._connection.call("Check", asked, pb.CheckResponse, _COMPILING_TIMEOUT)
        if answer.wanted_files and request.can_attach:
            attach(request, answer.wanted_files)
            return self._check(request, context)
        return answer

    def _inject(self, request: pb.InjectRequest) -> pb.InjectResponse:
        return self._call("Inject", request, pb.InjectResponse)  # type: ignore[no-any-return]

    def _call(self, method: str, request: Any, kind: Any) -> Any:
        return self._connection.call(method, request, kind, self._timeout)


def plan_json(plan: str | Path | None) -> str:
    if not plan:
        return ""
    from dataplane.planner.plan_files import Planned

    return Planned.read(Path(plan)).as_json()


def wiring_of(ports: Mapping[str, str], routed: bool) -> pb.Wiring:
    return pb.Wiring(
        ports=[pb.Port(role=str(r), interface=i) for r, i in ports.items()], routed=routed
    )


def _emitted(messages: Iterator[pb.Records]) -> Iterator[Emitted]:
    missed = 0
    for message in messages:
        missed += message.missed
        for entry in message.entries:
            yield Emitted(
                message.queue, {f.name: entry.fields[f.name] for f in message.fields}, missed
            )
            missed = 0


def _protocol_number(given: int | str) -> int:
    from dataplane import ProtocolNumber, Settings
    from dataplane.loading.configuration import check_options

    class Filter(Settings):
        protocol: ProtocolNumber

    return check_options(Filter, {"protocol": given}).protocol


def _in_requests(frames: Iterable[bytes]) -> Iterator[list[bytes]]:
    some: list[bytes] = []
    size = 0
    for frame in frames:
        if len(some) == MAX_INJECTED_FRAMES or size > _INJECTED_BYTES:
            yield some
            some, size = [], 0
        some.append(frame)
        size += len(frame)
    yield some
