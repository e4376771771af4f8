"""What boards call themselves on USB: product number, manufacturer and product."""

ICEBREAKER = 0x6010, "1BitSquared", "iCEBreaker V1.0e"
ICESTICK = 0x6010, "Lattice", "Lattice FTUSB Interface Cable"
TANG = 0x6010, "SIPEED", "JTAG Debugger"
ULX3S = 0x6015, "FER-RADIONA-EMARD", "ULX3S FPGA 12K v3.0.8"
STRANGER = 0x6010, "FTDI", "Dual RS232-HS"
