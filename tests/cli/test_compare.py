import json

from bitneuron.boards.protocol import RegisterMap


def test_a_whole_sweep_on_the_virtual_board_equals_that_on_fast(cli):
    virtual = cli("sweep", "neuron", "--bits", 5000, "--on", "virtual", "--json")
    assert virtual == cli("sweep", "neuron", "--bits", 5000, "--on", "fast", "--json")
    assert json.loads(virtual[1])["verdict"] == "pass"


def test_one_count_off_by_one_fails_though_theory_cannot_see_it(cli, monkeypatch):
    arguments = "compare", "neuron", "--on", "virtual", "--bits", 500, "--values", "60,70"
    status, output, _ = cli(*arguments, "--json")
    assert (status, json.loads(output)["differences"]) == (0, [])

    rows, errors = RegisterMap.rows, iter([0, 0, 0, 1] + [0] * 8)

    def miscounted(registers, payloads):
        return {"count": [count + next(errors) for count in rows(registers, payloads)["count"]]}

    monkeypatch.setattr(RegisterMap, "rows", miscounted)
    status, output, _ = cli(*arguments)
    assert status == 1
    assert "verdict: pass" in output
    assert "simulation: fail: 1 of 12 counts differ; curve t=" in output


def test_fast_is_not_compared_with_itself(refused):
    assert "choose board, virtual or a port" in refused("compare", "neuron", "--on", "fast")
