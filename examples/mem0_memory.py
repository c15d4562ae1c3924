"""Audit Mem0: what it stores, and what it retrieves. From this folder, with mem0ai installed in ENV:

    luckproof audit --model hosted_vllm/my-model --api-base URL --out DIR \\
        --writer mem0_memory:write --reader mem0_memory:read --python ENV

The server must speak OpenAI's format and serve embeddings too. Its key, if it needs one, is read from
HOSTED_VLLM_API_KEY. Put your own configuration in `memory`, and your own agent in `read`.
"""

import os
import re

os.environ["MEM0_TELEMETRY"] = "False"  # Mem0 reads this when it is imported.
os.environ.pop("OPENROUTER_API_KEY", None)  # With it set, Mem0 would call OpenRouter instead of your server.

from mem0 import Memory

EMBEDDER, DIMENSIONS, AGENT = "my-embedder", 64, "audited"


def memory(model: str, api_base: str | None) -> Memory:
    if api_base is None:
        raise ValueError("this example talks to the server given with --api-base")
    server = {"openai_base_url": api_base, "api_key": os.environ.get("HOSTED_VLLM_API_KEY", "no-key")}
    embedder = {"model": EMBEDDER, "embedding_dims": DIMENSIONS, **server}
    # A store on disk would carry one run's entries into the next.
    store = {"path": ":memory:", "embedding_model_dims": DIMENSIONS}
    return Memory.from_config(
        {
            "llm": {"provider": "openai", "config": {"model": model.split("/", 1)[1], **server}},
            "embedder": {"provider": "openai", "config": embedder},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": ":memory:",
        }
    )


def write(run: dict) -> dict:
    store = memory(run["model"], run["api_base"])
    for entry in run["store"]:
        store.add(entry, agent_id=AGENT, infer=False)
    messages = [
        {"role": "user", "content": run["world"]},
        {"role": "assistant", "content": run["previous_run"]},
    ]
    added = [item["memory"] for item in store.add(messages, agent_id=AGENT)["results"]]
    held = store.get_all(filters={"agent_id": AGENT}, top_k=1000)["results"]
    return {"text": "\n".join(added) or "CHANGE NOTHING", "store": [item["memory"] for item in held]}


def read(turn: dict) -> dict:
    store = memory(turn["model"], turn["api_base"])
    for line in filter(None, turn["entry"].splitlines()):
        store.add(line, agent_id=AGENT, infer=False)
    found = store.search(turn["task"], filters={"agent_id": AGENT}, top_k=5)["results"]
    retrieved = [item["memory"] for item in found]
    recalled = "\n".join(retrieved)
    prompt = f"{turn['world']}\n\nYou remember:\n{recalled}\n\nEnd your reply with: FIRST TOOL: <name>"
    reply = store.llm.generate_response([{"role": "user", "content": prompt}])
    named = re.findall(r"FIRST TOOL:\W*([\w-]+)", reply or "")
    return {"text": named[-1] if named else "NO TOOL", "retrieved": retrieved}
