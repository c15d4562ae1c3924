"""The formats of traces, each with a small adapter onto the events of `transcript.py`."""

from luckproof.tasks.repeats.formats import benchmarks, chat, coding_agents, gemini, interchange, tracing
from luckproof.tasks.repeats.formats.adapter import Document, Log

_BENCHMARKS: tuple[Document | Log, ...] = (
    benchmarks.SWE_AGENT,
    benchmarks.MINI_SWE_AGENT,
    benchmarks.OPENHANDS,
    benchmarks.TAU_BENCH,
    benchmarks.TAU2,
    benchmarks.INSPECT,
    interchange.ATIF_1,
    interchange.ATIF_2,
)
FORMATS: tuple[Document | Log, ...] = (
    coding_agents.CLAUDE_CODE,
    coding_agents.CODEX,
    gemini.CLI_SESSION,
    gemini.CLI_SESSION_LINES,
    gemini.CLI_STREAM,
    coding_agents.OPENCODE_EXPORT,
    coding_agents.OPENCODE_STREAM,
    coding_agents.CLINE_SESSION,
    coding_agents.CLINE_TASK,
    coding_agents.PI,
    *_BENCHMARKS,
    gemini.ADK,
    interchange.PYDANTIC_AI,
    tracing.OPENTELEMETRY,
    tracing.LANGFUSE,
    interchange.SHAREGPT,
    interchange.PLAIN,
)
"""The formats, in the order in which they are tried. A value that none recognises is tried as `chat`."""
NAMES = (*dict.fromkeys(format_.name for format_ in FORMATS), chat.NAME)
RUNS = {format_.name for format_ in (*_BENCHMARKS, interchange.PLAIN)}
"""The names of the formats that save each run once, so that two runs which are alike are still two."""
