"""Serving an object's methods as a gRPC service, with its errors as status codes."""

import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from controlplane.api import REFUSAL_TRAILER
from controlplane.api.errors import ControlError, code_of
from controlplane.daemon import roles
from dataplane import LateenError

log = logging.getLogger("lateen")

#: Hears each call's method, and how it ended.
Observer = Callable[[str, grpc.StatusCode], None]

# Clients refuse long trailers, and a character can take twelve bytes in one.
_LONGEST_MESSAGE, _LONGEST_ESCAPED_MESSAGE = 2000, 600


def handler_for(
    service: ServiceDescriptor, servicer: object, observe: Observer, access: roles.Roles
) -> Any:
    """`GetReport` is served by the method `get_report`, which is given the request alone."""
    methods = {
        method.name: _handler(method, getattr(servicer, _snake_case(method.name)), observe, access)
        for method in service.methods
    }
    return grpc.method_handlers_generic_handler(service.full_name, methods)


def _handler(method: MethodDescriptor, serve: Any, observe: Observer, access: roles.Roles) -> Any:
    @asynccontextmanager
    async def reporting(request: Any, context: Any) -> AsyncIterator[Callable[[], Any]]:
        """It gives the call to make, which first checks the caller's role."""
        code, message, trailers = grpc.StatusCode.CANCELLED, None, ()
        who = access.identify(context)

        def call() -> Any:
            roles.check(who, method.name)
            roles.caller.set(str(who))
            return serve(request)

        try:
            yield call
            code = grpc.StatusCode.OK
        except (LateenError, OSError) as error:
            known = ControlError.of_system(error) if isinstance(error, OSError) else error
            code, message, trailers = code_of(known), str(known), getattr(known, "trailers", ())
        except grpc.aio.BaseError:
            raise
        except Exception as error:
            log.exception("%s failed", method.name)
            code, message = grpc.StatusCode.INTERNAL, f"a fault in Lateen: {error!r}"
        finally:
            observe(method.name, code)
            roles.audit(who, method.name, request, code)
        if message is not None:
            longest = _LONGEST_MESSAGE if message.isascii() else _LONGEST_ESCAPED_MESSAGE
            await context.abort(code, message[:longest], (*trailers, REFUSAL_TRAILER))

    async def unary(request: Any, context: Any) -> Any:
        async with reporting(request, context) as call:
            return await call()

    async def stream(request: Any, context: Any) -> None:
        async with reporting(request, context) as call, aclosing(call()) as responses:
            # From here on, the client can count on missing nothing.
            await context.send_initial_metadata(())
            async for response in responses:
                await context.write(response)

    coding = GetMessageClass(method.input_type).FromString, _serialize
    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(stream, *coding)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream, *coding)
    return grpc.unary_unary_rpc_method_handler(unary, *coding)


def _serialize(response: Any) -> bytes:
    """What a runner has serialised already passes as it is."""
    return response if isinstance(response, bytes) else response.SerializeToString()


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
