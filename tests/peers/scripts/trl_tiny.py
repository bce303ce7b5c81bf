"""GRPO with TRL on a tiny random model, which needs no download. It knows nothing of batchviz.

Usage: trl_tiny.py plain|crash|hang FOLDER
"""

import sys
import time

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer

mode, folder = sys.argv[1:]
WORDS = ["<pad>", "<unk>", "</s>", "one", "two", "three", "four", "plus", "is"]
words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="</s>", pad_token="<pad>")
torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
model = LlamaForCausalLM(LlamaConfig(vocab_size=len(WORDS), num_attention_heads=2, **sizes))
prompts = [f"{one} plus {other} is" for one in WORDS[3:6] for other in WORDS[3:6]]


def threes(completions, **_):
    return [float(text.count("three")) for text in completions]


def brevity(completion_ids, **_):
    return [-len(ids) / 10 for ids in completion_ids]


def rollout_with_a_long_mask(prompts, trainer):
    count = len(prompts)
    return {
        "prompt_ids": [tokenizer.encode(prompt) for prompt in prompts],
        "completion_ids": [[3, 4, 2]] * count,
        "logprobs": [[-1.0, -1.0, -1.0]] * count,
        "env_mask": [[1, 0, 1, 1]] * count,
    }


class Hanging(GRPOTrainer):
    def compute_loss(self, *args, **kwargs):
        time.sleep(5)  # As in a collective that another rank never joins.
        sys.exit()


config = GRPOConfig(
    folder,
    use_cpu=True,
    bf16=False,
    report_to="none",
    save_strategy="no",
    max_steps=4,
    per_device_train_batch_size=4,
    num_generations=4,
    steps_per_generation=2,
    max_completion_length=8,
    reward_weights=[1, 2],
)
(Hanging if mode == "hang" else GRPOTrainer)(
    model=model,
    processing_class=tokenizer,
    args=config,
    reward_funcs=[threes, brevity],
    train_dataset=Dataset.from_dict({"prompt": prompts}),
    rollout_func=rollout_with_a_long_mask if mode == "crash" else None,
).train()
