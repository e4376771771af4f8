"""Back ends: each makes one architecture of hardware from a float model.

To add one, subclass `Network`, write a function from a `CompileJob` to that network, and list both
in `BACKENDS`. The compiler, the command line and the stored format all read that table.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bitneuron.networks.backends.network import Network
    from bitneuron.networks.compiler import CompileJob


class Backend(NamedTuple):
    """Where a back end's code is, as `module:name` within this package.

    It is imported on first use, so that running a stored network does not load a compiler.
    `compiler` is None for an architecture that is trained, or that `--neuron` asks for.
    """

    network: str
    compiler: str | None

    def network_class(self) -> type[Network]:
        """Its subclass of `Network`."""
        return resolve_name(f"{__name__}.{self.network}")

    def compile(self, job: CompileJob) -> Network:
        """The job's model in this architecture. Calibration then confirms it on the RTL."""
        return resolve_name(f"{__name__}.{self.compiler}")(job)


BACKENDS = {
    "rate": Backend("rate.network:RateNetwork", "rate.compiler:compile_rate"),
    "folded": Backend("folded.network:FoldedNetwork", "folded.compiler:compile_folded"),
    "stochastic": Backend("stochastic.network:StochasticNetwork", None),
    "counter": Backend("counter:CounterNetwork", None),
}
"""By the name that `--architecture` and a stored network's field `architecture` give."""

COMPILED_ARCHITECTURES = tuple(name for name, backend in BACKENDS.items() if backend.compiler)
