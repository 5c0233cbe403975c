"""Why a host is kept out of the cluster."""

from rayfleet._declare.values import COMMENT, FALSE, TRUE, InvalidError, as_text

MAX_REASON = 200


def parse_hold(value: object) -> str | None:
    reason = as_text(value).strip()
    word = COMMENT.sub("", reason).lower()
    if word in (*FALSE, "", "null", "none", "~"):  # INI delivers these as text
        return None
    if word in TRUE:
        raise InvalidError("a hold needs a reason", "Give one, as in `ray_hold: new disk`.")
    if len(reason) > MAX_REASON or not reason.isprintable():
        hint = f"Write one line of at most {MAX_REASON} printable characters."
        raise InvalidError("the reason is not a short line of text", hint)
    return reason
