"""Archives, checkpoints and dumps that hold a run's experience."""

import io
import pickle
import zipfile
from typing import Any

import h5py
import numpy as np

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import Case, File, truth_of
from scoreboard.containers import (
    instance,
    json_text,
    npz,
    unsqueezed,
)
from scoreboard.dialects import REPLAY_CONVENTIONS, called, renamed, ring_slots
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, Pendulum, Pixels, Puck, Tabular
from scoreboard.experience import (
    BOTH_FLAGS,
    DEMONSTRATION,
    END_FLAGS,
    OFF_POLICY,
    ON_POLICY,
    Trainer,
)
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.rollout import gae
from scoreboard.table import joined, with_final_observation

TORCH_STORAGES = {"float32": "Float", "int64": "Long", "uint8": "Byte", "bool": "Bool"}


def split_indices_npz_file(draw: Draw) -> Case:
    """As in `imitation`: episodes end to end, each with a final observation, and split points."""
    envs = [CartPole, Pendulum, Puck, Pixels]
    trainer = Trainer(["obs action reward"], NAMED, END_FLAGS, envs)
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 10, 20)))
    table = plant(draw, called(table, "obs action reward", "obs acts rews"), NON_FINITE)
    episodes = table.episodes()
    arrays = joined([with_final_observation(each) for each in episodes], np.concatenate).stored()
    arrays["terminal"] = np.array([bool(each.columns["terminated"][-1]) for each in episodes])
    arrays["indices"] = np.cumsum([len(each) for each in episodes[:-1]])
    return Case(npz("rollouts.npz", arrays), truth_of(table))


def zip_of_episodes_file(draw: Draw) -> Case:
    """A zipped folder with a file for each episode, and perhaps the run's settings."""
    envs = [CartPole, Pendulum, Puck, Inventory]
    trainer = Trainer((*DEMONSTRATION, OFF_POLICY[0]), NAMED, END_FLAGS, envs)
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 11, 13)))
    table = plant(draw, table, NON_FINITE)
    suffix = draw.choice("format", ("npz", "pkl", "json"))
    pattern = draw.choice("stems", ("episode_{}", "traj_{:04}", "ep{}"))
    content, wrappers = io.BytesIO(), ["rollouts"]
    with zipfile.ZipFile(content, "w") as archive:
        if draw.chance("settings"):
            settings = json_text({"env": "Custom-v0", "seed": 1, "gamma": table.gamma})
            archive.writestr(zipfile.ZipInfo("rollouts/config.json"), settings)
        for number, episode in enumerate(table.episodes()):
            stem = pattern.format(number)
            member = {
                "npz": npz(stem, episode.stored()).content,
                "pkl": pickle.dumps(episode.rows(python_scalars=True)),
                "json": json_text(episode.stored()).encode(),
            }[suffix]
            entry = zipfile.ZipInfo(f"rollouts/{stem}.{suffix}")
            archive.writestr(entry, member, zipfile.ZIP_DEFLATED)
            wrappers += [stem, f"{stem}.{suffix}"]
    return Case(File("rollouts.zip", content.getvalue()), truth_of(table, wrappers))


def _torch_opcodes(value: Any, storages: list[bytes]) -> bytes:
    """A value as `torch.save` pickles it. Arrays become tensors, whose bytes join `storages`."""

    def plain(*items: Any) -> bytes:
        return b"".join(pickle.dumps(item, protocol=2)[2:-1] for item in items)

    if isinstance(value, dict):
        items = [plain(key) + _torch_opcodes(each, storages) for key, each in value.items()]
        return pickle.EMPTY_DICT + pickle.MARK + b"".join(items) + pickle.SETITEMS
    if not isinstance(value, np.ndarray):
        return plain(value)
    storages.append(value.tobytes())
    strides = tuple(int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim))
    opcodes = [
        pickle.GLOBAL + b"torch._utils\n_rebuild_tensor_v2\n" + pickle.MARK,
        pickle.MARK + plain("storage"),
        pickle.GLOBAL + f"torch\n{TORCH_STORAGES[value.dtype.name]}Storage\n".encode(),
        plain(str(len(storages) - 1), "cpu", value.size) + pickle.TUPLE + pickle.BINPERSID,
        plain(0, value.shape, strides, False),
        pickle.GLOBAL + b"collections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE,
        pickle.TUPLE + pickle.REDUCE,
    ]
    return b"".join(opcodes)


def torch_checkpoint_file(draw: Draw) -> Case:
    """`torch.save` of an agent: two networks' weights, and a ring of tensors with its counters."""
    envs = [CartPole, Pendulum, Puck, Thermostat]
    table = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, envs).stream(draw, draw.rows(24))
    table = plant(draw, table, IN_TIME)
    slots, counters = ring_slots(draw, unsqueezed(table))
    width = table.columns["obs"].shape[1]
    shapes = {"0.weight": (32, width), "0.bias": (32,), "2.weight": (1, 32), "2.bias": (1,)}
    checkpoint: dict[str, Any] = {
        network: {key: draw.rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
        for network in ("actor_state_dict", "critic_state_dict")
    }
    holder = draw.choice("holder", ("replay_buffer", "buffer", "memory"))
    checkpoint |= {"total_steps": len(table), holder: slots.stored() | counters}
    storages: list[bytes] = []
    pickled = pickle.PROTO + b"\x02" + _torch_opcodes(checkpoint, storages) + pickle.STOP
    members = {"data.pkl": pickled, "byteorder": b"little"}
    members |= {f"data/{key}": storage for key, storage in enumerate(storages)}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in (members | {"version": b"3\n"}).items():
            archive.writestr(zipfile.ZipInfo(f"checkpoint/{name}"), member)
    return Case(File("checkpoint.pt", content.getvalue()), truth_of(table, [holder]))


def episode_ends_store(draw: Draw) -> Case:
    """As in Diffusion Policy: flat arrays under `data`, and `meta/episode_ends` for flags."""
    trainer = Trainer(["obs action reward"], NAMED, END_FLAGS, [Puck, Pendulum, Thermostat])
    dialects = ("state action reward", "obs action reward", "observations actions rewards")
    table = renamed(draw, trainer.episodes(draw, draw.episodes()), dialects, "obs action reward")
    table = plant(draw, table, (*NON_FINITE, "short column"))
    ends = np.flatnonzero(table.columns["end"]) + 1
    root = {"data": table.stored(), "meta": {"episode_ends": ends}}
    if draw.chance("live"):
        return Case(instance("ReplayBuffer", {"root": root}), truth_of(table, ["root", "data"]))
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for name, arrays in root.items():
            file.create_group(name).update(arrays)
    return Case(File("demos.hdf5", content.getvalue()), truth_of(table, ["data"]))


def expert_starts_npz_file(draw: Draw) -> Case:
    """As for GAIL in Stable Baselines: flat steps with start flags, and each episode's total."""
    envs = [CartPole, CartPole, Pendulum, Puck, Tabular]
    trainer = Trainer(DEMONSTRATION, NAMED, BOTH_FLAGS, envs, [np.bool_])
    table = trainer.episodes(draw, draw.episodes())
    totals = np.array([each.columns["reward"].sum(dtype=float) for each in table.episodes()])
    table = called(table, "action obs reward start", "actions obs rewards episode_starts")
    table = plant(draw, table, NON_FINITE)
    wide = {each: table.columns[each].reshape(len(table), -1) for each in ("obs", "action")}
    arrays = table.with_columns(wide).stored() | {"episode_returns": totals}
    return Case(npz("expert_trajectories.npz", arrays), truth_of(table))


def script_variables_dump(draw: Draw) -> Case:
    """A one-file PPO's variables, where `next_obs` and `next_done` are only the bootstrap row."""
    envs = [CartPole, CartPole, Puck, Pixels]
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["first step, called done"], envs, [np.float32])
    steps, count = draw.steps_and_envs()
    longer = trainer.grid(draw, steps + 1, count)
    table = longer[:-1]
    advantage = gae(table.columns, table.gamma, table.lam)
    targets = {"advantage": advantage, "return": advantage + table.columns["value"]}
    quantities = "obs action log_prob reward previous_done value advantage return"
    names = "obs actions logprobs rewards dones values advantages returns"
    table = plant(draw, called(table.with_columns(targets), quantities, names), IN_TIME)
    variables = table.stored() | {
        "actions": table.columns["action"].astype(np.float32),
        "next_obs": longer.columns["obs"][-1],
        "next_done": longer.columns["previous_done"][-1],
        "next_value": longer.columns["value"][-1:],
        "global_step": 7 * steps * count,
    }
    if draw.chance("npz"):
        return Case(npz("debug_rollout.npz", variables), truth_of(table))
    args = {"num_envs": count, "num_steps": steps, "gamma": table.gamma, "gae_lambda": table.lam}
    return Case(variables | {"args": args}, truth_of(table))


def appended_pickles_file(draw: Draw) -> Case:
    """A file opened with "ab", to which each episode or each step is dumped in turn."""
    envs = [CartPole, Pendulum, Puck, Tabular]
    trainer = Trainer(OFF_POLICY, conventions=REPLAY_CONVENTIONS, envs=envs)
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 8, 12)))
    table = plant(draw, table, NON_FINITE)
    if draw.chance("step by step", 0.3):
        dumps = table.rows(python_scalars=True)
    elif table.is_named and draw.chance("in columns"):
        dumps = [episode.stored() for episode in table.episodes()]
    else:
        dumps = [episode.rows(python_scalars=True) for episode in table.episodes()]
    return Case(File("experience.pkl", b"".join(map(pickle.dumps, dumps))), truth_of(table))


def constrained_rollout_npy_file(draw: Draw) -> Case:
    """`np.save` of a safe-RL rollout's dict, with a cost, its values and its advantages."""
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["last step"], [Puck, Thermostat], [np.float32])
    if draw.chance("vector env"):
        table = trainer.grid(draw, *draw.steps_and_envs())
    else:
        table = trainer.stream(draw, draw.rows())
    columns = table.columns
    cost = (abs(columns["action"]).max(axis=-1) > 1.5).astype(np.float32)
    critic = {each: columns[each] ** 2 for each in ("value", "next_value")}
    advantage = gae(columns | critic | {"reward": cost}, table.gamma, table.lam)
    costs = {"cost": cost, "cost_value": critic["value"], "cost_advantage": advantage}
    quantities = "obs action reward cost done log_prob value cost_value advantage cost_advantage"
    dialects = (
        "obs act reward cost done logp value_r value_c adv_r adv_c",
        "states actions rewards costs dones log_probs values cost_values advantages cost_advs",
    )
    table = called(table.with_columns(costs), quantities, draw.choice("dialect", dialects))
    table = plant(draw, table, (*IN_TIME, "short column"))
    content = io.BytesIO()
    np.save(content, table.stored())
    return Case(File("rollout.npy", content.getvalue()), truth_of(table))
