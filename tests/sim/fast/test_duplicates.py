from amaranth import Module, Mux, Signal

from bitneuron.sim.fast import Kernel, Machine


def test_a_flip_flop_that_copies_another_ones_enabled_input_is_merged_with_it():
    m = Module()
    en, d, a, b, both = (Signal(name=name) for name in ("en", "d", "a", "b", "both"))
    m.d.sync += [a.eq(Mux(en, d, a)), b.eq(Mux(en, d, a))]
    m.d.comb += both.eq(a & b)
    kernels = (Kernel(m, ports=[en, d, both], merge_duplicates=merge) for merge in (False, True))
    assert [Machine(kernel).state.shape[1] for kernel in kernels] == [2, 1]
