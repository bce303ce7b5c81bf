"""2,048 responses of a language model: all checks beside a bare `torch.load`, and browsing."""

import sys
import time

import numpy as np

import batchviz
from benchmarks.timing import BATCHVIZ, best, heading, process, row, spelled
from tests.tokens.batches import grpo, unpadded

GROUPS, SIZE, WIDTH, PROMPT_WIDTH = 256, 8, 4096, 512
LOAD = "import sys, torch; torch.load(sys.argv[1], weights_only=False)"


def as_verl(table):
    """With every tensor that verl's trainer has by the time of the update."""
    import torch

    copies = {"ref_log_prob": "old_log_probs", "token_level_scores": "token_level_rewards"}
    table = table | {name: table[of].copy() for name, of in copies.items()}
    table["returns"] = table["advantages"].copy()
    uids = table.pop("uid").tolist()
    return {**{name: torch.from_numpy(column) for name, column in table.items()}, "uid": uids}


def as_trl(table):
    import torch

    columns = {
        "prompt_ids": table["prompts"],
        "prompt_mask": table["attention_mask"][:, :PROMPT_WIDTH].copy(),
        "completion_ids": table["responses"],
        "completion_mask": table["response_mask"],
        "advantages": table["advantages"][:, 0].copy(),
        "old_per_token_logps": table["old_log_probs"],
        "sampling_per_token_logps": table["rollout_log_probs"],
    }
    return {name: torch.from_numpy(column) for name, column in columns.items()}


def as_slime(table):
    samples = [
        {
            "group_index": index // SIZE,
            "tokens": record["input_ids"],
            "response_length": len(record["responses"]),
            "loss_mask": record["response_mask"],
            "rollout_log_probs": record["rollout_log_probs"],
            "reward": float(np.sum(record["token_level_rewards"])),
            "status": "completed",
        }
        for index, record in enumerate(unpadded(table))
    ]
    return {"rollout_id": 0, "samples": samples}


def saved(folder, layout, groups=GROUPS, width=WIDTH):
    import torch

    path = folder / f"tokens-{layout.__name__}-{groups}-{width}.pt"
    if not path.exists():
        torch.save(layout(grpo(groups, SIZE, width, PROMPT_WIDTH)), path)
    return path


def checking(folder):
    import torch

    heading("Layout", "MB", "All checks", "`torch.load`", "Ratio", "Whole process", "With torch")
    for layout in (as_verl, as_trl, as_slime):
        path = saved(folder, layout)
        assert batchviz.check(path).worst.is_healthy
        works = (
            lambda path=path: batchviz.check(path).to_dict(),
            lambda path=path: torch.load(path, weights_only=False),
            lambda path=path: process(*BATCHVIZ, "check", path),
            lambda path=path: process(sys.executable, "-c", LOAD, path),
        )
        ours, theirs, *processes = best(*works)
        size, ratio = f"{path.stat().st_size / 1e6:.0f}", f"{ours / theirs:.1f}x"
        row(
            layout.__name__[3:],
            size,
            spelled(ours),
            spelled(theirs),
            ratio,
            *map(spelled, processes),
        )


# It is asked at every frame. A locator's `wait_for` looks only every 100 ms.
IS_SHOWN = "title => document.querySelector('.st-key-panel-response b')?.textContent == title"


def browsing(folder):
    from benchmarks.visitor import visiting
    from tests.browser.screen import settle

    heading("Responses", "First view", "Another response", "Another group, coloured by gap")
    with visiting() as visitor:
        app, page = visitor.app, visitor.page
        for groups, width in ((3, 50), (GROUPS, WIDTH)):
            app.http.timeout = 600
            (entry,) = app.upload(saved(folder, as_verl, groups, width))
            page.goto(f"{app.url}/share?entry={entry}")
            page.wait_for_selector(".bv-title")  # The worker has checked it.
            seconds = []
            for colouring, stride in (("mask", 1), ("gap", SIZE)):
                began = time.perf_counter()
                page.goto(f"{app.url}/responses?entry={entry}&dimension={colouring}")
                page.wait_for_selector(".st-key-panel-response")
                settle(page)
                seconds += [] if seconds else [time.perf_counter() - began]
                clicks = []
                for response in [stride, 2 * stride, 0] * 3:
                    began = time.perf_counter()
                    page.locator("button.row").nth(response).click()
                    page.wait_for_function(IS_SHOWN, arg=f"Response {response}")
                    clicks.append(time.perf_counter() - began)
                    settle(page)
                seconds.append(float(np.median(clicks)))
            row(f"{groups * SIZE:,} of up to {width:,} tokens", *map(spelled, seconds))


def main(folder):
    checking(folder)
    browsing(folder)
