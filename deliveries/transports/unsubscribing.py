"""The option with which a channel lets each recipient end what it sends them."""

from deliveries.transports.kind import Setting

UNSUBSCRIBE = Setting(
    "unsubscribe",
    "Let recipients unsubscribe",
    takes=bool,
    help_text="Each mail gets a link that stops this channel's mail. In a template, write {{ unsubscribe_url }}.",
)


def one_click_headers(url: str) -> bytes:
    """RFC 8058. As bytes, since Python's mail policies would fold or encode a long URL, and clients then miss it."""
    return (
        f"List-Unsubscribe: <{url}>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n".encode() if url else b""
    )
