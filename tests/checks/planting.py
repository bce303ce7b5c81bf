"""A small PPO collector on a drifting cart, with a switch for each bug and each look-alike."""

import numpy as np

from tests.synthetic import GAMMA, LAMBDA

STEPS, ENVS, LIMIT = 120, 4, 25
LEAN = ("next_obs", "logits")


def critic(obs):
    return 3 + np.tanh(obs @ [0.8, -0.5, 0.3])


def collect(seed=0, slip="", continuous=False, wall=1.0):
    """(time, env) columns. An episode terminates at the wall, and is truncated at `LIMIT`."""
    rng = np.random.default_rng(seed)
    seeds = [np.random.default_rng([seed, 0 if slip == "one seed" else env]) for env in range(ENVS)]

    def reset(env):
        drawn = np.random.default_rng(7) if slip == "seed at each reset" else seeds[env]
        return np.array([0.1, 0, 0]) if slip == "fixed start" else drawn.uniform(-0.3, 0.3, 3)

    state, ages, rows = np.array([reset(env) for env in range(ENVS)]), np.zeros(ENVS, int), []
    seen, memory, waits = state.copy(), np.zeros((ENVS, 4)), np.zeros(ENVS, bool)
    for _ in range(STEPS):
        row = {"obs": seen.copy(), "state_in": memory, **_act(rng, seen, continuous)}
        bound = np.inf if slip == "no bounds" else 1
        push = row["actions"].clip(-bound, bound)[:, 0] if continuous else 2.0 * row["actions"] - 1
        speed = 0.95 * state[:, 1] + 0.1 * push
        after = np.column_stack(
            [state[:, 0] + 0.3 * speed, speed, 0.9 * state[:, 2] + 0.2 * state[:, 0]]
        )
        after[waits], ages = state[waits], ages + ~waits
        terminated, truncated = (np.abs(after[:, 0]) > wall) & ~waits, (ages >= LIMIT) & ~waits
        rewards = (1 - after[:, 0] ** 2 - 0.3 * after[:, 2]) * ~waits
        memory = np.tanh(0.8 * memory + seen @ np.cos(np.arange(12)).reshape(3, 4))
        done, state = terminated | truncated, after.copy()
        for env in np.flatnonzero(waits if slip == "next-step reset" else done):
            if slip != "no reset":
                state[env], ages[env] = reset(env), 0
        after[waits] = state[waits]
        rows.append(
            row
            | {"rewards": rewards, "terminated": terminated, "truncated": truncated & ~terminated}
            | {"next_obs": state.copy() if slip == "reset obs" else after, "state_out": memory}
        )
        waits = done & (slip == "next-step reset")
        memory = memory if slip == "state runs on" else memory * ~done[:, None]
        if slip == "not advanced":
            seen = np.where(done[:, None], state, seen)
        else:
            seen = after if slip == "reset dropped" else state
    table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return with_gae(table | {"values": critic(table["obs"])})


def _act(rng, obs, continuous):
    lean = obs @ [0.5, 1.0, -0.5]
    if continuous:
        actions = lean + 0.8 * rng.normal(size=ENVS)
        log_probs = -0.5 * ((actions - lean) / 0.8) ** 2 - np.log(0.8 * np.sqrt(2 * np.pi))
        logits = np.column_stack([lean, np.full(ENVS, np.log(0.8))])
        return {"actions": actions[:, None], "log_probs": log_probs, "logits": logits}
    right = 1 / (1 + np.exp(-lean))
    actions = (rng.random(ENVS) < right).astype(int)
    log_probs = np.log(np.where(actions, right, 1 - right))
    return {"actions": actions, "log_probs": log_probs, "logits": np.column_stack([0 * lean, lean])}


def summed(deltas, goes_on, decay=GAMMA * LAMBDA):
    sums, running = np.zeros(deltas.shape), 0
    for t in reversed(range(len(deltas))):
        sums[t] = running = deltas[t] + decay * goes_on[t] * running
    return sums


def ends(table):
    return table["terminated"] | table["truncated"]


def deltas(table, next_values=None, bootstraps=None):
    next_values = critic(table["next_obs"]) if next_values is None else next_values
    bootstraps = ~table["terminated"] if bootstraps is None else bootstraps
    return table["rewards"] + GAMMA * bootstraps * next_values - table["values"]


def with_gae(table, advantages=None):
    advantages = summed(deltas(table), ~ends(table)) if advantages is None else advantages
    return table | {"advantages": advantages, "returns": advantages + table["values"]}


def without(table, *names):
    return {name: column for name, column in table.items() if name not in names}


def flat(table, by_env=True):
    return {
        name: (column.swapaxes(0, 1) if by_env else column).reshape(-1, *column.shape[2:])
        for name, column in table.items()
    }


def buffer(table):
    """A DQN's replay buffer, whose one flag is `terminated`."""
    kept = {name: table[name] for name in ("obs", "actions", "rewards", "next_obs")}
    return flat(kept | {"dones": table["terminated"]})


def shuffled(table, seed=0):
    order = np.random.default_rng(seed).permutation(STEPS * ENVS)
    return {name: column[order] for name, column in table.items()}


def standard(values):
    return (values - values.mean()) / values.std()


def _next_row(column):
    return np.concatenate([column[1:], column[-1:]])


def _merged(table):
    return without(table, "terminated", "truncated") | {"dones": ends(table)}


def _reinforce(table, returns):
    kept = {name: table[name] for name in ("obs", "actions", "rewards", "terminated", "log_probs")}
    return kept | {"terminated": ends(table), "returns": returns}


def _n_step(table, n=3):
    returns, rewards, values = critic(table["next_obs"]), table["rewards"], table["values"]
    for step in range(n):
        later = (
            returns
            if step == 0
            else np.where(ends(table), critic(table["next_obs"]), _next_row(returns))
        )
        returns = rewards + GAMMA * ~table["terminated"] * later
    return with_gae(table, returns - values)


def _folded(table):
    """One flag for all ends, with the bootstrap added to the reward at a time limit."""
    rewards = table["rewards"] + GAMMA * table["truncated"] * critic(table["next_obs"])
    return _merged(without(table, "next_obs") | {"rewards": rewards})


def _unfilled(table):
    is_filled = np.random.default_rng(0).random(STEPS * ENVS) < 0.6
    return {name: (column.T * is_filled).T for name, column in shuffled(buffer(table)).items()}


def stacked(table, clears=True, frames=3):
    """A replay buffer whose observations are the last few, oldest first."""
    dqn, done = buffer(table | {"terminated": ends(table)}), flat(table)["terminated"]
    stacks, after, stack = [], [], [dqn["obs"][0]] * frames
    for step, obs in enumerate(dqn["obs"]):
        if step and (dqn["dones"][step - 1] or step % STEPS == 0):
            stack = [obs] * frames if clears else [*stack[1:], obs]
        stacks.append(stack)
        after.append(stack := [*stack[1:], dqn["next_obs"][step]])
    flags = {"terminated": done, "truncated": dqn.pop("dones") & ~done}
    return dqn | flags | {"obs": np.array(stacks), "next_obs": np.array(after)}


def _raw_starts(table):
    """Observations are shifted, but for those that a reset returns."""
    is_start = np.concatenate([np.ones((1, ENVS), bool), ends(table)[:-1]])[..., None]
    return buffer(table | {"obs": table["obs"] + 2 * ~is_start, "next_obs": table["next_obs"] + 2})


def bugs(seed):
    """By name, each bug's batch, the code of its leading finding, and words of that finding."""
    t, box, endless = collect(seed), collect(seed, continuous=True), collect(seed, wall=99)
    falls, wide = collect(seed, wall=0.45), collect(seed, "no bounds", continuous=True)
    d, goes_on, next_values = deltas(t), ~ends(t), _next_row(t["values"])
    by_time, dqn, adv = flat(t, by_env=False), buffer(t), t["advantages"]
    last = np.arange(STEPS)[:, None] == STEPS - 1
    ones = np.ones((STEPS, ENVS))
    going = ~ends(t).any(axis=1, keepdims=True)
    priorities, mean = np.linspace(0.1, 2, STEPS * ENVS), box["logits"][..., :1]
    gae = {
        "sign": (-adv, "sign flipped"),
        "forwards": (summed(d[::-1], np.roll(goes_on, 1, axis=0)[::-1])[::-1], "forwards"),
        "across envs": (
            summed(d.ravel(), goes_on.ravel()).reshape(d.shape),
            "another env's future",
        ),
        "no gamma in the trace": (summed(d, goes_on, LAMBDA), "lambda alone"),
        "by moment": (adv - adv.mean(axis=1, keepdims=True), "envs at each moment"),
        "any env": (summed(deltas(t, bootstraps=going), going), "whenever one of them"),
        "uncut trace": (summed(d, ~t["terminated"]), "run on across"),
        "no future": (t["rewards"] - t["values"], "no future at all"),
        "no baseline in delta": (summed(d + t["values"], goes_on), "GAE for no gamma"),
        "across time limits": (summed(deltas(t, next_values), ~t["terminated"]), "run on across"),
        "from the reset": (summed(deltas(t, next_values), goes_on), "first observation"),
        "truncated as terminal": (
            summed(deltas(t, bootstraps=goes_on), goes_on),
            "Truncation is taken",
        ),
    }
    cases = {
        name: (without(with_gae(t, wrong), "returns"), "advantage-mismatch", words)
        for name, (wrong, words) in gae.items()
    }
    no_last = with_gae(t, summed(deltas(t, critic(t["next_obs"]) * ~last), goes_on))
    probs, rewards, done = np.exp(t["log_probs"]), falls["rewards"], ends(falls)
    next_q = critic(dqn["next_obs"])
    frozen = t["obs"].copy()
    frozen[:, 2] = frozen[0, 2]
    by_code = {
        "advantage-mismatch": {
            "last step": (
                with_gae(endless, summed(deltas(endless) * ~last, ~ends(endless))),
                "left at zero",
            ),
            "last value": (no_last | {"next_value": critic(t["next_obs"][-1])}, "rollout stops"),
        },
        "aliased-observations": {
            "one frame": (
                dqn | {k: dqn[k][:, None].repeat(4, axis=1) for k in ("obs", "next_obs")},
                "same frame",
            ),
        },
        "repeated-steps": {
            "stored twice": (
                {name: each.repeat(2, axis=0) for name, each in dqn.items()},
                "a second time",
            ),
        },
        "target-mismatch": {
            "one-step, no cut": (
                dqn | {"next_q": next_q, "td_target": dqn["rewards"] + GAMMA * next_q},
                "has terminated",
            ),
            "normalised first": (with_gae(t, standard(adv)), "normalised advantages"),
            "no own reward": (
                _reinforce(falls | {"rewards": ones}, summed(ones, ~done, GAMMA) - ones),
                "own reward",
            ),
            "best of all": (
                dqn
                | {
                    "next_q": np.column_stack([next_q, next_q - 1]),
                    "td_target": dqn["rewards"] + GAMMA * next_q.max() * ~dqn["dones"],
                },
                "whole batch",
            ),
            "no values": (t | {"returns": adv}, "advantages alone"),
            "uncut returns": (_reinforce(falls, summed(rewards, done | True, GAMMA)), "no cut"),
            "whole returns": (
                _reinforce(falls, summed(rewards, ~done, GAMMA).astype(int)),
                "only whole numbers",
            ),
        },
        "log-prob-mismatch": {
            "probability": (t | {"log_probs": probs}, "not its logarithm"),
            "bare probability": (without(t, "logits") | {"log_probs": probs}, "not its logarithm"),
            "shared noise": (
                box | {"mean": mean, "actions": mean + (box["actions"] - mean)[:, :1]},
                "same noise",
            ),
            "other action": (t | {"log_probs": np.log(1 - probs)}, "another action"),
            "clipped": (box | {"actions": box["actions"].clip(-1, 1)}, "clipped afterwards"),
            "bare clipped": (
                without(box, "logits") | {"actions": box["actions"].clip(-1, 1)},
                "clipped",
            ),
        },
        "misaligned-column": {
            "flattened apart": (
                by_time | {name: flat(t)[name] for name in ("advantages", "returns")},
                "was laid out as (4, 120)",
            ),
            "late action": (
                dqn | {"actions": np.roll(dqn["actions"], 1)},
                "`actions` is one step late",
            ),
            "next value": (
                without(t, "advantages", "returns") | {"values": critic(t["next_obs"])},
                "`values` is one step early",
            ),
            "other env": (
                t | {"rewards": np.roll(t["rewards"], 1, axis=1)},
                "belongs to other envs",
            ),
            "one env's reward": (
                without(t, "advantages", "returns") | {"rewards": t["rewards"][:, [3] * ENVS]},
                "given to all 4",
            ),
            "late reward": (
                without(endless, "advantages", "returns")
                | {"rewards": np.roll(endless["rewards"], 1, axis=0)},
                "one step late",
            ),
            "own action": (dqn | {"prev_action": dqn["actions"]}, "step's own action"),
            "one final": (
                endless
                | {
                    "next_obs": np.where(
                        endless["truncated"][..., None],
                        endless["next_obs"][:, :1],
                        endless["next_obs"],
                    )
                },
                "another env's final",
            ),
            "backwards": (t | {"advantages": adv[::-1]}, "backwards in time"),
            "two shuffles": (
                shuffled(by_time) | {"advantages": shuffled(by_time, 1)["advantages"]},
                "other rows",
            ),
            "two samples": (
                shuffled(dqn) | {"next_obs": shuffled(dqn, 1)["next_obs"]},
                "other rows",
            ),
        },
        "autoreset-step": {
            "reset rows": (collect(seed, "next-step reset"), "A reset is stored"),
            "lean reset rows": (
                without(collect(seed, "next-step reset"), *LEAN),
                "A reset is stored",
            ),
        },
        "timeout-as-terminal": {
            "merged flags": (buffer(endless | {"terminated": ends(endless)}), "exactly 25 steps"),
        },
        "reset-as-next-obs": {
            "reset obs": (collect(seed, "reset obs"), "next episode's first"),
            "unflagged reset obs": (
                buffer(collect(seed, "reset obs", wall=99)),
                "next episode's first",
            ),
        },
        "episode-boundary": {
            "swapped": (dqn | {"obs": dqn["next_obs"], "next_obs": dqn["obs"]}, "are swapped"),
            "stale frames": (stacked(falls, clears=False), "frames of the episode before"),
            "inverted": (buffer(falls | {"terminated": ~done}), "is inverted"),
            "no reset": (buffer(collect(seed, "no reset", wall=0.3)), "flag stays on"),
            "reset dropped": (collect(seed, "reset dropped", wall=0.45), "of the one before"),
            "lost flags": (buffer(falls | {"terminated": done & False}), "with no flag"),
        },
        "frozen-observations": {
            "one array": (dqn | {"obs": dqn["obs"][:1].repeat(STEPS * ENVS, axis=0)}, "one array"),
            "not advanced": (buffer(collect(seed, "not advanced")), "never advanced"),
            "one env": (
                without(t, *LEAN, "values", "advantages", "returns") | {"obs": frozen},
                "does not change",
            ),
            "unfilled": (_unfilled(t), "never filled"),
        },
        "duplicate-episodes": {
            "one seed": (collect(seed, "one seed"), "same order"),
            "seed at each reset": (collect(seed, "seed at each reset"), "random-looking"),
        },
        "state-carry": {
            "state runs on": (collect(seed, "state runs on"), "was given it"),
            "other env's state": (
                t | {"state_in": np.roll(t["state_in"], 1, axis=1)},
                "another env",
            ),
            "outgoing state": (t | {"state_in": t["state_out"]}, "same step"),
        },
        "odd-scale": {
            "blown values": (
                without(t, "advantages", "returns") | {"values": 1e6 * t["values"]},
                "beyond",
            ),
            "raw starts": (_raw_starts(falls), "after each reset"),
            "weights": (
                shuffled(dqn) | {"priorities": priorities, "weights": priorities**0.4},
                "grows with",
            ),
            "two scales": (dqn | {"next_obs": dqn["next_obs"] * 10}, "another scale"),
            "whole actions": (
                buffer(wide | {"actions": wide["actions"].astype(int)}),
                "whole",
            ),
        },
    }
    for code, kinds in by_code.items():
        cases |= {name: (batch, code, words) for name, (batch, words) in kinds.items()}
    return cases


def look_alikes(seed):
    """By name, batches with nothing wrong."""
    t, box, endless = collect(seed), collect(seed, continuous=True), collect(seed, wall=99)
    falls, resets = collect(seed, wall=0.45), collect(seed, "next-step reset")
    returns = summed(falls["rewards"], ~ends(falls), GAMMA)
    squashed = np.tanh(box["actions"])
    corrected = box["log_probs"] - np.log(1 - squashed[..., 0] ** 2)
    clock = np.arange(STEPS)[:, None, None] % LIMIT + np.zeros((1, ENVS, 1))
    timed = {
        name: np.dstack([endless[name], clock + (name != "obs")]) for name in ("obs", "next_obs")
    }
    timed["next_obs"][..., -1] = (clock + 1)[..., 0]
    return {
        "plain": t,
        "continuous": box,
        "lean": without(t, *LEAN),
        "flat by env": flat(t),
        "flat by time": flat(t, by_env=False),
        "shuffled": shuffled(flat(t)),
        "replay buffer": buffer(t),
        "replay sample": shuffled(buffer(t)),
        "only time limits": buffer(endless),
        "normalised advantages": t | {"advantages": standard(t["advantages"])},
        "normalised values": t | {"values": (t["values"] - 3) / 2},
        "scaled rewards": t | {"rewards": 10 * t["rewards"]},
        "n-step": _n_step(t),
        "Monte Carlo": _reinforce(falls, returns),
        "normalised Monte Carlo": _reinforce(falls, standard(returns)),
        "bootstrap in the reward": _folded(endless),
        "bootstrap in the targets": _merged(endless),
        "step count in the observation": buffer(endless | timed | {"terminated": ends(endless)}),
        "masked reset rows": resets
        | {"mask": ~np.roll(ends(resets), 1, axis=0) | (np.arange(STEPS) == 0)[:, None]},
        "one-step targets": buffer(t)
        | {
            "next_q": critic(flat(t)["next_obs"]),
            "td_target": flat({"": deltas(t) + t["values"]})[""],
        },
        "team reward": without(t, "advantages", "returns")
        | {"rewards": t["rewards"].sum(axis=1, keepdims=True).repeat(ENVS, axis=1)},
        "no flags at all": without(
            flat(falls), *LEAN, "terminated", "truncated", "state_in", "state_out"
        )
        | {"gamma": GAMMA, "lam": LAMBDA},
        "one reward": without(t, "advantages", "returns")
        | {"rewards": 1.0 * (np.arange(STEPS * ENVS) == 203).reshape(STEPS, ENVS)},
        "previous action": t | {"prev_action": np.roll(t["actions"], 1, axis=0)},
        "frame stack": stacked(falls),
        "importance weights": shuffled(buffer(t))
        | {"priorities": (p := np.linspace(0.1, 2, STEPS * ENVS)), "weights": p**-0.4},
        "fixed start": collect(seed, "fixed start"),
        "squashed": without(box, "next_obs") | {"actions": squashed, "log_probs": corrected},
        "half precision": t
        | {name: t[name].astype(np.float16) for name in ("log_probs", "logits")},
        "stale state, reset in the network": t
        | {"state_in": np.concatenate([t["state_in"][:1], t["state_out"][:-1]])},
    }
