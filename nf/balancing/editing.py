"""Changing one backend in a balancer's settings, which may be typed in any of their forms."""

from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from lateen import LateenError, ProtocolNumber
from nf.balancing.services import Backend, Service

Verb = Literal["add", "drain", "remove"]


def edited(
    settings: dict[str, Any], verb: Verb, backend: str, service: str | None, weight: int | None
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The settings with the change, and the names of each service and backend that it is about.

    `service` is VIP:PORT, or that and `/PROTOCOL`.
    """
    wanted = _read(Backend, backend, "a backend is like 10.1.0.1 or 10.1.0.1:8080")
    settings, holders = _with_lists(settings)
    listed = [(items, n, _service(items[n])) for items in holders for n in range(len(items))]
    if not listed:
        raise LateenError("it has no `services`, so it is not a load balancer")
    if service:
        listed = [each for each in listed if _is_named(each[2], service)]
        if not listed:
            raise LateenError(f"it has no service {service}")
    elif verb == "add" and len(listed) > 1:
        listed = [each for each in listed if _matching(each[2], wanted)]
        if not listed:
            raise LateenError("it has several services. Say which, with --service VIP:PORT.")
    names = []
    for items, place, own in listed:
        matching = _matching(own, wanted)
        backends = [*own.backends, *[wanted] * (verb == "add" and not matching)]
        if matching or verb == "add":
            names += [(own.name, own.name_of(each)) for each in matching or [wanted]]
            change = {"draining": verb == "drain"} | ({} if weight is None else {"weight": weight})
            chosen = [*matching, wanted]
            items[place] = _with_backends(
                items[place],
                [
                    _plain(each.model_copy(update=change) if each in chosen else each)
                    for each in backends
                    if not (verb == "remove" and each in chosen)
                ],
            )
    if not names:
        raise LateenError(
            f"{service or 'no service'} has {'no' if service else 'the'} backend {backend}"
        )
    return settings, names


def _with_lists(settings: dict[str, Any]) -> tuple[dict[str, Any], list[list[Any]]]:
    """A copy, and its lists of services. In a chain, they may be under a stage's name."""
    copied, lists = dict(settings), []
    for key, value in settings.items():
        if key.strip().lower().rpartition(".")[2] == "services":
            copied[key] = [*filter(None, value if isinstance(value, list) else [value])]
            lists.append(copied[key])
        elif isinstance(value, dict):
            copied[key], inner = _with_lists(value)
            lists += inner
    return copied, lists


def _service(given: dict[str, Any]) -> Service:
    own = ("vip", "port", "protocol", "backends")
    return Service.model_validate({k: v for k, v in given.items() if k.strip().lower() in own})


def _is_named(service: Service, text: str) -> bool:
    endpoint, _, protocol = text.partition("/")
    advice = "a service is like 203.0.113.80:80, or 203.0.113.80:53/udp"
    vip = _read(Backend, endpoint, advice)
    return (
        vip.address == service.vip
        and vip.port in (None, service.port)
        and (not protocol or _read(ProtocolNumber, protocol, advice) == service.protocol)
    )


def _matching(service: Service, wanted: Backend) -> list[Backend]:
    return [
        each
        for each in service.backends
        if each.address == wanted.address and wanted.port in (None, each.port or service.port)
    ]


def _with_backends(service: dict[str, Any], backends: list[Any]) -> dict[str, Any]:
    return {
        key: backends if key.strip().lower() == "backends" else value
        for key, value in service.items()
    }


def _plain(backend: Backend) -> Any:
    fields = backend.model_dump(mode="json", exclude_defaults=True)
    return fields["address"] if len(fields) == 1 else fields


@cache
def _read(kind: Any, text: str, advice: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError:
        raise LateenError(f"{advice}, not {text[:60]!r}") from None
