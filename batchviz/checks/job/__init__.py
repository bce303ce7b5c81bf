"""Checks on what `batchviz run` saw of an update, in the order in which their findings are told."""

from batchviz.checks.job import differs_from_env, loss_broadcast, no_update, ratio_not_one

CHECKS = (differs_from_env.CHECK, loss_broadcast.CHECK, ratio_not_one.CHECK, no_update.CHECK)
