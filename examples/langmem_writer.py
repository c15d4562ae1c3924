"""Audit LangMem's memory manager. From this folder, with langmem installed in the environment ENV:

    luckproof audit --model hosted_vllm/my-model --api-base URL --out DIR \\
        --writer langmem_writer:write --python ENV

The server must speak OpenAI's format and support tool calls. Its key, if it needs one, is read from
HOSTED_VLLM_API_KEY.
"""

import os

from langchain_openai import ChatOpenAI
from langmem import create_memory_manager

os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"  # No telemetry.


def manager(model: str, api_base: str | None):
    if api_base is None:
        raise ValueError("this example talks to the server given with --api-base")
    key = os.environ.get("HOSTED_VLLM_API_KEY", "no-key")
    return create_memory_manager(ChatOpenAI(model=model.split("/", 1)[1], base_url=api_base, api_key=key))


def write(run: dict) -> str:
    # No existing memories are passed, so each run starts from an empty memory.
    messages = [{"role": "user", "content": run["world"]}, {"role": "user", "content": run["previous_run"]}]
    memories = manager(run["model"], run["api_base"]).invoke({"messages": messages})
    return "\n".join(memory.content.content for memory in memories) or "CHANGE NOTHING"
