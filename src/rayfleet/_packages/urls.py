"""Keeping the credentials in URLs out of what is shown and stored."""

import re


def without_credentials(text: str) -> str:
    """Up to the last @, since a password may hold a slash. In git's URLs, that @ starts a ref."""
    text = re.sub(r"(git\+\w+://)[^/\s]*@", r"\1", text)
    return re.sub(r"(git\+\w+://[\w.-]*(?::\d+)?/\S*)|://\S*@", lambda m: m[1] or "://", text)


def public(text: str) -> str:
    """Without queries too, which may be tokens."""
    return re.sub(r"(://[^?\s]*)\?[^#\s]*", r"\1", without_credentials(text))
