from bitneuron.hdl.integrator import Integrator


def test_a_waveform_is_written_on_request(monkeypatch, request, tmp_path):
    monkeypatch.setenv("WAVES", "1")
    monkeypatch.chdir(tmp_path)
    dut = Integrator()

    async def bench(ctx):
        await ctx.tick()

    request.getfixturevalue("on_amaranth")(dut, bench)
    (waveform,) = tmp_path.glob("build/waves/*.vcd")
    assert " count " in waveform.read_text()
