import batchviz
from batchviz.capture.demo import stream_demo


def test_the_demo_is_healthy_and_then_is_not(tmp_path):
    run = stream_demo(tmp_path, interval=0)
    found = [batchviz.check(path) for path in sorted((tmp_path / run).iterdir())]
    faults = [{f.code for f in each.findings if f.severity != "note"} for each in found]
    assert faults[:8] == [set()] * 8
    assert [codes >= {"column-length", "empty-slice"} for codes in faults[8:]] == [True] * 4
