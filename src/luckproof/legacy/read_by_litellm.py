"""What `verify` can check of a call that reader 1 left to LiteLLM."""

import json

from luckproof.endpoints.hosted.comparison import is_known_route
from luckproof.endpoints.hosted.reply_formats import read_answer
from luckproof.endpoints.hosted.sent_request import leaves
from luckproof.endpoints.hosted.server_text import encodable
from luckproof.errors import RecordError
from luckproof.protocol.calls import Json
from luckproof.records.journal_entries import Entry

_RESHAPES_TEXT = {"response_format", "format", "tools", "functions"}
"""With these parameters, LiteLLM may make a text out of other parts of a reply."""


def require_prompt_in(sent: Json, request: Json) -> None:
    """However LiteLLM rewrote a request, its texts must have gone out."""
    texts = "\n".join(leaf for leaf in leaves(json.loads(sent["body"])) if isinstance(leaf, str))
    if any(message["content"] not in texts for message in request["messages"]):
        raise RecordError("the bytes sent do not hold the recorded prompt.")


def hold_reading(entry: Entry, request: Json, body: bytes) -> list[str]:
    """Returns what stays unchecked. Most of those formats are known by now, so their text can be held."""
    answer = read_answer(json.loads(body.decode(errors="replace"), strict=False))
    if entry["type"] == "fault":
        return ["LiteLLM took for a fault what looks like a reply"] if answer else []
    text = entry["reply"]["text"]
    written = encodable(answer.text) if answer else ""
    is_reshaped = not _RESHAPES_TEXT.isdisjoint(request["params"])
    comparable = (answer or is_known_route(request["model"])) and not is_reshaped
    # LiteLLM leaves out a leading block of reasoning, and all messages but the first.
    if comparable and text.strip() not in written:
        raise RecordError("the recorded reply differs from the bytes received.")
    if answer and text.strip() == written.strip():
        return [
            "LiteLLM read the reply: its text is in the bytes, but its status, tokens and model are unchecked"
        ]
    return ["LiteLLM read the reply, and that reading cannot be repeated"]
