"""Many token sequences in one key/value cache, with each shared prefix computed once.

The sequences form a tree. Any of its nodes can share a pass of the model, where each sees only its
ancestors, so a batch needs no padding. The tree outlives a batch, up to a limit on its memory.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface

ATTENTION = "luckproof_tree"
CACHE_BYTES = 768 * 2**20
_TOKENS_PER_PASS = 384
_TOKENS_PER_GROUP = 128
_HIDDEN_KEYS_PER_GROUP = 512
"""A masked key costs as much as a visible one, so a group ends where the paths have too little in common."""


@dataclass(frozen=True)
class Group:
    """Neighbouring tokens of a pass, which attend together."""

    slots: Any
    """The slots that any of them sees."""
    mask: Any
    """Added to the scores: a row for each token, and a column for each of those slots."""


class KeyValueStore:
    def __init__(self, reserved_bytes: int) -> None:
        """`reserved_bytes` are taken at once: they are free until written, and growing leaves holes."""
        self._reserved_bytes = reserved_bytes
        self._layers: dict[int, Any] = {}
        self._groups: Sequence[Group] = ()
        self._written: Any = None
        self._size = 0

    @property
    def bytes_per_slot(self) -> int:
        return sum(store[0].nbytes for store in self._layers.values())

    @contextmanager
    def serving(self, slots: Any, groups: Sequence[Group]) -> Iterator[None]:
        """Sets the store up for one pass of the model, whose tokens have these slots and groups."""
        self._written, self._groups = slots, groups
        if (needed := int(slots.max()) + 1) > self._size:
            reserved = self._reserved_bytes // self.bytes_per_slot if self._layers else 0
            self._size = max(needed * 3 // 2, reserved)
        token = _serving.set(self)
        try:
            yield
        finally:
            _serving.reset(token)

    def attend(self, layer: int, query: Any, key: Any, value: Any, scale: float | None) -> Any:
        new = torch.cat([key[0], value[0]], dim=-1).transpose(0, 1)
        store = self._layers.setdefault(layer, new.new_empty(0))
        store.resize_(self._size, *new.shape[1:]).index_copy_(0, self._written, new)
        outputs = []
        queries = query.split([len(group.mask) for group in self._groups], dim=2)
        for rows, group in zip(queries, self._groups, strict=True):
            seen = store.index_select(0, group.slots).transpose(0, 1)[None]
            keys, values = seen.split([key.shape[-1], value.shape[-1]], dim=-1)
            output = torch.nn.functional.scaled_dot_product_attention(
                rows, keys, values, group.mask, scale=scale, enable_gqa=True
            )
            outputs.append(output.transpose(1, 2))
        return torch.cat(outputs, dim=1)


_serving: ContextVar[KeyValueStore] = ContextVar("serving")


def _attend(module: Any, query: Any, key: Any, value: Any, *_: Any, **options: Any) -> tuple[Any, None]:
    return _serving.get().attend(id(module), query, key, value, options.get("scaling")), None


AttentionInterface.register(ATTENTION, _attend)


@dataclass(eq=False, repr=False, slots=True)
class Node:
    token: int
    parent: "Node | None"
    depth: int
    children: dict[int, "Node"] = field(default_factory=dict)
    slot: int = -1
    """Where its keys and values are, once computed."""
    likeliest: int | None = None
    """The next token under greedy decoding, once a prediction was made here."""
    last_batch: int = 0


class TokenTree:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._store = KeyValueStore(CACHE_BYTES * 3 // 2)
        self._root = Node(-1, None, -1)
        self._kept: list[Node] = []
        self._free_slots: list[int] = []
        self._batch = 0
        self.waiting: list[Node] = []
        """The nodes that are added, and not yet computed. A parent comes before its children."""
        self.positions_computed = 0

    @property
    def bytes_per_token(self) -> int:
        return max(self._store.bytes_per_slot, 1)

    def add(self, parent: Node, token: int) -> Node:
        if (node := parent.children.get(token)) is None:
            node = parent.children[token] = Node(token, parent, parent.depth + 1)
            self.waiting.append(node)
        node.last_batch = self._batch
        return node

    def add_path(self, tokens: Sequence[int]) -> list[Node]:
        path = [self._root]
        for token in tokens:
            path.append(self.add(path[-1], token))
        return path[1:]

    def end_batch(self) -> None:
        """Forget the nodes that were used longest ago, until the rest fit the cache."""
        self._batch += 1
        room = CACHE_BYTES // self.bytes_per_token
        # A node is used whenever a descendant is, so this order never parts a kept node from the root.
        self._kept.sort(key=lambda node: (-node.last_batch, node.depth))
        for node in self._kept[room:]:
            assert node.parent
            del node.parent.children[node.token]
            self._free_slots.append(node.slot)
        del self._kept[room:]

    def compute(self, wanted: Collection[Node]) -> Iterator[tuple[Node, Any]]:
        """Run the model on the waiting nodes. Yields the next token's log-probabilities at each wanted one.

        Predictions are too large to keep, so a wanted node that was computed before runs again.
        """
        nodes = [node for node in wanted if node.slot >= 0] + self.waiting
        for node in self.waiting:
            node.slot = self._free_slots.pop() if self._free_slots else len(self._kept)
            self._kept.append(node)
        self.waiting = []
        for start in range(0, len(nodes), _TOKENS_PER_PASS):
            yield from self._run_pass(nodes[start : start + _TOKENS_PER_PASS], wanted)

    def _run_pass(self, nodes: list[Node], wanted: Collection[Node]) -> Iterator[tuple[Node, Any]]:
        rows = [row for row, node in enumerate(nodes) if node in wanted]
        with self._store.serving(self._tensor([node.slot for node in nodes]), list(self._groups(nodes))):
            logits = self._model(
                input_ids=self._tensor([node.token for node in nodes])[None],
                position_ids=self._tensor([node.depth for node in nodes])[None],
                use_cache=False,
                logits_to_keep=self._tensor(rows),
            ).logits[0]
        self.positions_computed += len(nodes)
        for row, scores in zip(rows, logits.float().cpu(), strict=True):
            prediction = scores.log_softmax(-1)
            nodes[row].likeliest = int(prediction.numpy().argmax())
            yield nodes[row], prediction

    def _groups(self, nodes: list[Node]) -> Iterator[Group]:
        members: list[Node] = []
        seen: dict[Node, int] = {}
        for node in nodes:
            if len(members) == _TOKENS_PER_GROUP or len(seen) > node.depth + _HIDDEN_KEYS_PER_GROUP:
                if members:
                    yield self._group(members, seen)
                members, seen = [], {}
            members.append(node)
            for ancestor in _lineage(node, until=seen):
                seen[ancestor] = len(seen)
        yield self._group(members, seen)

    def _group(self, members: list[Node], columns: dict[Node, int]) -> Group:
        mask = torch.full((len(members), len(columns)), float("-inf"))
        cells = mask.numpy()  # Indexing row by row is far quicker there.
        rows: dict[Node, int] = {}
        for row, node in enumerate(members):
            lineage = _lineage(node, until=rows)
            if lineage[-1].parent in rows:
                cells[row] = cells[rows[lineage[-1].parent]]
            cells[row, [columns[ancestor] for ancestor in lineage]] = 0
            rows[node] = row
        slots = self._tensor([node.slot for node in columns])
        return Group(slots, mask.to(self._model.device, self._model.dtype))

    def _tensor(self, numbers: list[int]) -> Any:
        return torch.tensor(numbers, dtype=torch.long, device=self._model.device)


def _lineage(node: Node, until: Collection[Node]) -> list[Node]:
    """The node and its ancestors, short of the root and of the first that is in `until`."""
    found = []
    while node.parent and node not in until:
        found.append(node)
        node = node.parent
    return found
