from amaranth.lib import crc

from bitneuron.sim.fast import Kernel, target
from bitneuron.sim.fast.plan import Backend, CircuitSize, Plan, Planner, Workload

AVX2 = next(each for each in target.TARGETS if each.name == "avx2")
INTERPRETER, SCALAR = Plan(Backend.INTERPRETER, 256), Plan(Backend.SCALAR, 1)
SIMD, SHORT = Plan(Backend.SIMD, 256), Plan(Backend.SIMD, 128)
FAST_PATH = Plan(Backend.INTERPRETER, 256, speculative=True)
SPECULATIVE = Plan(Backend.SIMD, 256, speculative=True)


def planner():
    compiled = []

    def make_ready(plan, may_compile):
        compiled.extend([plan] * may_compile)
        return may_compile

    size = CircuitSize(bytecode_instructions=1000, memory_ports=0, scalar_instructions=300)
    return Planner(size, AVX2, make_ready), compiled


def test_a_plan_is_compiled_once_its_work_has_added_up():
    chooser, compiled = planner()
    chosen = [chooser.choose(Workload(512, 10_000)) for _ in range(4)]
    assert chosen == [INTERPRETER, INTERPRETER, SIMD, SIMD]
    assert chooser.choose(Workload(512, 10**7, streaming=True)) == SIMD
    assert chooser.choose(Workload(512, 500_000)) == SIMD
    assert chooser.choose(Workload(512, 500_000)) == SPECULATIVE
    assert compiled == [SIMD, FAST_PATH]


def test_a_long_job_compiles_only_its_fast_path_until_that_keeps_failing():
    chooser, compiled = planner()
    assert chooser.choose(Workload(512, 500_000)) == FAST_PATH
    chooser.count_fallback(256, 40_000)
    assert chooser.choose(Workload(512, 500_000)) == FAST_PATH
    chooser.count_fallback(256, 40_000)
    assert chooser.choose(Workload(512, 0)) == SPECULATIVE
    assert compiled == [FAST_PATH, SIMD]


def test_few_lanes_get_short_vectors_or_scalar_code():
    chooser, _ = planner()
    chooser.choose(Workload(512, 10**5))
    assert chooser.choose(Workload(100, 2000)) == SIMD
    assert chooser.choose(Workload(100, 10**5)) == SHORT
    assert chooser.choose(Workload(5, 2000)) == SHORT
    assert chooser.choose(Workload(5, 10**5)) == SCALAR
    assert chooser.choose(Workload(5, 10**5, streaming=True, packed=True)) == SHORT


def test_an_announced_job_is_compiled_at_once_and_counted_once():
    chooser, _ = planner()
    chooser.announce(Workload(256, 60_000))
    assert chooser.choose(Workload(256, 1)) == SIMD
    chooser, _ = planner()
    chooser.announce(Workload(256, 40_000))
    assert chooser.choose(Workload(256, 40_000)) == INTERPRETER


def test_cached_code_is_loaded_for_a_shorter_job(monkeypatch, tmp_path):
    monkeypatch.setenv("BITNEURON_CACHE", str(tmp_path))

    def interprets(clocks):
        kernel = Kernel(crc.catalog.CRC8_AUTOSAR().create())
        return kernel.engine_for(Workload(512, clocks)).is_interpreter

    assert [interprets(clocks) for clocks in (2000, 10**5, 2000, 10)] == [True, False, False, True]
