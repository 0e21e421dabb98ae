"""The `traceparent` header of W3C Trace Context."""

import re
import secrets

# A later version may add fields. A comma means that the header came twice.
_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})-(?!0{32})(?P<trace>[0-9a-f]{32})-(?!0{16})(?P<parent>[0-9a-f]{16})"
    r"-(?P<flags>[0-9a-f]{2})(?P<more>-[^,]*)?"
)
# "Sampled" and "random trace id". Flags that are not known must not be passed on.
_KNOWN_FLAGS = 0b11


def read_traceparent(header: str) -> str:
    """In the form of version 00, or empty if it is not valid."""
    found = _TRACEPARENT.fullmatch(header.strip(" \t"))
    if not found or (found["version"] == "00" and found["more"]):
        return ""
    return f"00-{found['trace']}-{found['parent']}-{int(found['flags'], 16) & _KNOWN_FLAGS:02x}"


def with_new_parent(traceparent: str) -> str:
    version, trace, _, flags = traceparent.split("-")
    return f"{version}-{trace}-{secrets.randbelow(2**64 - 1) + 1:016x}-{flags}"
