"""The variants of the scripts in `scripts/audited`, and running them under `batchviz run`."""

from collections import defaultdict

import batchviz
from tests.peers.launching import supervise

DIFFERS, NO_UPDATE, WRONG_LOSS = "differs-from-env", "no-update", "wrong-loss"
BROADCAST, RATIO, MISALIGNED = "loss-broadcast", "ratio-not-one", "misaligned-slice"
TARGET, START = "target-network", "state-not-reset"
# By script, its honest variants.
HONEST = {
    "ppo_arrays.py": "ok scaled accumulates normalised_first critic_has_own_rows guarded_one_row "
    "masked_reset_rows cleared_by_module",
    "ppo_lists.py": "ok normalised frame_stack shaped action_repeat frozen_encoder evaluates "
    "shuffled_in_place scaling_wrapper module_list",
    "dqn_deque.py": "ok plain n_step quantiles penalty",
    "dqn_stores.py": "rows tree episodes grid tree+timed",
    "td3_ring.py": "ok small_ring huge_ring critic_warm_up",
    "ppo_recurrent.py": "ok",
    "ppo_padded.py": "ok indexed",
    "reinforce.py": "ok by_hand normalised one_episode cleared_leak",
    "a2c.py": "ok",
    "sac.py": "ok softplus transformed hard_update live_alpha",
    "sb3_parts.py": "ppo normalised early_stop pixels keys a2c dqn sac recurrent",
    "zoo.py": "ok turns",
}
# By script, each bug with the code of the first finding and words that it must say.
BUGS = {
    "ppo_arrays.py": {
        "late_reward": (DIFFERS, "`rewards` is one step late"),
        "other_env": (DIFFERS, "`rewards` holds another env's"),
        "whole_rewards": (DIFFERS, "`rewards` was cut to whole numbers"),
        "early_obs": (DIFFERS, "`obs` is one step ahead"),
        "no_dones": (DIFFERS, "`dones` misses the env's terminations"),
        "reset_rows": ("autoreset-step", ""),
        "two_permutations": (MISALIGNED, "take `advantages`"),
        "flattened_by_env": (MISALIGNED, "ppo_arrays.py:"),
        "half_the_rows": ("dropped-rows", "128 of 256 steps"),
        "one_row": ("single-row-slice", ""),
        "broadcast": (BROADCAST, "(value - label[own])"),
        "dropout": (RATIO, "ppo_arrays.py:"),
        "policy_sign": (WRONG_LOSS, "less likely"),
        "optimistic": (WRONG_LOSS, "better of its two terms"),
        "clip_range": (WRONG_LOSS, "does not hold 1"),
        "fixed_ratio": (WRONG_LOSS, "still exactly 1"),
        "fits_advantages": (WRONG_LOSS, "fitted to the advantages"),
        "fits_values": (WRONG_LOSS, "its own old values"),
        "no_zero_grad": ("gradient-order", "never cleared"),
        "early_clip": ("gradient-order", "critic.parameters()"),
        "no_step": (NO_UPDATE, "never steps"),
        "no_rate": (NO_UPDATE, "Its learning rate is 0"),
        "late_zero_grad": (NO_UPDATE, "without gradients"),
        "detached_critic": (NO_UPDATE, "given `critic` a gradient"),
        "critic_left_out": (NO_UPDATE, "nothing in `critic`"),
    },
    "ppo_lists.py": {
        "merging_wrapper": (DIFFERS, "turns time limits into terminations"),
        "stale_wrapper": (DIFFERS, "the observation of the step before"),
        "raw_reset": (DIFFERS, "in `step`, but not in `reset`"),
        "stale_after_reset": (DIFFERS, "at the start of each episode"),
        "negated": (DIFFERS, "wrong sign"),
        "whole_actions": (DIFFERS, "self.a.append(a)"),
        "clipped_action": ("log-prob-mismatch", "clipped afterwards"),
        "never_cleared": (RATIO, ""),
        "std_left_out": (NO_UPDATE, "`agent.std`"),
        "plain_list": (NO_UPDATE, "`agent.layers[0]`"),
        "unsummed": (BROADCAST, ""),
    },
    "dqn_deque.py": {
        "swapped": (DIFFERS, "are swapped"),
        "plain_swapped": (DIFFERS, "are swapped"),
        "same_twice": (DIFFERS, "`next_state` holds the observation before"),
        "plain_never_advanced": (DIFFERS, "stays at each episode's first observation"),
        "plain_lost_flags": (DIFFERS, "misses the env's terminations"),
        "wrong_flag": (DIFFERS, "misses the env's terminations"),
        "greedy_stored": (DIFFERS, "is not the action that the env was given"),
        "merged_flags": ("timeout-as-terminal", ""),
        "reset_as_next": ("reset-as-next-obs", ""),
        "two_samples": (MISALIGNED, "next_state"),
        "other_actions": (MISALIGNED, "action"),
        "broadcast": (BROADCAST, "target = r + "),
        "wrong_network": (NO_UPDATE, "without gradients"),
    },
    "dqn_stores.py": {
        "rows+late_action": (DIFFERS, "one step late"),
        "grid+late_action": (DIFFERS, "one step late"),
        "episodes+inverted": (DIFFERS, "`done` is the opposite"),
        "tree+last_reward_only": (DIFFERS, "loses the env's rewards"),
        "tree+gathers_rows": (WRONG_LOSS, "pick rows"),
        "tree+times_done": (WRONG_LOSS, "only where an episode ends"),
        "tree+same_state": (WRONG_LOSS, "before the step"),
        "tree+no_mask": (WRONG_LOSS, "past terminations"),
        "tree+live_target": (WRONG_LOSS, "flows through"),
        "tree+greedy": (WRONG_LOSS, "whichever action was taken"),
        "tree+masked_reward": (WRONG_LOSS, "loses the reward"),
        "tree+detached": (NO_UPDATE, "`network.value`"),
        "tree+no_backward": (NO_UPDATE, "without gradients"),
    },
    "td3_ring.py": {
        "aliased": (DIFFERS, "`o` is one step ahead"),
        "late_reward": (DIFFERS, "`rew` is one step late"),
        "whole_actions": (DIFFERS, "int8"),
        "noiseless_stored": (DIFFERS, "is not the action that the env was given"),
        "two_draws": (MISALIGNED, "rew"),
        "unfilled": ("frozen-observations", ""),
        "broadcast": (BROADCAST, ""),
        "actor_sign": (WRONG_LOSS, "lowers the critic's values"),
        "detached_actor": (NO_UPDATE, "without gradients"),
        "actor_never_steps": (NO_UPDATE, "self.pi_optimizer = "),
        "one_critic_trained": (NO_UPDATE, "`agent.q2`"),
    },
    "ppo_recurrent.py": {
        "zero_state": (RATIO, ""),
        "state_not_reset": (RATIO, ""),
        "never_reset": (START, "hidden = cell("),
    },
    "ppo_padded.py": {"padding": (WRONG_LOSS, "Padding counts")},
    "reinforce.py": {
        "broadcast": (BROADCAST, "advantages = returns - "),
        "forwards": ("advantage-mismatch", "forwards in time"),
        "no_cut": ("advantage-mismatch", "no cut"),
        "policy_sign": (WRONG_LOSS, "less likely"),
        "entropy_sign": (WRONG_LOSS, "lowers the policy's entropy"),
        "by_hand_sign": (WRONG_LOSS, "lowers the policy's entropy"),
        "softmax_twice": (WRONG_LOSS, "where logits belong"),
        "live_advantage": (WRONG_LOSS, "gain = "),
        "new_optimizer": (NO_UPDATE, "made anew"),
        "rate_runs_out": (NO_UPDATE, "runs out"),
    },
    "a2c.py": {
        "softmax_over_rows": (WRONG_LOSS, "over the batch"),
        "no_cut": ("advantage-mismatch", "no cut"),
        "live_target": (WRONG_LOSS, "flows through"),
    },
    "sac.py": {
        "sample": (WRONG_LOSS, "drawn with `sample`"),
        "no_correction": (WRONG_LOSS, "ignores the tanh"),
        "added_correction": (WRONG_LOSS, "correction is added"),
        "entropy_sign": (WRONG_LOSS, "added to the critic's value"),
        "larger_critic": (WRONG_LOSS, "larger of two"),
        "cleared_after_step": (WRONG_LOSS, "gradient of the actor's loss"),
        "aliased_target": (TARGET, "are one tensor"),
        "swapped_tau": (TARGET, "0.005 of itself plus 0.995"),
        "no_average": (TARGET, "1 of itself plus 0.005"),
        "tau_one": (TARGET, "after every step"),
        "backwards": (TARGET, "never updated"),
        "unused_target": (TARGET, "never used"),
        "same_seed": ("duplicate-episodes", ""),
    },
    "sb3_parts.py": {
        "late_rewards": (DIFFERS, "`rewards` is one step late"),
        "one_flag": (DIFFERS, "`OneFlag`"),
        "one_flag_in_worker": (DIFFERS, "`OneFlag`"),
    },
    "zoo.py": {
        "other_agent": (DIFFERS, "another env's"),
        "turns_late_reward": (DIFFERS, "one step late"),
    },
}


def audited(folder, script, variants):
    """The finished job, and by variant the results of its captures, oldest first."""
    # On a busy machine an update may take long enough to be saved as a hang, which is no audit.
    options = ("--hang-after", 900)
    job = supervise(folder, "audited/variants.py", script, *variants, options=options, timeout=900)
    lines = [line.split() for line in job.stdout.splitlines() if line.startswith("variant ")]
    results = defaultdict(list)
    for path in sorted(folder.rglob("*.bvz")):
        result = batchviz.check(path).worst
        pid = result.batch.context["process"]["pid"]
        # A worker's process id follows that of the variant that started it.
        results[min(lines, key=lambda line: (pid - int(line[2])) % 2**22)[1]].append(result)
    return job, results
