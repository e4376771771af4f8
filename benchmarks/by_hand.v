// Plain fixed-point modules, as an engineer would write them. A word of W bits is a fraction.
`define FRACTION (* role = "{ role = 'word', fraction = 8 }" *)
`define NINE (* role = "{ role = 'word', fraction = 8, count = 9 }" *)

// The median of nine, by the usual network of 19 comparisons.
(* latency = 1 *)
module median #(localparam W = 8) (
  input clk,
  `NINE input [9*W-1:0] p,
  `FRACTION output reg [W-1:0] o
);
  function [W-1:0] lo(input [W-1:0] a, b); lo = a > b ? b : a; endfunction
  function [W-1:0] hi(input [W-1:0] a, b); hi = a > b ? a : b; endfunction
  function [W-1:0] mid(input [W-1:0] a, b, c); mid = hi(lo(a, b), lo(hi(a, b), c)); endfunction
  wire [W-1:0] least[0:2], middle[0:2], most[0:2];
  for (genvar k = 0; k < 3; k = k + 1) begin : row
    wire [W-1:0] a = p[3*k*W+:W], b = p[(3*k+1)*W+:W], c = p[(3*k+2)*W+:W];
    assign least[k] = lo(lo(a, b), lo(hi(a, b), c));
    assign middle[k] = mid(a, b, c);
    assign most[k] = hi(hi(a, b), c);
  end
  always @(posedge clk)
    o <= mid(hi(hi(least[0], least[1]), least[2]), mid(middle[0], middle[1], middle[2]),
             lo(lo(most[0], most[1]), most[2]));
endmodule

(* latency = 1 *)
module roberts #(localparam W = 8) (
  input clk,
  `FRACTION input [W-1:0] a, `FRACTION input [W-1:0] b,
  `FRACTION input [W-1:0] c, `FRACTION input [W-1:0] d,
  (* role = "{ role = 'word', fraction = 9 }" *) output reg [W:0] o
);
  wire [W:0] x = a - d, y = b - c;
  wire [W-1:0] across = x[W] ? -x : x, down = y[W] ? -y : y;
  always @(posedge clk) o <= across + down;
endmodule

// A Gaussian blur of three by three pixels.
(* latency = 1 *)
module blur #(localparam W = 8) (
  input clk,
  `NINE input [9*W-1:0] p,
  (* role = "{ role = 'word', fraction = 12 }" *) output reg [W+3:0] o
);
  wire [W+1:0] corners = p[0+:W] + p[2*W+:W] + p[6*W+:W] + p[8*W+:W];
  wire [W+1:0] sides = p[W+:W] + p[3*W+:W] + p[5*W+:W] + p[7*W+:W];
  always @(posedge clk) o <= corners + 2 * sides + 4 * p[4*W+:W];
endmodule

// A shift-and-add multiplier, which takes a bit of y on each clock after the reset.
(* latency = 8 *)
module product #(localparam W = 8) (
  input clk, rst,
  `FRACTION input [W-1:0] x, `FRACTION input [W-1:0] y,
  `FRACTION output reg [W-1:0] o
);
  reg [$clog2(W+1)-1:0] k;
  wire [W:0] total = o + (y[k] ? x : 0);
  always @(posedge clk)
    if (rst) begin
      k <= 0;
      o <= 1 << (W - 1);  // This becomes half of the last bit, which rounds the result.
    end else if (k != W) begin
      k <= k + 1;
      o <= total >> 1;
    end
endmodule
