"""Token ids as text: reading a tokenizer, cutting it down, and where its text may go."""

import json
import shutil

import pytest

import batchviz
from batchviz.formats.tokenizer import Tokenizer, eos_ids_at
from batchviz.model import SettingsError
from batchviz.present.responses import listing
from batchviz.present.responses.colours import MASK, colourings
from batchviz.present.responses.faults import faults_in
from batchviz.present.responses.group import group_table
from batchviz.present.responses.numbers import headline_numbers
from batchviz.present.responses.opened import open_response
from batchviz.present.responses.ranks import ranks_of
from batchviz.present.responses.rows import rows_of
from batchviz.present.responses.text import Reader, captured_tokenizer, drawn_lengths
from batchviz.probe.vocabulary import Vocabulary
from batchviz.settings import Settings
from tests.tokens.batches import CASES, EOS, TOKENS, grpo

FILE = TOKENS / "tokenizer.json"
GRPO = TOKENS / "slime_train.pt.gz"
# As SentencePiece's: a space is part of the next word, and unknown characters are spelled in bytes.
PIECES = {
    "version": "1.0",
    "added_tokens": [],
    "decoder": {
        "type": "Sequence",
        "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ],
    },
    "model": {
        "type": "Unigram",
        "unk_id": 0,
        "vocab": [[token, -1.0] for token in ("<unk>", "▁a", "▁caf", "<0xC3>", "<0xA9>")],
    },
}


def reader_of(result):
    return Reader(result.batch.responses, Tokenizer(FILE.read_text()))


def spelled(text):
    return [(turn.speaker, "".join(piece.text for piece in turn.pieces)) for turn in text.turns]


def test_each_token_gets_its_piece_of_the_text():
    tokenizer = Tokenizer(json.dumps(PIECES))
    assert tokenizer.pieces([1, 2, 3, 4, 99, -100]) == [" a", " caf", "é", "", "⟨99⟩", "⟨-100⟩"]


def test_a_trimmed_tokenizer_decodes_its_ids_and_holds_no_others():
    trimmed = Vocabulary(json.dumps(PIECES)).trimmed([2, 3, 4])
    assert Tokenizer(trimmed).decode([2, 3, 4]) == "café"
    assert json.loads(trimmed)["model"]["vocab"] == {"▁caf": 2, "<0xC3>": 3, "<0xA9>": 4}


def test_a_response_is_shown_in_turns():
    result = batchviz.check(GRPO).worst
    assert spelled(reader_of(result).excerpts(6, MASK, [], 100)[0]) == [
        ("", "9 + 10 = 19<|im_end|>"),
        (
            "not in the loss",
            "\n<|im_start|>user\n<tool_response>19</tool_response><|im_end|>\n"
            "<|im_start|>assistant\n",
        ),
        ("", "19<|im_end|>"),
    ]


@pytest.mark.parametrize("file", [GRPO, TOKENS / "verl_rollout_data_dir.jsonl"])
def test_a_long_response_shows_its_start_and_its_end(file):
    result = batchviz.check(file).worst
    start, end = reader_of(result).excerpts(6, MASK, [], 10)
    assert spelled(start)[0][1].startswith("9 +")
    assert spelled(end)[-1][1].removesuffix("<|im_end|>").endswith("19")
    assert start.length + end.before + end.length == drawn_lengths(result.batch.responses)[6]


def test_the_text_is_that_which_slime_stored():
    result = batchviz.check(TOKENS / "slime_rollout.pt.gz").worst
    reader, stored = reader_of(result), result.batch.columns["prompt"]
    for response in range(24):
        assert spelled(reader.prompt(response, 100)) == [("", stored.cell(response))]


def test_search_filter_and_order():
    result = batchviz.check(GRPO).worst
    reader = reader_of(result)
    found = listing.listed(
        result, "shortest", "with tool replies", lambda: reader.containing("9 + 10")
    )
    assert found.tolist() == [6, 5, 7]


def test_the_eos_ids_come_from_the_tokenizer_and_the_config_beside_it(tmp_path):
    shutil.copy(FILE, tmp_path)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [2, 7]}')
    assert eos_ids_at(tmp_path) == [0, 2, 7]
    assert batchviz.check(grpo(), tokenizer=tmp_path).worst.settings.eos_id == (0, 2, 7)
    assert batchviz.check(grpo(), tokenizer=tmp_path, eos_id=2).worst.settings.eos_id == (2,)


def test_a_wrong_tokenizer_gets_a_plain_error(command, tmp_path):
    assert "There is no tokenizer at" in command("check", GRPO, "--tokenizer", tmp_path)[1]
    assert "is no `tokenizer.json`" in command("check", GRPO, "--tokenizer", GRPO)[1]


def test_no_link_or_capture_can_name_a_tokenizer():
    with pytest.raises(SettingsError):
        Settings.from_dict({"tokenizer": str(FILE)})
    assert Settings.recorded({"tokenizer": str(FILE)}) == Settings()


@pytest.mark.parametrize("with_data", [False, True])
def test_only_a_report_with_the_data_holds_text(command, tmp_path, with_data):
    report, options = tmp_path / "report.html", ["--with-data"] if with_data else []
    command("report", GRPO, "--tokenizer", FILE, "-o", report, *options)
    assert ("Be brief." in report.read_text()) == with_data
    assert (captured_tokenizer(batchviz.load(report)[0]) is not None) == with_data


def test_a_default_report_drops_a_captured_tokenizer_and_stored_text(command, tmp_path):
    for source in ("sample_data/silent_retokenized.pkl", TOKENS / "slime_rollout.pt.gz"):
        command("report", source, "-o", tmp_path / "report.html")
        (batch,) = batchviz.load(tmp_path / "report.html")
        assert "tokenizer" not in batch.context
        assert "Be brief" not in (tmp_path / "report.html").read_text()
        assert {c.role for c in batch.columns.values() if c.has_values} <= {
            *("mask", "attention_mask", "group_id")
        }


def test_model_output_stays_text():
    lines = [{"input": "q", "output": "<img src=x onerror=alert(1)>\x1b[2J", "score": 1.0}] * 2
    html = batchviz.check(lines)._repr_html_()
    assert "&lt;img src=x onerror=alert(1)&gt;\\x1b[2J" in html
    assert "<img src=x" not in html


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_every_case_can_be_drawn_in_every_colouring(case):
    result = batchviz.check(TOKENS / case["file"]).worst
    responses, reader = result.batch.responses, reader_of(result)
    listed = listing.listed(result, "group", "all")
    for colouring in colourings(responses).values():
        rows = [row for _, own in rows_of(result, listed, colouring).groups for row in own]
        assert [row.response for row in rows] == listed.tolist()
        assert [bool(row.marks) for row in rows] == [bool(faults_in(result, r)) for r in listed]
        assert group_table(result, 2, reader, colouring).lines


def test_the_picture_of_ranks_shows_who_waits_and_what_is_over_the_cap():
    uneven = ranks_of(batchviz.check(TOKENS / "bug_slime_uneven_microbatches.pt.gz").worst)
    states = [([each.state for each in r.micro_batches], r.missing) for r in uneven.steps[0]]
    assert states == [(["", "", "waits"], 0), (["", ""], 1)]
    eight_of_seven = {"input_ids": [[5] * 7] * 7 + [[5] * 6]}
    old = batchviz.check(eight_of_seven, rule="verl.dynamic", size=8, params={"version": "0.7.1"})
    assert [each.state for each in ranks_of(old.worst).steps[0][0].micro_batches].count("over") == 1


def test_groups_are_flat_before_the_kl_penalty_everywhere():
    batch = grpo()
    batch["token_level_scores"] = (batch["responses"] == EOS).astype("f4")
    batch["token_level_rewards"] = batch["token_level_scores"] + 0.01 * batch["old_log_probs"]
    result = batchviz.check(batch).worst
    assert "In 6 of 6 groups" in next(f.title for f in result.findings if f.code == "flat-groups")
    assert ("flat groups", "100%") in headline_numbers(result)
    assert listing.filters(result)["in flat groups"].all()


def test_a_masked_eos_is_no_tool_reply():
    batch = grpo()
    batch["response_mask"] *= batch["responses"] != EOS
    result = batchviz.check(batch).worst
    assert "tool tokens" not in dict(headline_numbers(result))
    assert "with tool replies" not in listing.filters(result)


def test_paging_through_a_long_response_skips_no_token():
    result = batchviz.check(grpo(width=2000)).worst
    reader = Reader(result.batch.responses, None)
    first = open_response(result, 0, None, reader, MASK)
    second = open_response(result, 0, first.neighbours[1], reader, MASK)
    assert second.text.before == first.text.length
    assert open_response(result, 0, second.neighbours[0], reader, MASK).text == first.text
