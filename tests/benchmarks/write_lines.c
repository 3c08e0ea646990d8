// write_lines MIB: writes that many MiB of 80-byte lines, through stdio as an application would.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  char line[80];
  memset(line, 'x', sizeof(line));
  line[sizeof(line) - 1] = '\n';
  for (long left = (atol(argv[1]) << 20) / (long)sizeof(line); left > 0; --left) {
    fwrite(line, sizeof(line), 1, stdout);
  }
  return fflush(stdout) == 0 ? 0 : 1;
}
