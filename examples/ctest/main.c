/* Runs one scenario, and passes if it ends in its error code. */
#include <stdio.h>
#include <string.h>

#include "scenario.h"

scenario *scenarios;

int main(int argc, char **argv) {
  for (scenario *entry = scenarios; argc == 2 && entry; entry = entry->next) {
    if (strcmp(entry->name, argv[1]) != 0) continue;
    ak_status status = entry->run();
    printf("expected %d, got %d: %s %s\n", entry->expected, status, ak_error_message(status), ak_last_error_detail());
    return status != entry->expected;
  }
  fputs("usage: error_scenarios NAME, where NAME is an error code without AK_ERR_\n", stderr);
  return 2;
}
