"""Has verl's own trainer compute GRPO's advantages for two made-up groups. It knows no batchviz.

The trainer is not started, since that takes GPUs: only its method for advantages is called.
"""

from types import SimpleNamespace

import numpy as np
import torch
import verl
from omegaconf import OmegaConf
from tensordict import TensorDict

LENGTHS = [5, 3, 4, 6, 2, 6, 3, 5]
SCORES = [1.0, 0.0, 0.0, 1.0, 0.0, 0.5, 1.0, 0.0]
UIDS = [f"prompt{row // 4}" for row in range(8)]
PROMPTS = [torch.tensor([11 + row // 4, 12, 13]) for row in range(8)]
RESPONSES = [torch.tensor([*range(20 + row, 19 + row + n), 2]) for row, n in enumerate(LENGTHS)]
COLUMNS = {
    "prompts": PROMPTS,
    "responses": RESPONSES,
    "response_mask": [torch.ones(n, dtype=torch.long) for n in LENGTHS],
    "old_log_probs": [torch.full((n,), -0.5) for n in LENGTHS],
    "rm_scores": [torch.eye(n)[-1] * score for n, score in zip(LENGTHS, SCORES, strict=True)],
}


def with_a_data_proto():
    from verl.trainer.ppo import ray_trainer

    padded = {k: torch.nn.utils.rnn.pad_sequence(v, batch_first=True) for k, v in COLUMNS.items()}
    padded["token_level_rewards"] = padded["rm_scores"]
    data = verl.DataProto.from_dict(padded, {"uid": np.array(UIDS, object)})
    ray_trainer.compute_advantage(data, ray_trainer.AdvantageEstimator.GRPO)


def with_transfer_queue():
    import ray
    import transfer_queue as tq
    from tensordict import NonTensorStack
    from verl.trainer.ppo.v1.trainer_base import PPOTrainer

    ray.init(num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1")
    tq.init()
    jagged = {k: torch.nested.as_nested_tensor(v, layout=torch.jagged) for k, v in COLUMNS.items()}
    batch = tq.kv_batch_put(
        keys=[f"{uid}_{row % 4}_0" for row, uid in enumerate(UIDS)],
        partition_id="train",
        fields=TensorDict({**jagged, "uid": NonTensorStack(*UIDS)}, batch_size=8),
        tags=[{"min_global_steps": 39, "max_global_steps": 40}] * 8,
    )
    algorithm = {"adv_estimator": "grpo", "gamma": 1.0, "lam": 1.0, "use_kl_in_reward": False}
    config = OmegaConf.create({"algorithm": algorithm, "actor_rollout_ref": {"rollout": {"n": 4}}})
    trainer = SimpleNamespace(config=config, use_critic=False, global_steps=40)
    PPOTrainer._compute_advantage(trainer, batch, {})
    tq.close()


with_a_data_proto() if verl.__version__.startswith("0.7") else with_transfer_queue()
