"""What a result's text says: that the call failed, that the fault may pass, or the call's own arguments."""

import re
from typing import Any, Literal, NamedTuple

from luckproof.designs.echo.failure_text import without_call
from luckproof.tasks.repeats.formats.adapter import inside, json_in
from luckproof.tasks.repeats.transcript import Arguments, Result, parse

SHORTEST_ECHO = 4
"""The fewest characters of an echoed value. Shorter ones, such as `a` or `404`, turn up by chance."""
_ECHO_OPENING = 200
_EACH_END = 5_000

_OPENS_AS_ERROR = re.compile(
    r"""\W{0,8}(?:
        (?-i:[\w.]{1,80}(?:Error|Exception))(?:[:(]|\s*$)
      | (?:tool[ _](?:use_|call\ |execution\ )?|mcp\ |api\ |validation\ )?
        (?:error|exception|fatal|failed|failure)
        (?: [:!(\]>](?!\s*(?:0|none|null|false)\s*(?:[,\n]|$)) | \.?\s*$ | \ -?[1-9] | \ -[ ]
          | \ (?:to|in|with|while|when|from|during|occurred|code:)(?!\w)
          | \ (?!handling|logging|reporting|tracking)[a-z]+ing\b )
      | traceback\ \(most\ recent
      | an\ (?:unexpected\ )?(?:error|exception)\ (?:has\ )?occurred
      | \d+\ validation\ errors?\b
      | (?:invalid|unknown|missing\ required)\ (?:tool|function|argument|parameter|input|json|request)
      | (?:unable\ to|could\ not|permission\ denied|no\ such\ file|command\ failed)\b
      | exit\ (?:code|status):?\ -?[1-9]
      # The fixed wording of SWE-agent's, OpenHands' and Codex's own tools.
      | your\ (?:proposed\ edit\ has\ introduced|edit\ was\ not\ applied|bash\ command\ contained\ syntax)
      | no\ replacement\ was\ performed | no\ file\ open(?:ed)?\. | file\ already\ exists\ at:
      | the\ (?:path|parent\ directory)\ \S+\ does\ not\ exist | invalid\ `(?:view_range|insert_line)`
      | (?:file|directory)\ \S+\ not\ found | the\ command\ '(?s:.*?)'\ was\ cancelled\ because
      | apply_patch\ verification\ failed | (?:exec_command|write_stdin)\ failed | execution\ error:
      | no\ exact\ match\ found\ in\  | unsupported\ call: | script\ failed\n
      | (?:/\S*/)?(?:ba)?sh:\ .*(?:command\ not\ found|no\ such\ file|syntax\ error)
      | (?:http(?:/[\d.]+)?|http\ ?error|status\ code):?\ [45]\d\d\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_EXCEPTION_LINE = re.compile(r"[\w.]{1,80}(?:Error|Exception)(?::|$)")
# Lines that a harness, and not the command, puts at the start of an output.
_STATUS_LINE = re.compile(
    r"""(?:<exception>(?s:.*?)</exception>\s*)?<returncode>(-?\d{1,10})</returncode>
      | (?:Chunk\ ID:.*\n)?Wall\ time:.*\nProcess\ exited\ with\ code\ (-?\d{1,10})
      | Exit\ code:\ (-?\d{1,10})\r?\nWall\ time:""",
    re.VERBOSE,
)
# Claude Code's and Codex's words, which outlive conversion to other formats.
_DECLINED = re.compile(
    r"""(?:<tool_use_error>|Error:\ )?
      (?: The\ user\ doesn't\ want\ to\ (?:proceed\ with\ this\ tool\ use|take\ this\ action)
        | \[Request\ interrupted\ by\ user | User\ rejected\ tool\ use
        | (?:exec\ command|patch)\ rejected\ by\ user | (?:Wall\ time:.*\n)?aborted\ by\ user
        | exec_command\ failed.*rejected\ by\ user | user\ (?:rejected|cancelled)\ MCP\ tool\ call )""",
    re.VERBOSE,
)
_MENTIONS_ERROR = re.compile(
    r"(?:error|exception)\b(?!s?[\"']?: ?(?:null|none|false|\"\"|''))"
    r"|\b(?:traceback|failed|invalid|denied|not found)\b",
    re.IGNORECASE,
)
_TEMPORARY = re.compile(
    r"""timed[ -]?out | time-?out(?:error|exception) | (?:^|error\W{1,4})timeout\W*$ | deadline[ _]exceeded
      | (?:request|gateway|read|connect|connection)[ _]?timeout | timeout\ (?:after|exceeded|of)
      | rate[ _-]?limit | too\ many\ requests | overloaded | temporar(?:ily|y\ (?:failure|error)) | transient
      | (?:try\ again|retry)[ -](?:later|after|shortly|in\ \d) | service[ _]?unavailable | bad\ gateway
      | connection[ _]?(?:reset|refused|aborted|error) | econnreset | econnrefused
      | (?:http|status|code|error)\W{1,4}(?:429|50[234]|529)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_PRINTED_ERROR = re.compile(
    r"\{'(?:error': (?:'[^']|[\"{T])|status': '(?:error|failed)'|(?:ok|success)': False)"
)
_ERROR_KEYS = ("error", "errors", "Error", "is_error", "isError", "exception")
_FAILED_STATES = ("error", "failed", "failure", "fail")
_EXIT_CODES = ("exit_code", "exitCode", "returncode", "return_code")


Outcome = Literal["succeeded", "failed", "declined", "unanswered"]
"""What came of a call. It is declined if the user did not let it run, or stopped it."""


class Verdict(NamedTuple):
    outcome: Outcome
    by_text: bool = False
    note: Literal["doubtful", "contradicted"] | None = None
    """The report's note on a success whose text speaks against it."""


def judge(result: Result, pattern: re.Pattern[str] | None) -> Verdict:
    text = result.text.strip()
    if result.declined or (result.flag is not False and _DECLINED.match(text[:_EACH_END])):
        return Verdict("declined")
    if result.flag:
        return Verdict("failed")
    code = _exit_code(text)
    # The user's pattern overrules `is_error: false`, which some harnesses write on every result.
    if result.flag is False and pattern is None:
        return Verdict("succeeded", note="contradicted" if code or _reads_as_error(text) else None)
    if code or (code == 0 and pattern is None):
        return Verdict("failed" if code else "succeeded")
    if pattern.search(result.text) if pattern else _reads_as_error(text):
        return Verdict("failed", by_text=True)
    return Verdict("succeeded", True, "doubtful" if _MENTIONS_ERROR.search(_ends(result.text)) else None)


def looks_temporary(error: str, arguments: Arguments) -> bool:
    # A search for "rate limit" that fails is not a rate limit.
    return bool(_TEMPORARY.search(_ends(error)) and _TEMPORARY.search(_without_values(error, arguments)))


def echoes(error: str, arguments: Arguments) -> bool:
    return _without_values(error, arguments) != _ends(error)


def _without_values(error: str, arguments: Arguments) -> str:
    values = [str(value) for value in arguments.values() if not isinstance(value, bool | None)]
    # Errors often quote only the start of a long value.
    values += [value[:_ECHO_OPENING].rpartition(" ")[0] for value in values if len(value) > _ECHO_OPENING]
    return without_call("", {"": [v for v in values if len(v.strip()) >= SHORTEST_ECHO]}, _ends(error))


def _ends(text: str) -> str:
    """A long text's start and end, which bounds the cost of a search. A traceback's cause is at its end."""
    return text if len(text) <= 2 * _EACH_END else f"{text[:_EACH_END]}\n{text[-_EACH_END:]}"


def _exit_code(text: str) -> int | None:
    if line := _STATUS_LINE.match(text[:_EACH_END]):
        return int(next(filter(None, line.groups())))
    # Codex's older shell tool, and its patch tool, answer in JSON.
    if text.startswith('{"output":'):
        code = inside(json_in(text), "metadata").get("exit_code")
        return code if type(code) is int else None
    return None


def _reads_as_error(text: str) -> bool:
    if text.startswith(("{", '"')):
        try:
            data = parse(text)
        except ValueError:
            # Harnesses also save `str(result)`, which is not JSON.
            return bool(_PRINTED_ERROR.match(text))
        if isinstance(data, dict):
            return _says_failed(data) or _says_failed(data.get("metadata"))
        text = data
    return bool(_OPENS_AS_ERROR.match(text[:_EACH_END])) or _ends_in_traceback(text[-_EACH_END:])


def _ends_in_traceback(text: str) -> bool:
    before, _, last_line = text.rpartition("\n")
    return "\nTraceback (most recent call last):" in before and bool(_EXCEPTION_LINE.match(last_line))


def _says_failed(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    if any(data.get(key) is False for key in ("ok", "success")):
        return True
    status = data.get("status", data.get("status_code"))
    # A number under `error` is a measurement.
    return (
        any(data.get(key) and type(data[key]) not in (int, float) for key in _ERROR_KEYS)
        or any(type(data.get(key)) is int and data[key] != 0 for key in _EXIT_CODES)
        or (type(status) is int and 400 <= status < 600)
        or (isinstance(status, str) and status.lower() in _FAILED_STATES)
    )
