"""The API's messages, which `make api` generates from proto/lateen/v1."""

MAX_MESSAGE_SIZE = 16 << 20
MAX_INJECTED_FRAMES = 1 << 16
#: It tells the daemon's own UNAVAILABLE from a broken connection's.
REFUSAL_TRAILER = ("lateen-refusal", "1")
