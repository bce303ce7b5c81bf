"""Seeded random batches and parameters, healthy and malformed."""

from batchviz.slicing import Geometry


def lengths(rng, most=60):
    longest = rng.choice([1, 2, 3, 7, 16, 20, 50])
    full = rng.random()
    count = rng.randint(1, most)
    return [longest if rng.random() < full else rng.randint(1, longest) for _ in range(count)]


def healthy(rng, cell_type=None):
    """A consistent batch: without sequences, packed, padded, or with a time axis."""
    seq_lens = lengths(rng)
    cell_type = cell_type or rng.choice(["plain", "packed", "padded", "BT"])
    sequences, width = len(seq_lens), max(seq_lens) + rng.choice([0, 0, 3])
    rows = {"padded": sequences * width, "BT": sequences}.get(cell_type, sum(seq_lens))
    padded = cell_type in ("padded", "BT")
    return Geometry(
        seq_lens=None if cell_type == "plain" else seq_lens,
        rows=dict.fromkeys(["obs", "actions", "rewards"], rows),
        state_rows=None if cell_type == "plain" else sequences,
        layout="BT" if cell_type == "BT" else "flat",
        zero_padded=padded,
        max_seq_len=width if padded else None,
    )


def odd(rng):
    """A batch with up to three things wrong with it."""
    inputs = healthy(rng).to_dict()
    rows, seq_lens = inputs["rows"], inputs["seq_lens"]
    for _ in range(rng.randint(0, 3)):
        column = rng.choice(list(rows))
        match rng.randrange(8):
            case 0:
                rows[column] = max(0, rows[column] + rng.choice([-1, 1, -9, 9, -10_000]))
            case 1:
                rows.update(dict.fromkeys(rows, rng.randint(0, 2 * rows[column])))
            case 2:
                inputs["zero_padded"] = not inputs["zero_padded"]
            case 3:
                inputs["state_rows"] = rng.choice([None, rows[column], rng.randint(0, 60)])
            case 4:
                inputs["nested"] = [column]
            case 5 if seq_lens:
                for _ in range(rng.choice([1, 1, 30])):
                    seq_lens[rng.randrange(len(seq_lens))] = 0
            case 6 if seq_lens:
                rows[column] = sum(seq_lens)
            case 7 if seq_lens:
                inputs["max_seq_len"] = rng.randint(1, 30)
    return Geometry(**inputs)


def parameters(rng, rule, geometry):
    count, longest = geometry.count, max(geometry.longest, 1)
    divisor = rng.choice([n for n in range(1, count + 1) if count % n == 0] or [1])
    sizes = [rng.randint(1, 2 * count + 2), longest * rng.randint(1, 6), rng.randint(1, 64)]
    size = rng.choice([*sizes, divisor, longest + 1])
    by_sequence = rng.random() < 0.4

    def end():
        return rng.choice([None, 0, rng.randint(-count - 3, 0), *[rng.randint(0, count + 3)] * 9])

    episodes = sorted(rng.randint(0, count) for _ in range(rng.randint(0, 4)))
    overlap = rng.choice([0, 0, 1, 5])
    special = {
        "bounds": {"bounds": [(rng.randint(0, count), rng.randint(0, count + 9))] * 2},
        "rllib.getitem": {
            "windows": [[end(), end()] for _ in range(4)],
            "by_sequence": by_sequence,
        },
        "rllib.shard": {"num_shards": rng.randint(1, 12), "by_sequence": by_sequence},
        "rllib.timeslices": rng.choice([{"size": size}, {"num_slices": rng.randint(0, 30)}]),
        "rllib.cyclic": {
            "size": size,
            "num_epochs": rng.randint(1, 4),
            "by_sequence": rng.choice([None, by_sequence]),
        },
        "rllib.burn_in": {
            "overlap": overlap,
            "pad_to": rng.choice([0, longest, longest + overlap, size]),
            "zero_init_states": rng.random() < 0.5,
            "episode_lens": [
                b - a for a, b in zip([0, *episodes], [*episodes, count], strict=True)
            ],
        },
    }
    parts = rng.randint(1, 12)
    special |= {
        "verl.dynamic": {"max_token_len": size, "ranks": rng.randint(1, 3)},
        "verl.static": {"micro_batch_size": rng.randint(1, 3), "ranks": rng.randint(1, 3)},
        "verl.chunk": {"ranks": parts, "pad": by_sequence},
        "trl.generation": {"steps_per_generation": parts},
        "sb3.rollout": {"batch_size": size},
        "sb3.recurrent": {"batch_size": size},
        "rsl_rl.minibatches": {"num_mini_batches": parts, "num_epochs": rng.randint(1, 3)},
        "rsl_rl.recurrent": {"num_mini_batches": 1, "num_epochs": rng.randint(1, 3)},
        "skrl.minibatches": {"mini_batches": parts, "sequence_length": rng.choice([1, 4])},
        "skrl.shuffled": {"mini_batches": parts},
        "torchrl.slices": {"batch_size": 3 * parts, "slice_len": 3},
    }
    return special.get(rule, {"size": size})
