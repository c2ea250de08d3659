"""What a translated P4 program is made of."""

from dataplane.language.v1model import wide
from dataplane.language.v1model.externs import ControllerHeader, Counter, Digest, Meter, Register
from dataplane.language.v1model.hashing import Hash, Random, csum16
from dataplane.language.v1model.headers import Header, Union
from dataplane.language.v1model.integers import (
    saturating_add,
    saturating_subtract,
    signed,
    signed_saturating_add,
    signed_saturating_subtract,
)
from dataplane.language.v1model.names import Field
from dataplane.language.v1model.phv import (
    ACCEPT,
    ENDLESS_LOOP,
    FAILED_ASSERTION,
    REJECT,
    Phv,
    StandardMetadata,
)
from dataplane.language.v1model.structs import Stack, Struct, Varbit, Wide
from dataplane.language.v1model.switch import V1Switch
from dataplane.language.v1model.tables import Action, ActionProfile, Entry, Table, ValueSet
from dataplane.p4.control.files import fill

__all__ = [
    "ACCEPT",
    "ENDLESS_LOOP",
    "FAILED_ASSERTION",
    "REJECT",
    "Action",
    "ActionProfile",
    "ControllerHeader",
    "Counter",
    "Digest",
    "Entry",
    "Field",
    "Hash",
    "Header",
    "Meter",
    "Phv",
    "Random",
    "Register",
    "Stack",
    "StandardMetadata",
    "Struct",
    "Table",
    "Union",
    "V1Switch",
    "ValueSet",
    "Varbit",
    "Wide",
    "csum16",
    "fill",
    "saturating_add",
    "saturating_subtract",
    "signed",
    "signed_saturating_add",
    "signed_saturating_subtract",
    "wide",
]
