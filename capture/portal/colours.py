"""Readable colours from any brand colour, by WCAG's measure of contrast."""

Rgb = tuple[int, ...]

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
# The darkest background that a link stands on.
_SUNKEN = (238, 240, 244)


def contrast(one: Rgb, other: Rgb) -> float:
    darker, lighter = sorted(_luminance(colour) + 0.05 for colour in (one, other))
    return lighter / darker


def _luminance(colour: Rgb) -> float:
    red, green, blue = (part / 3294.6 if part <= 10 else ((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def palette(colour: str) -> dict[str, Rgb]:
    brand = link = tuple(bytes.fromhex(colour.removeprefix("#")))
    while contrast(link, _SUNKEN) < 4.5:
        link = tuple(int(part * 0.96) for part in link)
    return {"brand": brand, "on-brand": max(WHITE, BLACK, key=lambda text: contrast(text, brand)), "link": link}
