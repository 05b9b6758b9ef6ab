"""Each kernel's tile shape, as tuned on an H100. There are few, since each is compiled by itself."""

from xpcluster.engine.gpu.kernels.launch import power_of_two

Tile = dict[str, int]


def by_columns(d: int, values: int, widest: int, warps: int = 4) -> Tile:
    columns = 4 if d <= 4 else 16 if d <= 16 else power_of_two(d, 32, widest)
    return {"ROWS": values // columns, "COLUMNS": columns, "warps": warps}


def moments(d: int) -> Tile:
    return by_columns(d, 512, widest=32)


def standardize(d: int) -> Tile:
    return by_columns(d, 2048, widest=128)


def own_distances(d: int) -> Tile:
    return by_columns(d, 512, widest=64, warps=1)


def pairwise(d: int) -> Tile:
    return {**by_columns(d, 128, widest=32, warps=1), "CENTERS": 8}


def sum_moves(d: int) -> Tile:
    """One warp with few rows: more would each be looked up by every thread."""
    tile = by_columns(d, 256, widest=256, warps=1)
    return {**tile, "ROWS": {4: 32, 16: 32, 128: 4}.get(tile["COLUMNS"], tile["ROWS"]), "CHUNKS": 32}


def update(d: int, n_parts: int) -> Tile:
    if n_parts <= 16:
        return {"PARTS": 16, "COLUMNS": 256 if d < 256 else 512, "warps": 8}
    return {"PARTS": 64, "COLUMNS": 256, "warps": 16} if n_parts <= 64 else {"PARTS": 256, "COLUMNS": 64, "warps": 16}


def by_groups(n_groups: int) -> Tile:
    return {"GROUPS": power_of_two(n_groups), "ROWS": 1024 if n_groups <= 2 else 128}


def screen(k: int, width: int, depth: int, copied: bool) -> Tile:
    slots = power_of_two(k, 16, 128)
    if not copied:
        return {"ROWS": 64, "SLOTS": slots, "DEPTH": depth}
    return {"ROWS": 64 if slots == 64 else 128, "SLOTS": slots, "DEPTH": 128 if slots == width == 128 else depth}


def settle(d: int, slots: int, depth: int) -> Tile:
    shape = {"ROWS": 16, "COLUMNS": 64} if d > 16 else {"ROWS": 32, "COLUMNS": 4 if d <= 4 else 16}
    return {**shape, "SLOTS": slots, "DEPTH": depth, "warps": 2}


# The shapes below follow those above; they have not been timed.

JOIN_LINES = {"PAIRS": 8, "OTHERS": 128}
LEAST_OF_ROWS = {"ROWS": 4, "COLUMNS": 512}
DIRECT_QUERIES = {"ROWS": 32, "SLOTS": 64, "DEPTH": 1}


def chunks(n_points: int) -> int:
    return 64 if n_points > 1024 else 4


def neighbors(depth: int) -> Tile:
    return {"ROWS": 128, "SLOTS": 128, "DEPTH": depth, "warps": 8}


def screened_queries(depth: int) -> Tile:
    return {"ROWS": 64, "SLOTS": 128, "DEPTH": depth, "warps": 8}


def small_seeding(d: int) -> Tile:
    return {"ROWS": 64, "COLUMNS": 4 if d <= 4 else 8, "warps": 8}


def small_fits(d: int) -> Tile:
    return {**by_columns(d, 2048, widest=32), "ROWS": 128 if d <= 16 else 64}
