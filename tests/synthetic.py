"""Healthy rollouts made step by step, and the same steps arranged as each library would."""

import numpy as np

GAMMA, LAMBDA = 0.97, 0.9


def rollout(seed, envs=3, steps=40, width=5):
    """Columns of (envs, steps, ...). Every env runs on across its episodes' ends."""
    rng = np.random.default_rng(seed)
    rows, episodes = [], iter(range(10**6))
    for _ in range(envs):
        obs, episode, t, lane = rng.normal(size=width), next(episodes), 0, []
        for _ in range(steps):
            after, done = obs + rng.normal(0, 0.1, width), t > 1 and rng.random() < 0.12
            lane.append(
                {
                    "obs": obs.astype(np.float32),
                    "new_obs": after.astype(np.float32),
                    "actions": rng.integers(3),
                    "rewards": np.float32(rng.normal()),
                    "terminateds": done,
                    "eps_id": episode,
                    "t": t,
                    "vf_preds": np.float32(rng.normal()),
                }
            )
            obs, t = after, t + 1
            if done:
                obs, episode, t = rng.normal(size=width), next(episodes), 0
        rows.append(lane)
    columns = {key: np.array([[step[key] for step in lane] for lane in rows]) for key in rows[0][0]}
    columns["advantages"] = gae(columns["rewards"], columns["vf_preds"], columns["terminateds"])
    return columns


def gae(rewards, values, cut, gamma=GAMMA, lambda_=LAMBDA):
    """The textbook loop, along the last axis, with a bootstrap value of 0.5."""
    advantages, running, following = np.zeros(rewards.shape, np.float32), 0, 0.5
    for t in reversed(range(rewards.shape[-1])):
        alive = gamma * ~cut[..., t]
        running = rewards[..., t] + alive * (following + lambda_ * running) - values[..., t]
        advantages[..., t], following = running, values[..., t]
    return advantages


def instance(name, items=None, **attrs):
    """An object as a capture spells it."""
    return {"__object__": f"library.{name}", "items": items or {}, "attrs": attrs, "args": ()}


def flat(columns):
    return {key: value.reshape(-1, *value.shape[2:]) for key, value in columns.items()}


def records(columns):
    table = flat(columns)
    return [{key: value[i] for key, value in table.items()} for i in range(len(table["t"]))]


def by_env(columns):
    return dict(columns)


def by_time(columns):
    return {key: value.swapaxes(0, 1) for key, value in columns.items()}


def sequences(columns, width=6):
    table = flat(columns)
    lengths = np.diff(np.flatnonzero(table["t"] % width == 0), append=len(table["t"]))
    return {**table, "seq_lens": lengths, "state_in_0": np.zeros((len(lengths), 2))}


def padded(columns, width=6):
    table = sequences(columns, width)
    real = np.arange(width) < table["seq_lens"][:, None]
    for key in columns:
        slots = np.zeros(real.shape + table[key].shape[1:], table[key].dtype)
        slots[real] = table[key]
        table[key] = slots
    return table


def masked(columns):
    table = padded(columns)
    return {**table, "loss_mask": np.arange(6) < table["seq_lens"][:, None]}


def sample_batch(columns):
    table = padded(columns)
    table |= flat({key: table[key] for key in columns})
    return instance("SampleBatch", table, zero_padded=True, max_seq_len=6)


def _episodes(columns):
    table = flat(columns)
    for rows in np.split(np.arange(len(table["t"])), np.flatnonzero(table["t"] == 0)[1:]):
        episode = {key: value[rows] for key, value in table.items()}
        yield episode, [*episode["obs"], episode["new_obs"][-1]]


def episodes(columns):
    return [
        {
            "observations": obs,
            **{key: episode[key] for key in ("actions", "rewards", "terminateds")},
        }
        for episode, obs in _episodes(columns)
    ]


def minari(columns):
    return {f"episode_{i}": episode for i, episode in enumerate(episodes(columns))}


def rllib_episodes(columns):
    def buffer(cells):
        return instance("InfiniteLookbackBuffer", data=[cells[0], *cells], lookback=1)

    return [
        instance(
            "SingleAgentEpisode",
            id_=f"id{episode['eps_id'][0]}",
            t_started=0,
            is_terminated=episode["terminateds"][-1],
            observations=buffer(obs),
            actions=buffer(episode["actions"]),
            rewards=buffer(episode["rewards"]),
        )
        for episode, obs in _episodes(columns)
    ]


def sb3_ring(columns, position=7):
    names = {"obs": "observations", "new_obs": "next_observations", "terminateds": "dones"}
    table = by_time({key: columns[key] for key in (*names, "actions", "rewards")})
    arrays = {names.get(key, key): np.roll(v, position, axis=0) for key, v in table.items()}
    size, envs = table["rewards"].shape
    return instance(
        "ReplayBuffer", buffer_size=size, n_envs=envs, pos=position, full=True, **arrays
    )


def sb3_rollout(columns):
    table = by_time(columns)
    size, envs = table["rewards"].shape
    trained = flat(columns)
    return instance(
        "RolloutBuffer",
        **{"buffer_size": size, "n_envs": envs, "pos": size, "full": True},
        observations=trained["obs"],
        actions=trained["actions"][:, None],
        values=trained["vf_preds"][:, None],
        advantages=trained["advantages"][:, None],
        rewards=table["rewards"],
        episode_starts=table["t"] == 0,
    )


def torchrl(columns):
    after = {
        "observation": columns["new_obs"],
        "reward": columns["rewards"][..., None],
        "done": columns["terminateds"][..., None],
    }
    table = {"observation": columns["obs"], "action": columns["actions"], "next": after}
    return instance("TensorDict", table, batch_size=columns["t"].shape)


def tianshou(columns, spare=5):
    names = {"obs": "obs", "new_obs": "obs_next", "actions": "act", "rewards": "rew"}
    envs, steps = columns["t"].shape
    table = {
        name: np.concatenate([columns[key], np.zeros_like(columns[key][:, :spare])], axis=1)
        for key, name in {**names, "terminateds": "done"}.items()
    }
    offsets = np.arange(envs) * (steps + spare)
    return instance(
        "VectorReplayBuffer",
        _meta=flat(table),
        maxsize=envs * (steps + spare),
        _offset=offsets,
        _lengths=np.full(envs, steps),
        last_index=offsets + steps - 1,
    )


LAYOUTS = (
    flat,
    records,
    by_env,
    by_time,
    sequences,
    padded,
    masked,
    sample_batch,
    episodes,
    minari,
    rllib_episodes,
    sb3_ring,
    sb3_rollout,
    torchrl,
    tianshou,
)
