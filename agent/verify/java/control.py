"""Questions about the paths through one method."""

from collections import deque

# The instructions that may follow each one, by offset, when nothing throws.
Graph = dict[int, set[int]]
EXIT = -1  # follows every instruction that returns


def _path(graph: Graph, start: int, goal: int) -> list[int]:
    """Empty if there is none."""
    came_from: dict[int, int | None] = {start: None}
    pending = deque([start])
    while pending and goal not in came_from:
        node = pending.popleft()
        for successor in graph.get(node, ()):
            if successor not in came_from:
                came_from[successor] = node
                pending.append(successor)
    path, step = [], goal if goal in came_from else None
    while step is not None:
        path.append(step)
        step = came_from[step]
    return path[::-1]


def leads_to(graph: Graph, start: int, goal: int) -> bool:
    return bool(_path(graph, start, goal))


def unavoidable_before(graph: Graph, goal: int) -> list[int]:
    """The instructions that every path from the method's start to `goal` passes, in order.

    They all lie on any one path, and are those of it that no detour jumps over.
    """
    path = _path(graph, 0, goal)
    place = {node: index for index, node in enumerate(path)}
    unavoidable, seen, furthest = [], set(path), 0
    for index, node in enumerate(path[:-1]):
        if furthest <= index:
            unavoidable.append(node)
        pending = [node]
        while pending:
            for successor in graph.get(pending.pop(), ()):
                furthest = max(furthest, place.get(successor, 0))
                if successor not in seen:
                    seen.add(successor)
                    pending.append(successor)
    return unavoidable
