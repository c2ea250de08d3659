"""A client that knows only the release's own descriptors."""

import os
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

pool = descriptor_pool.DescriptorPool()
pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
stored = (Path(__file__).parents[1] / "api.binpb").read_bytes()
for file in descriptor_pb2.FileDescriptorSet.FromString(stored).file:
    pool.Add(file)
channel = grpc.insecure_channel(os.environ["LATEEN_ADDRESS"])


def call(method, **fields):
    described = pool.FindMethodByName(f"lateen.v1.Control.{method}")
    asked, answer = map(
        message_factory.GetMessageClass, (described.input_type, described.output_type)
    )
    path = f"/lateen.v1.Control/{method}"
    return channel.unary_unary(path, asked.SerializeToString, answer.FromString)(asked(**fields))


def code_of(method, **fields):
    try:
        call(method, **fields)
    except grpc.RpcError as error:
        return error.code().name


settings = '{"public": "203.0.113.1", "sessions": 64}'
spec = {"function": {"name": "nat"}, "settings_json": settings}
assert call("Deploy", name="raw", spec=spec).deployment.target == "soft"
assert not call("Update", name="raw", settings_json=settings).changed
assert list(call("Inject", deployment="raw", frames=[bytes(60)]).verdicts) == [0]
assert call("GetCounters", deployment="raw").packets == 1
assert code_of("GetDefence", deployment="raw") == "FAILED_PRECONDITION"
assert code_of("GetResidency", deployment="raw") == "FAILED_PRECONDITION"
call("Remove", name="raw")
assert code_of("GetDeployment", name="raw") == "NOT_FOUND"

assert len(call("GetDeployment", name="lb").backends) == 2
assert call("GetDeployment", name="nids").HasField("defence")
assert call("GetDefence", deployment="nids").rules_in_force == 0
assert code_of("LiftRules", deployment="nids", ids=[7]) == "NOT_FOUND"
assert call("GetResidency", deployment="limiter").shelves[0].table == "buckets"
assert call("GetOverload", deployment="nat").policy_json
assert len(call("ReadEntries", deployment="nat", table="sessions").entries) == 3
