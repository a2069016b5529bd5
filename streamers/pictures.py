"""Turns the bytes of a picture's file into the pixels that a model is shown."""

import io

from PIL import Image, ImageOps

from .errors import StreamersError

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MAX_PIXELS = 80_000_000


def upright_rgb(data: bytes) -> Image.Image:
    """Decode a picture as a viewer would show it. A bad one raises StreamersError."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise StreamersError(
                f"the picture is {image.width} by {image.height}, over the limit of "
                f"{MAX_PIXELS:,} pixels. Make it smaller."
            )
        upright = ImageOps.exif_transpose(image)
    except (OSError, ValueError, Image.DecompressionBombError):
        raise StreamersError(
            f"the picture is damaged, or is none of {', '.join(FORMATS)}. Save it as PNG or JPEG."
        ) from None
    if not upright.has_transparency_data:
        return upright.convert("RGB")
    background = Image.new("RGBA", upright.size, "white")
    return Image.alpha_composite(background, upright.convert("RGBA")).convert("RGB")
