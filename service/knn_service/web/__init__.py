"""The web page: static files that call the public API and nothing else."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"

# Python would take these from Windows's registry, where another program may have called .js plain text.
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

# Trusted Types with no policy make the browser refuse to parse any string as markup.
POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self'",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    ]
)
