"""Random Verilog modules in which no value is ever x.

They keep off two places where Icarus departs from the standard: it takes an unsigned base of all
ones as -1 under a negative exponent, and lets a narrow unsigned index wrap round to a negative row.
"""

INPUTS = {"a": (5, False), "b": (4, True), "c": (1, False), "d": (9, True)}
OUTPUTS = 27
BINARY = ["+", "-", "*", "&", "|", "^", "~^", "<", "<=", ">", ">=", "==", "!=", "&&", "||"]
UNARY = ["~", "-", "!", "&", "|", "^", "~&", "~|", "~^"]
RESETS = {
    "rst": ("posedge clk", "rst", 1),
    "nreset": ("posedge clk", "!nreset", 0),
    "rst_n": ("posedge clk or negedge rst_n", "!rst_n", 0),
    "areset": ("posedge clk or posedge areset", "areset == 1'b1", 1),
}
"""For each name of a reset: the events, the condition, and the active level."""


def declared(width, signed):
    return f"{'signed ' * signed}[{width - 1}:0]"


def expression(rng, names, depth):
    if depth == 0:
        name = rng.choice(list(names))
        high = rng.randrange(names[name][0])
        constant = f"{rng.randint(1, 7)}'{rng.choice(['', 's'])}b{rng.randint(0, 1)}"
        return rng.choice([name, name, name, f"{name}[{high}:{rng.randint(0, high)}]", constant])
    x, y, z = (expression(rng, names, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            *(f"({x} {rng.choice(BINARY)} {y})" for _ in range(5)),
            f"({rng.choice(UNARY)}({x}))",
            f"({x} {rng.choice(['<<', '>>', '<<<', '>>>'])} {y})",
            f"({x} {rng.choice('/%')} ({y} | 2'sd1))",
            f"({x} ? {y} : {z})",
            f"{{{x}, {{2{{{y}}}}}}}",
            f"{rng.choice(['$signed', '$unsigned'])}({x})",
            f"({x} ** 2)",
            f"{{($signed({x}) | 2'sd1) ** {rng.choice(["-4'sd1", "-4'sd2", 'b', 'a[1:0]'])}}}",
            f"({x} {rng.choice(['===', '!=='])} {rng.choice(["1'bx", "3'b0x1", y])})",
            f"d[a[2:0] +: {rng.randint(1, 2)}]",
        ]
    )


def module(rng, reset):
    """A module `top`, with registers, a submodule, a memory and a table, and `OUTPUTS` outputs."""
    events, condition, _ = RESETS[reset]
    registers = {f"r{k}": (rng.randint(1, 9), rng.random() < 0.5) for k in range(4)}
    names = INPUTS | registers | {"inner": (6, False), "read": (4, False), "part": (8, False)}
    names |= {"tap": (4, False), "word": (8, False), "seeded": (5, False)}
    low = rng.randint(-9, 2)
    bounds = rng.choice([f"{low}:{low + 7}", f"{low + 7}:{low}"])
    index = rng.choice(
        ["b", "{2'b0, a}", "$signed({b + 4'sd1})", "$signed(a[2:0])", "{3'b0, a[3:0]}"]
    )
    first, step = rng.randint(0, 3), rng.randint(-9, 9)

    def value(depth=2):
        return expression(rng, names, depth)

    def constant():
        return rng.randint(-8, 300)

    ports = [f"input {declared(*shape)} {name}" for name, shape in INPUTS.items()]
    ports += [f"output [11:0] y{k}" for k in range(OUTPUTS)]
    lines = [
        f"module counter #(parameter STEP = 1) (input clk, {reset}, up, output reg [5:0] r0);",
        f"always @({events}) if ({condition}) r0 <= STEP; else if (up) r0 <= r0 + STEP;",
        "endmodule",
        f"module top(input clk, input {reset}, {', '.join(ports)});",
        *(f"reg {declared(*shape)} {name} = {constant()};" for name, shape in registers.items()),
        f"wire [5:0] inner; reg [7:0] part = {constant()}; reg [3:0] read = 0; integer k;",
        f"reg [3:0] ram [{first}:{first + 5}]; reg [3:0] rom [{first + 7}:{first}];",
        f"initial for (k = 0; k < 8; k = k + 1) rom[{first} + k] = k * {constant()};",
        f"initial for (k = 0; k < 6; k = k + 1) ram[{first} + k] = k + {constant()};",
        f"counter #({step}) u(clk, {reset}, |{value()}, inner);",
        f"always @({events}) if ({condition}) begin r0 <= {constant()}; r1 <= {constant()}; end",
        f"else begin r0 <= {value()}; part[a[2:0]] <= {value()}; casez (a[2:0])",
        f"3'b00?: r1 <= {value()}; 2, 5: r1 <= {value()}; 7: r2 <= {value()}; endcase end",
        f"always @(posedge clk) if (!({condition})) begin r3 <= {value()};",
        f"if ({value()}) ram[a[3:0]] <= {value()};",
        f"read <= ram[{first} + a % 6] ^ rom[{first} + d[2:0]]; end",
        # A small array and a RAM, written inside and outside their bounds, and a loaded register.
        f"reg [3:0] taps [{bounds}]; reg [7:0] big [{low * 4}:{low * 4 + 63}];",
        f"initial for (k = 0; k < 64; k = k + 1) big[{low * 4} + k] = k * {constant()};",
        f"wire signed [4:0] at = {low} + a[2:0]; wire signed [7:0] far = {low * 4} + a;",
        "wire [3:0] tap = taps[at]; wire [7:0] word = big[far]; reg [4:0] seeded;",
        f"always @(posedge clk) if ({condition}) begin",
        f"for (k = 0; k < 8; k = k + 1) taps[{low} + k] <= k + {constant()};",
        f"big[{low * 4} + 3] <= {constant()}; seeded <= a ^ {constant()}; end",
        f"else begin taps[{index}] <= {value()}; seeded <= seeded + b;",
        f"big[d] <= {value()}; if (c) big[{index}][5:2] <= {value()}; end",
        *(f"assign y{k} = {name};" for k, name in enumerate(names)),
        *(f"assign y{k} = {value(3)};" for k in range(len(names), OUTPUTS)),
        "endmodule",
    ]
    return "\n".join(lines)
