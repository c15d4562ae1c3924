"""The part of a reply that the model meant to be read. A mark counts only where a server puts it."""

import re
from collections.abc import Sequence

_NAME = r"(?:\w{1,20}:)?(?:think|thinking|thought|reasoning|scratchpad)"
_OPENS = rf"<{_NAME}>|\[THINK\]|◁think▷|<\|channel>thought|<\|(?:begin_of_thought|start_thinking)\|>"
_CLOSES = rf"</{_NAME}>|\[/THINK\]|◁/think▷|<channel\|>|<\|(?:end_of_thought|end_thinking)\|>"
_MARK = re.compile(rf"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|^ {{0,3}}```", re.IGNORECASE | re.MULTILINE)
SPECIAL_TOKEN = r"<[|｜][\w▁]{1,30}[|｜]>|<end_of_turn>|<turn\|>"
_OPENS_A_CALL = r"<[|｜](?:tool|python|start_action|action)"
_FIRST_TOKENS = re.compile(rf"(?:\s|(?!{_OPENS}|{_OPENS_A_CALL})(?:{SPECIAL_TOKEN}))*", re.IGNORECASE)
_LAST_TOKEN = re.compile(rf"(?<![a-z] )(?:{SPECIAL_TOKEN}|</s>)\s*$")
# gpt-oss writes in channels, whose names stay behind even where a server drops the tokens around them.
_FINAL_CHANNEL = re.compile(
    r"(?:^|<\|end\|>|<\|start\|>assistant)<\|channel\|>final ?(?:<\|constrain\|>\w+)?<\|message\|>"
)
_OTHER_CHANNEL = re.compile(r"(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)|analysis[A-Z]")
_MAY_HIDE = re.compile(r"[<\[◁]|analysis")
"""A quick test for the marks above, each of which has one of these. Most replies have none."""
_NEAR = 80


def visible(text: str) -> str:
    """The reply without hidden reasoning, and without the special tokens at either end."""
    if not _MAY_HIDE.search(text):
        return text.strip()
    text = _final_channel(text.strip())
    return _without_tokens(_without_reasoning(_without_tokens(text)))


def without_inline_reasoning(text: str) -> str:
    """Drops reasoning inside a line. `visible` keeps that as a possible example, but it is no answer."""
    if not _MAY_HIDE.search(text):
        return text
    kept, start, opened = [], 0, None
    for mark in _MARK.finditer(text):
        if mark["opens"]:
            opened = mark.start()
        elif mark["closes"] and opened is not None:
            kept.append(text[start:opened])
            start, opened = mark.end(), None
    return " ".join([*kept, text[start:]])


def _final_channel(text: str) -> str:
    if text.startswith("analysis") and "assistantfinal" in text:
        return text.rpartition("assistantfinal")[2]
    *hidden, final = _FINAL_CHANNEL.split(text)
    return "" if not hidden and _OTHER_CHANNEL.match(text) else final


def _without_tokens(text: str) -> str:
    text = _FIRST_TOKENS.sub("", text, count=1).rstrip()
    end = len(text)
    while token := _LAST_TOKEN.search(text, max(end - _NEAR, 0), end):
        end = token.start()
    return text[:end].rstrip()


def _without_reasoning(text: str) -> str:
    kept: list[str] = []
    start, fenced, spoken_of = 0, False, False
    block: re.Match[str] | None = None
    doubtful_end: int | None = None
    for mark in _MARK.finditer(text):
        before = text[max(mark.start() - _NEAR, start) : mark.start()].rpartition("\n")[2]
        after = text[mark.end() : mark.end() + _NEAR]
        if not mark.lastgroup:
            fenced = not fenced and not block and text.find("```", mark.end()) > 0
        elif mark["opens"] and not (block or fenced or before.strip()):
            block, doubtful_end, spoken_of = mark, None, False
        elif mark["opens"]:
            spoken_of = True
        elif fenced or not _is_an_end(before, after, spoken_of):
            doubtful_end, spoken_of = mark.end(), False
        else:
            # With no block open, the chat template opened it, and all that came before is dropped.
            if block:
                kept.append(text[start : block.start()])
            start, block, spoken_of = mark.end(), None, False
    if block and doubtful_end:
        return "".join([*kept, text[start : block.start()], text[doubtful_end:]])
    if block and (not block.start() or not re.match(r" [a-z]", text[block.end() : block.end() + 2])):
        return "".join([*kept, text[start : block.start()]])
    return "".join([*kept, text[start:]])


def _is_an_end(before: str, after: str, spoken_of: bool) -> bool:
    """Whether a closing mark ends reasoning: alone, after a sentence or against a word, and not in prose."""
    if not before.strip():
        return not re.match(r" [a-z]", after)
    if spoken_of or (re.search(r"[`'\"“‘(]$", before) and re.match(r"[`'\"”’)]", after)):
        return False
    if re.search(r"[.!?] $", before):
        return not re.match(r" [a-z]", after)
    return not before.endswith(" ") or bool(re.match(r"\r?\n\s*\n", after))


IN_TEXT = "tool_call_in_text"
SERVER_SETTING = (
    "The likely reason is the server's tool-call parser, which must be on and fit the model (vLLM: "
    "--enable-auto-tool-choice and --tool-call-parser; SGLang: --tool-call-parser; llama.cpp: --jinja)."
)
_TOOL_CALLS_MARK = (
    r"(?:<[|｜]?(?:\w{1,20}[:｜])?(?:tool|function)[_▁]?(?:calls?|use|code)[\w▁]{0,20}[|｜]?>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|<\|(?:python_tag|python_start|START_ACTION|action_start)\|>|functools(?=\[))"
)
_CALL = re.compile(
    # A mark with a space and a word after it, or in quotes, is only spoken of.
    rf"{_TOOL_CALLS_MARK}(?:\s*[\[{{<]|\s*\n|\w|\s*$)|<function="
    r"|<(?:\w{1,20}[:｜]|｜\w{1,20}｜)?(?:invoke|function) name="
    r"|to=functions\.|```tool_(?:code|call)"
    r"|[\"']name[\"']\s*:\s*[\"'][^\"'\n]{1,80}[\"']\s*,\s*[\"'](?:arguments|parameters|args|input)[\"']\s*:",
    re.IGNORECASE,
)


def is_call_in_text(reply: str, tools: Sequence[str]) -> bool:
    text = visible(reply) or reply  # A model may call before it has closed its reasoning.
    if _CALL.search(text):
        return True
    names = "|".join(map(re.escape, tools))
    bare = (
        rf"[\"'](?:name|tool|tool_name|function|action)[\"']\s*:\s*[\"'](?:functions\.)?(?:{names})[\"']"
        rf"|\[(?:{names})\(|^[ `]*(?:functions\.)?(?:{names})(?:\(.*\)|\s?\{{.*)[ `]*$"
        rf"|^Action: (?:{names})\b|<(?:{names})[ />]"
    )
    return bool(tools and re.search(bare, text, re.MULTILINE))
