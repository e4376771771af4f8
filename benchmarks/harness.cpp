// Runs rows of settings from standard input on a verilated rig, and writes the results.
// ports.h defines SETTINGS and RESULTS, which apply a macro to each port's name and bytes,
// and LOADED, which applies one to each loaded port's name and its number of words.
#include <cstdio>
#include <cstring>

#include "Vrig.h"
#include "ports.h"

static inline void tick(Vrig &rig) {
  rig.clk = 0;
  rig.eval();
  rig.clk = 1;
  rig.eval();
}

int main() {
  Vrig rig;
  rig.rst = 0;
  for (;;) {
#define READ(port, bytes) \
  std::memset(&rig.port, 0, sizeof rig.port); \
  if (std::fread(&rig.port, bytes, 1, stdin) != 1) return 0;
    SETTINGS(READ)
#define LOAD(port, words) \
  rig.port##_valid = 1; \
  for (long long k = 0, word; k < words; k++) { \
    if (std::fread(&word, sizeof word, 1, stdin) != 1) return 1; \
    rig.port = word; \
    tick(rig); \
  } \
  rig.port##_valid = 0;
    LOADED(LOAD)
    rig.start = 1;
    tick(rig);
    rig.start = 0;
    while (!rig.done) tick(rig);
#define WRITE(port, bytes) std::fwrite(&rig.port, bytes, 1, stdout);
    RESULTS(WRITE)
  }
}
